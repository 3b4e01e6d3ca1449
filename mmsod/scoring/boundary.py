"""Scores that see only a mask's boundary.

Boundary IoU: Cheng et al. 2021, https://arxiv.org/abs/2103.16562. Boundary F: Perazzi et al. 2016, the DAVIS
benchmark's contour accuracy.
"""

import math

import cv2
import numpy as np

BOUNDARY_SCORES = ("boundaryIoU", "boundaryF")
# Fractions of the diagonal.
_BAND, _TOLERANCE = 0.02, 0.008


class BoundaryScores:
    """Against one mask of 0 and 1."""

    def __init__(self, mask: np.ndarray) -> None:
        diagonal = math.hypot(*mask.shape)
        self._depth, radius = max(round(_BAND * diagonal), 1), math.ceil(_TOLERANCE * diagonal)
        rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
        self._disc = (rows**2 + columns**2 <= radius**2).view(np.uint8)
        self._band, self._contour = self._compute_inner_band(mask), _compute_contour(mask)
        self._near_contour = cv2.dilate(self._contour, self._disc)

    def __call__(self, predicted: np.ndarray) -> dict[str, float]:
        return {"boundaryIoU": self._compute_iou(predicted), "boundaryF": self._compute_f_measure(predicted)}

    def _compute_inner_band(self, mask: np.ndarray) -> np.ndarray:
        """The image's border counts as a boundary."""
        square = np.ones((2 * self._depth + 1,) * 2, np.uint8)
        return mask - cv2.erode(mask, square, borderType=cv2.BORDER_CONSTANT, borderValue=0)

    def _compute_iou(self, predicted: np.ndarray) -> float:
        band = self._compute_inner_band(predicted)
        union = cv2.countNonZero(band | self._band)
        return cv2.countNonZero(band & self._band) / union if union else 1.0

    def _compute_f_measure(self, predicted: np.ndarray) -> float:
        contour = _compute_contour(predicted)
        length, true_length = cv2.countNonZero(contour), cv2.countNonZero(self._contour)
        if not (length and true_length):
            return float(length == true_length)
        precision = cv2.countNonZero(contour & self._near_contour) / length
        recall = cv2.countNonZero(self._contour & cv2.dilate(contour, self._disc)) / true_length
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _compute_contour(mask: np.ndarray) -> np.ndarray:
    """The pixels that differ from the one to their right, the one below, or the one between those."""
    return cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8), anchor=(0, 0))
