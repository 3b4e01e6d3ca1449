"""The weighted F-measure (Margolin, Zelnik-Manor and Tal, 2014), with beta 1."""

import itertools
import math

import cv2
import numpy as np

_RADIUS = 3
_BLUR = cv2.getGaussianKernel(2 * _RADIUS + 1, 5, cv2.CV_32F)
_WINDOW = np.ones((2 * _RADIUS + 1, 2 * _RADIUS + 1), np.uint8)
_EPS = float(np.spacing(1))


def _build_offset_table() -> np.ndarray:
    """For each squared distance inside the blur's window, the (row, column) steps of that length.

    Rows are filled up by repeating steps. The order breaks ties as SciPy and MATLAB do.
    """
    longest = 2 * _RADIUS**2
    table = np.zeros((longest + 1, 8, 2), np.intp)
    steps = list(itertools.product(range(-_RADIUS - 1, _RADIUS + 2), repeat=2))
    for length in range(longest + 1):
        if matching := [(row, column) for column, row in steps if row**2 + column**2 == length]:
            table[length] = list(itertools.islice(itertools.cycle(matching), 8))
    return table


_OFFSETS = _build_offset_table()


class WeightedF:
    """Against one mask of 0 and 1. Most of the work depends on the mask alone, and is done here."""

    def __init__(self, mask: np.ndarray) -> None:
        self._area = cv2.countNonZero(mask)
        if not self._area:
            return
        distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        distance = np.sqrt(np.rint(distance**2))  # OpenCV's last digit varies from call to call
        self._importance = 2 - np.exp(distance * np.float32(math.log(0.5) / 5))
        self._background = 1 - mask

        left, top, width, height = cv2.boundingRect(mask)
        rows = slice(max(top - _RADIUS, 0), top + height + _RADIUS)
        self._near = rows, slice(max(left - _RADIUS, 0), left + width + _RADIUS)
        self._mask = np.ascontiguousarray(mask[self._near])
        self._boundary_band, self._nearest = _find_nearest_foreground(self._mask, distance[self._near])

    def __call__(self, values: np.ndarray) -> float:
        """`values` is the float32 map from 0 to 1."""
        if not self._area:
            return 0.0
        false_positives = cv2.mean(values * self._importance, self._background)[0] * (
            values.size - self._area
        )
        recall = 1 - self._compute_foreground_error(1 - values[self._near])
        precision = recall * self._area / (recall * self._area + false_positives + _EPS)
        return 2 * recall * precision / (recall + precision + _EPS)

    def _compute_foreground_error(self, error: np.ndarray) -> float:
        """Each foreground error, or the blurred error around it if that is smaller.

        For the blur, background takes the error of its nearest foreground pixel.
        """
        flat = error.reshape(-1)
        flat[self._boundary_band] = flat[self._nearest]
        blurred = cv2.sepFilter2D(error, -1, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)
        return cv2.mean(cv2.min(blurred, error), self._mask)[0]


def _find_nearest_foreground(mask: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the background within the blur's radius, and of the foreground nearest to each.

    The known distance leaves at most eight candidates.
    """
    boundary_band = np.flatnonzero(cv2.dilate(mask, _WINDOW) > mask)
    rows, columns = np.divmod(boundary_band, mask.shape[1])
    margin = _RADIUS + 1
    padded = cv2.copyMakeBorder(mask, margin, margin, margin, margin, cv2.BORDER_CONSTANT, value=0)
    lengths = np.rint(distance[rows, columns] ** 2).astype(np.intp)
    centers = (rows + margin) * padded.shape[1] + columns + margin
    candidates = centers[:, None] + (_OFFSETS @ (padded.shape[1], 1))[lengths]
    steps = _OFFSETS[lengths, padded.ravel()[candidates].argmax(1)]
    return boundary_band, boundary_band + steps @ (mask.shape[1], 1)
