"""Running totals of a task's scores over a set of maps."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from mmsod.errors import InputError
from mmsod.io.outputs import quantize_map
from mmsod.scoring.binary import measure_overlap, summarize_overlap
from mmsod.scoring.boundary import BOUNDARY_SCORES
from mmsod.scoring.ground_truth import GroundTruth
from mmsod.scoring.saliency import measure_saliency, summarize_saliency
from mmsod.tasks import LOWER_IS_BETTER, SALIENCY, TASKS, get_task

ALL_SCORES = (*(score for task in TASKS.values() for score in task.scores), *BOUNDARY_SCORES)
# What one image adds to the sums.
Statistics = dict[str, Any]


class Scorer:
    """Keeps sums only, so its memory does not grow with the dataset.

    Args:
        task: 'saliency', 'shadow' or 'portrait'.
        weighted_f: False leaves out the slowest of the saliency scores.
        scaling: Min-max normalize each map for the saliency scores, as their benchmarks do.
        metrics: The scores to report, in place of the task's.
    """

    def __init__(
        self,
        task: str = "saliency",
        weighted_f: bool = True,
        scaling: bool = True,
        metrics: Sequence[str] = (),
    ) -> None:
        if unknown := [name for name in metrics if name not in ALL_SCORES]:
            raise InputError(f"unknown metric {unknown[0]!r}. Choose from {', '.join(ALL_SCORES)}")
        self.task = task
        self.names = [name for name in metrics or get_task(task).scores if weighted_f or name != "weightedF"]
        self.has_curves = any(name in SALIENCY.scores for name in self.names)
        self.scales_maps = scaling and self.has_curves
        self._has_overlap = any(name not in (*SALIENCY.scores, *BOUNDARY_SCORES) for name in self.names)
        self._has_boundary = any(name in BOUNDARY_SCORES for name in self.names)
        self.normalizes_for_every_score = self.scales_maps and not (self._has_overlap or self._has_boundary)
        self.count = 0
        self.sums: Statistics = {}

    def measure(self, probability_map: np.ndarray, mask: np.ndarray | GroundTruth) -> Statistics:
        """Return one image's statistics, from a uint8 map and a mask of booleans or 0 and 1."""
        if probability_map.dtype != np.uint8 or probability_map.ndim != 2:
            raise InputError(
                f"a map is height x width of uint8, got {probability_map.shape} of {probability_map.dtype}"
            )
        ground_truth = mask if isinstance(mask, GroundTruth) else GroundTruth(mask)
        if probability_map.shape != ground_truth.mask.shape:
            probability_map = cv2.resize(
                probability_map, ground_truth.mask.shape[::-1], interpolation=cv2.INTER_LINEAR
            )
        statistics: Statistics = {}
        if self.has_curves:
            statistics |= measure_saliency(
                probability_map, ground_truth, "weightedF" in self.names, self.scales_maps
            )
        if self._has_overlap:
            statistics |= measure_overlap(probability_map, ground_truth.mask)
        if self._has_boundary:
            statistics |= ground_truth.boundary((probability_map >= 128).view(np.uint8))
        return statistics

    def add_statistics(self, statistics: Statistics, count: int = 1) -> None:
        self.count += count
        for name, value in statistics.items():
            self.sums[name] = self.sums.get(name, 0) + value

    def add(self, probability_map: Any, mask: np.ndarray) -> None:
        """`probability_map` is a `Prediction`, a uint8 array, or a float array of probabilities."""
        probability_map = np.asarray(getattr(probability_map, "map_bytes", probability_map))
        if probability_map.dtype.kind == "f":
            if probability_map.min() < 0 or probability_map.max() > 1:
                raise InputError(
                    f"a float map must be in the range [0, 1], "
                    f"got {probability_map.min()} to {probability_map.max()}"
                )
            probability_map = quantize_map(probability_map.astype(np.float32))
        self.add_statistics(self.measure(probability_map, mask))

    def get_means(self) -> Statistics:
        return {name: total / self.count for name, total in self.sums.items()}

    def scores(self) -> dict[str, float]:
        """Return each metric's value over the maps that have been added."""
        return self.summarize(self.get_means())

    def summarize(self, means: Statistics) -> dict[str, float]:
        scores = dict(means)
        if self.has_curves:
            scores |= summarize_saliency(means)
        if self._has_overlap:
            scores |= summarize_overlap(means)
        return {name: float(scores[name]) for name in self.names}

    def compute_error_score(self, statistics: Statistics) -> tuple[float, str]:
        """Return one image's error score, for ranking the worst cases, and a caption that states it."""
        name = "MAE" if self.has_curves else self.names[0]
        value = statistics[name] if name in statistics else self.summarize(statistics)[name]
        return value if name in LOWER_IS_BETTER else -value, f"{name} {value:.3f}"
