"""F, MAE, S and E of one 8-bit map. All follow from its histograms by mask class and quadrant."""

import math
from typing import Any

import cv2
import numpy as np

from mmsod.scoring.ground_truth import GroundTruth

BETA_SQUARED = 0.3
_EPS = float(np.spacing(1))
_INTENSITIES = np.arange(256)
_POWERS = np.stack([_INTENSITIES**0, _INTENSITIES, _INTENSITIES**2], axis=1)


def measure_saliency(
    probability_map: np.ndarray, ground_truth: GroundTruth, with_weighted_f: bool, scaling: bool
) -> dict[str, Any]:
    """One image's statistics, which add up over a dataset. Curves run over the thresholds 0 to 255."""
    quadrants = _compute_quadrant_histograms(probability_map, ground_truth)
    by_class = quadrants.sum(0)
    counts = by_class[0] + by_class[1]
    present = np.flatnonzero(counts)
    low, high = (int(present[0]), int(present[-1])) if scaling and len(present) > 1 else (0, 255)
    # The order of these operations, and the truncation below, are those of the standard toolboxes.
    values = np.clip((_INTENSITIES / 255 - low / 255) / (high / 255 - low / 255), 0, 1)
    size, foreground = probability_map.size, ground_truth.area

    # For each threshold, and lastly the adaptive one, the lowest raw intensity that passes it.
    adaptive = np.searchsorted(values, min(2 * float(counts @ values) / size, 1))
    lowest = np.append(np.searchsorted((values * 255).astype(np.uint8), _INTENSITIES), adaptive)
    at_least = np.zeros((2, 257))
    at_least[:, :256] = by_class[:, ::-1].cumsum(1)[:, ::-1]
    false_positives, true_positives = at_least[:, lowest]

    precision = true_positives / np.maximum(true_positives + false_positives, 1)
    recall = true_positives / max(foreground, 1)
    f, e = (
        compute_f_measure(precision, recall),
        _compute_e_measure(true_positives, false_positives, foreground, size),
    )
    statistics = {
        "precision": precision[:256],
        "recall": recall[:256],
        "F": f[:256],
        "E": e[:256],
        "adaptiveF": f[256],
        "adaptiveE": e[256],
        "MAE": (by_class[0] @ values + by_class[1] @ (1 - values)) / size,
        "S": _compute_s_measure((quadrants @ _POWERS).tolist(), low, high - low),
    }
    if with_weighted_f:
        statistics["weightedF"] = ground_truth.weighted_f(cv2.LUT(probability_map, values.astype(np.float32)))
    return statistics


def summarize_saliency(means: dict[str, Any]) -> dict[str, float]:
    return {
        "maxF": compute_f_measure(means["precision"], means["recall"]).max(),
        "maxF_per_image": means["F"].max(),
        "meanF": means["F"].mean(),
        "adaptiveF": means["adaptiveF"],
        "MAE": means["MAE"],
        "S": means["S"],
        "maxE": means["E"].max(),
        "meanE": means["E"].mean(),
        "adaptiveE": means["adaptiveE"],
        **({"weightedF": means["weightedF"]} if "weightedF" in means else {}),
    }


def compute_f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return (1 + BETA_SQUARED) * precision * recall / np.maximum(BETA_SQUARED * precision + recall, _EPS)


def _compute_quadrant_histograms(probability_map: np.ndarray, ground_truth: GroundTruth) -> np.ndarray:
    """Counts by quadrant around the object's centroid, mask class and map intensity: 4 x 2 x 256."""
    mask, histograms = ground_truth.mask, np.zeros((4, 2, 256), np.int64)
    for histogram, window in zip(histograms, ground_truth.quadrants):
        if mask[window].size:
            histogram[:] = cv2.calcHist(
                [mask[window], probability_map[window]], [0, 1], None, [2, 256], [0, 2, 0, 256]
            )
    return histograms


def _compute_e_measure(
    true_positives: np.ndarray, false_positives: np.ndarray, foreground: int, size: int
) -> np.ndarray:
    """Enhanced alignment (Fan et al. 2018). A binary map and a mask meet in only four ways."""
    predicted = true_positives + false_positives
    if foreground in (0, size):
        total = predicted if foreground else size - predicted
    else:
        missed = foreground - true_positives
        pixels = np.stack([true_positives, false_positives, missed, size - predicted - missed])
        map_bias = np.array([[1], [1], [0], [0]]) - predicted / size
        mask_bias = np.array([[1], [0], [1], [0]]) - foreground / size
        alignment = 2 * map_bias * mask_bias / (map_bias**2 + mask_bias**2 + _EPS)
        total = (pixels * (alignment + 1) ** 2).sum(0) / 4
    return total / max(size - 1, 1)


def _compute_s_measure(moments: list[list[list[int]]], low: int, span: int) -> float:
    """Structure measure (Fan et al. 2017), from the count, sum and sum of squares by quadrant and class.

    They are Python integers, so that a constant region has a variance of exactly zero.
    """

    def compute_moments(count: int, total: int, squares: int) -> tuple[float, float]:
        variance = (count * squares - total**2) / (count * max(count - 1, 1) * span**2)
        return (total - low * count) / (count * span), variance

    background, foreground = ([sum(column) for column in zip(*by_class)] for by_class in zip(*moments))
    size = background[0] + foreground[0]
    if not foreground[0]:
        return 1 - compute_moments(*background)[0]
    if not background[0]:
        return compute_moments(*foreground)[0]

    object_score = 0.0
    for region in (background, foreground):
        mean, variance = compute_moments(*region)
        mean = mean if region is foreground else 1 - mean
        object_score += region[0] / size * 2 * mean / (mean**2 + 1 + math.sqrt(variance) + _EPS)

    region_score = 0.0
    for outside, inside in moments:
        count, total, squares = (a + b for a, b in zip(outside, inside))
        if not count:
            continue
        map_mean, map_variance = compute_moments(count, total, squares)
        mask_mean, pairs = inside[0] / count, count * max(count - 1, 1)
        covariance = (count * inside[1] - total * inside[0]) / (pairs * span)
        agreement = 4 * map_mean * mask_mean * covariance
        spread = (map_mean**2 + mask_mean**2) * (map_variance + inside[0] * outside[0] / pairs)
        region_score += count / size * (agreement / (spread + _EPS) if agreement else float(spread == 0))
    return max(0.0, (object_score + region_score) / 2)
