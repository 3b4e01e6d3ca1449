"""The fast guided filter (He and Sun 2015, https://arxiv.org/abs/1505.00996): a plane as a local linear
function of the image's color, fitted small and applied at full size.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

Window = tuple[slice, slice]
_TILE_LENGTH = 128


def invert_symmetric(matrix: Any) -> list[list[np.ndarray]]:
    """Of 3x3 planes, by Cramer's rule: NumPy's batched solver is slow for many small systems."""
    (rr, rg, rb), (_, gg, gb), (_, _, bb) = matrix
    cross = gb * rb - rg * bb, rg * gb - gg * rb, rg * rb - rr * gb
    diagonal = gg * bb - gb * gb, rr * bb - rb * rb, rr * gg - rg * rg
    scale = 1 / (rr * diagonal[0] + rg * cross[0] + rb * cross[1])
    red, green, blue = (entry * scale for entry in diagonal)
    red_green, red_blue, green_blue = (entry * scale for entry in cross)
    return [[red, red_green, red_blue], [red_green, green, green_blue], [red_blue, green_blue, blue]]


def fit_coefficients(target: np.ndarray, guide: np.ndarray, radius: int, epsilon: float) -> np.ndarray:
    """Ridge regression of the target on the guide's colors in each window: three slopes and an offset.

    `epsilon` is the color variance, in squared intensities, below which a region counts as flat.
    """

    def mean(plane: np.ndarray) -> np.ndarray:
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    colors = cv2.split(guide.astype(np.float32))
    means, target_mean = [mean(color) for color in colors], mean(target)

    def compute_covariance(i: int, j: int) -> np.ndarray | None:
        return mean(colors[i] * colors[j]) - means[i] * means[j] + epsilon * (i == j) if j >= i else None

    inverse = invert_symmetric([[compute_covariance(i, j) for j in range(3)] for i in range(3)])
    with_target = [mean(color * target) - center * target_mean for color, center in zip(colors, means)]
    slopes = [sum(entry * value for entry, value in zip(row, with_target)) for row in inverse]
    offset = target_mean - sum(slope * center for slope, center in zip(slopes, means))
    return mean(cv2.merge([*slopes, offset]))


def apply_coefficients(coefficients: np.ndarray, image: np.ndarray, window: Window) -> np.ndarray:
    """The fitted plane inside one window of the full-size image."""
    colors = cv2.cvtColor(image[window], cv2.COLOR_RGB2RGBA).astype(np.float32)
    colors[..., 3] = 1
    return cv2.transform(
        upsample_window(coefficients, image.shape, window) * colors, np.ones((1, 4), np.float32)
    )


def upsample_window(small: np.ndarray, shape: tuple[int, ...], window: Window) -> np.ndarray:
    """That window of `small` upsampled bilinearly to `shape`, which is never built whole."""
    rows, columns = window
    scale_y, scale_x = small.shape[0] / shape[0], small.shape[1] / shape[1]
    to_small = [
        [scale_x, 0, (columns.start + 0.5) * scale_x - 0.5],
        [0, scale_y, (rows.start + 0.5) * scale_y - 0.5],
    ]
    size = (columns.stop - columns.start, rows.stop - rows.start)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(small, np.array(to_small), size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def iterate_tiles(region: np.ndarray, shape: tuple[int, ...]) -> Iterator[Window]:
    """Tiles of an image of `shape` that cover the nonzero part of the small plane `region`."""
    scale_y, scale_x = region.shape[0] / shape[0], region.shape[1] / shape[1]
    for top in range(0, shape[0], _TILE_LENGTH):
        bottom = min(top + _TILE_LENGTH, shape[0])
        band = region[max(int(top * scale_y) - 1, 0) : int(bottom * scale_y) + 2].max(axis=0)
        for left in range(0, shape[1], _TILE_LENGTH):
            right = min(left + _TILE_LENGTH, shape[1])
            if band[max(int(left * scale_x) - 1, 0) : int(right * scale_x) + 2].any():
                yield slice(top, bottom), slice(left, right)


def downsample(plane: np.ndarray, max_length: float) -> np.ndarray:
    """Average down to `max_length`. A smaller plane is returned as it is."""
    height, width = plane.shape[:2]
    factor = max(height, width) / max_length
    if factor <= 1:
        return plane
    size = (max(round(width / factor), 1), max(round(height / factor), 1))
    # OpenCV averages quickly only by halves, and bilinear steps are faithful below that.
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1]:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2))
    return cv2.resize(plane, size)
