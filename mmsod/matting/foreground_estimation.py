"""The subject's own colors under partial alpha: blur fusion (Forte and Pitié, ICIP 2021)."""

import cv2
import numpy as np

from mmsod.matting.matte import WORKING_LENGTH, find_edge_region
from mmsod.matting.trimap import compute_depth, compute_depth_weight
from mmsod.utils.guided_filter import downsample, iterate_tiles, upsample_window

# The two blurs' widths, as fractions of the longer dimension.
_WIDE, _NARROW = 0.1, 0.015
# In squared intensities. Colors closer than this do not determine their mixing ratio.
_MIN_CONTRAST = 400
# A pixel's color may show more background than its alpha implies: this many times as much, and this much more
# in the opaque boundary band. Both fade inwards, since a jump would draw a line around the subject.
_MAX_IMPURITY, _BOUNDARY_IMPURITY = 4, 0.15


def estimate_foreground(image: np.ndarray, alpha: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Write the colors near the subject's edge into the RGB channels of `output`, a copy of `image`."""
    max_length = WORKING_LENGTH / 2
    small_image, small_alpha = downsample(image, max_length).astype(np.float32), downsample(alpha, max_length)
    weight = _to_weight(small_alpha)
    # The first pass weights nearly pure pixels only, and interior pixels most.
    interior_weight = compute_depth_weight(compute_depth(small_alpha == 255))[..., None] + 0.01
    foreground = _compute_weighted_blur(small_image, interior_weight * weight**4, _WIDE)
    background = _compute_weighted_blur(small_image, (1 - weight) ** 4, _WIDE)
    unexplained = small_image - weight * foreground - (1 - weight) * background
    foreground = _compute_weighted_blur(
        foreground + weight * unexplained, weight**2, _NARROW, fallback=foreground
    )
    background = _compute_weighted_blur(
        background + (1 - weight) * unexplained, (1 - weight) ** 2, _NARROW, fallback=background
    )

    in_boundary_band = cv2.blur(cv2.dilate(np.float32(small_alpha < 255), np.ones((3, 3), np.uint8)), (3, 3))
    for window in iterate_tiles(find_edge_region(small_alpha), image.shape):
        local_foreground, local_background = (
            upsample_window(plane, image.shape, window) for plane in (foreground, background)
        )
        background_offset, contrast = image[window] - local_background, local_foreground - local_background
        opacity = alpha[window] * np.float32(1 / 255)
        slack = _BOUNDARY_IMPURITY * upsample_window(in_boundary_band, image.shape, window)
        min_purity = 1 - _MAX_IMPURITY * (1 - opacity) - slack
        purity = _compute_foreground_fraction(background_offset, contrast).clip(
            np.maximum(min_purity, 0), opacity
        )
        weight = cv2.cvtColor(purity, cv2.COLOR_GRAY2RGB)
        unexplained = background_offset - weight * contrast
        output[window][..., :3] = cv2.convertScaleAbs(np.maximum(local_foreground + weight * unexplained, 0))
    return output


def _compute_foreground_fraction(background_offset: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """How far each pixel's color lies from the background's towards the subject's."""
    channel_sum = np.ones((1, 3), np.float32)
    along = cv2.transform(background_offset * contrast, channel_sum) + _MIN_CONTRAST
    return along / (cv2.transform(contrast * contrast, channel_sum) + _MIN_CONTRAST)


def _to_weight(alpha: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGB) * np.float32(1 / 255)


def _compute_weighted_blur(
    colors: np.ndarray, weight: np.ndarray, width: float, fallback: np.ndarray | None = None
) -> np.ndarray:
    """The weighted mean around each pixel, or the `fallback` where there is no weight."""
    box = (2 * round(width * max(colors.shape[:2]) / 2) + 1,) * 2
    fallback = colors if fallback is None else fallback
    return (cv2.blur(colors * weight, box) + 1e-5 * fallback) / (cv2.blur(weight, box) + 1e-5)
