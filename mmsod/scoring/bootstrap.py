"""Whether a difference between two methods exceeds the sampling noise of the test images."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmsod.scoring.offline_evaluation import MethodResult

RESAMPLES = 1000


class Difference(NamedTuple):
    """A method's score minus the baseline's, and its 95% interval."""

    value: float
    low: float
    high: float


def compute_differences(
    results: Mapping[str, MethodResult], baseline: str
) -> dict[str, dict[str, Difference]]:
    """A paired bootstrap: each resample draws the same images for every method."""
    count = results[baseline].scorer.count
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = (draws / count).astype(np.float32)
    resampled = {method: _compute_resampled_scores(result, weights) for method, result in results.items()}

    found = {}
    for method in (method for method in results if method != baseline):
        lows, highs = np.percentile(resampled[method] - resampled[baseline], [2.5, 97.5], axis=0).tolist()
        scores, base = results[method].scorer.scores(), results[baseline].scorer.scores()
        found[method] = {
            name: Difference(scores[name] - base[name], *ends) for name, *ends in zip(scores, lows, highs)
        }
    return found


def _compute_resampled_scores(result: MethodResult, weights: np.ndarray) -> np.ndarray:
    """Resamples x scores. Each is summarized anew, so maxF finds its own threshold."""
    means = {
        key: weights @ np.stack([statistics[key] for statistics in result.statistics])
        for key in result.statistics[0]
    }
    rows = ({key: values[index] for key, values in means.items()} for index in range(len(weights)))
    return np.array([list(result.scorer.summarize(row).values()) for row in rows])
