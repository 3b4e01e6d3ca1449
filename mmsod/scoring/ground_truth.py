"""A mask, with everything that scores need of it worked out once for any number of maps."""

from functools import cached_property

import cv2
import numpy as np

from mmsod.errors import InputError
from mmsod.scoring.boundary import BoundaryScores
from mmsod.scoring.weighted_f import WeightedF


class GroundTruth:
    def __init__(self, mask: np.ndarray) -> None:
        if mask.dtype not in (bool, np.uint8) or mask.ndim != 2 or mask.max() > 1:
            raise InputError("a mask is height x width of booleans, such as `pixels > 128`")
        self.mask = np.ascontiguousarray(mask).view(np.uint8)
        self.area = cv2.countNonZero(self.mask)

    @cached_property
    def quadrants(self) -> list[tuple[slice, slice]]:
        """The four windows around the object's centroid."""
        row, column = (self._compute_centroid(axis) + 1 for axis in (0, 1))
        return [(rows, columns) for rows in np.s_[:row, row:] for columns in np.s_[:column, column:]]

    def _compute_centroid(self, axis: int) -> int:
        counts = cv2.reduce(self.mask, 1 - axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()
        return round(int(counts @ np.arange(len(counts), dtype=np.int64)) / max(self.area, 1))

    @cached_property
    def weighted_f(self) -> WeightedF:
        return WeightedF(self.mask)

    @cached_property
    def boundary(self) -> BoundaryScores:
        return BoundaryScores(self.mask)
