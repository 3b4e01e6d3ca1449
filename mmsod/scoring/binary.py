"""The shadow and portrait scores. Both threshold the unscaled map at 0.5."""

from typing import Any

import numpy as np


def measure_overlap(probability_map: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
    predicted = probability_map >= 128
    positives, true_positives = np.count_nonzero(mask), np.count_nonzero(predicted & mask.view(bool))
    false_alarms = np.count_nonzero(predicted) - true_positives
    union = positives + false_alarms
    return {
        "positives": positives,
        "negatives": mask.size - positives,
        "misses": positives - true_positives,
        "false_alarms": false_alarms,
        "IoU": true_positives / union if union else 1.0,
    }


def summarize_overlap(means: dict[str, Any]) -> dict[str, float]:
    """The errors are percentages of pixels pooled over the dataset. An absent class has no error."""
    shadow = 100 * means["misses"] / (means["positives"] or 1)
    non_shadow = 100 * means["false_alarms"] / (means["negatives"] or 1)
    return {
        "BER": (shadow + non_shadow) / 2,
        "shadow_error": shadow,
        "non_shadow_error": non_shadow,
        "IoU": means["IoU"],
    }
