"""From the network's logits to the image's size."""

import cv2
import numpy as np

from mmsod.utils.guided_filter import apply_coefficients, fit_coefficients, iterate_tiles

# Images up to this many times the network's size, by area, are upsampled bilinearly as in the papers.
_MAX_BILINEAR_RATIO = 3**2
_WORKING_SCALE = 2
_RADIUS = 2  # in the network's pixels
_LOGIT_LIMIT = 8.0
_SMOOTHNESS = 100.0


def is_refined(image: np.ndarray, network_pixels: int) -> bool:
    return image.shape[0] * image.shape[1] > _MAX_BILINEAR_RATIO * network_pixels


def upsample_logits(logits: np.ndarray, image: np.ndarray, refine: bool) -> np.ndarray:
    height, width = image.shape[:2]
    if refine and is_refined(image, logits.size):
        return _upsample_guided(logits, image)
    return cv2.resize(logits, (width, height), interpolation=cv2.INTER_LINEAR)


def _upsample_guided(logits: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Filtering logits rather than probabilities lets the sigmoid flatten what texture leaks through."""
    height, width = image.shape[:2]
    scale = _WORKING_SCALE * (logits.size / (height * width)) ** 0.5
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    guide = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    target = cv2.resize(np.clip(logits, -_LOGIT_LIMIT, _LOGIT_LIMIT), size)
    coefficients = fit_coefficients(target, guide, _RADIUS * _WORKING_SCALE, _SMOOTHNESS)

    # Where the logits are at their limit all around, the filter changes nothing.
    upsampled = cv2.resize(target, (width, height))
    kernel = np.ones((4 * _RADIUS * _WORKING_SCALE + 1,) * 2, np.uint8)
    for window in iterate_tiles(cv2.morphologyEx(target, cv2.MORPH_GRADIENT, kernel) > 1e-3, image.shape):
        upsampled[window] = apply_coefficients(coefficients, image, window)
    return upsampled
