"""Alpha that is 0 away from the subject, 255 inside it, and follows the image in between."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from mmsod.io.outputs import quantize_map
from mmsod.matting.closed_form import solve_alpha
from mmsod.matting.trimap import OUTSIDE, compute_trimap
from mmsod.utils.guided_filter import apply_coefficients, downsample, fit_coefficients, iterate_tiles
from mmsod.utils.logits import compute_logits

# Larger solutions were no better: the last step, at full size, brings back the finest detail.
WORKING_LENGTH = 576
_EPSILON, _ITERATIONS = 3e-5, 70
# Alpha this close to either end is noise.
_CLEAR_BELOW = 0.1
# A connected component is part of the subject only if it is somewhere this opaque.
_SOLID = 0.7
_NEIGHBORS = np.ones((3, 3), np.uint8)


# From an RGB image, its probability map and the threshold to a uint8 alpha channel.
type Matting = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def compute_matte(
    image: np.ndarray, probability_map: np.ndarray, threshold: float, gain: float = 1.0
) -> np.ndarray:
    """A `gain` that has sharpened the map is taken out again, since it hides where the network is unsure."""
    guide = downsample(image, WORKING_LENGTH)
    logits = compute_logits(
        _center_on_threshold(downsample(probability_map, WORKING_LENGTH), threshold)
    ) / np.float32(gain)
    alpha = solve_alpha(guide, *compute_trimap(guide, logits), _EPSILON, _ITERATIONS)
    alpha = _remove_spurious_components(alpha, logits > 0)
    small = _quantize_alpha(alpha)
    if guide is image:
        return small

    matte = cv2.resize(small, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    coefficients = fit_coefficients(alpha, guide, radius=1, epsilon=4.0)
    for window in iterate_tiles(find_edge_region(small), image.shape):
        matte[window] = _quantize_alpha(apply_coefficients(coefficients, image, window))
    return matte


def compute_fast_matte(probability_map: np.ndarray, threshold: float) -> np.ndarray:
    """For video: the map's own edge, with the same exact 0 and 255 away from it."""
    subject = (downsample(probability_map, WORKING_LENGTH / 2) > threshold) * np.uint8(255)
    kernel = np.ones((2 * max(round(OUTSIDE * math.hypot(*subject.shape)), 1) + 1,) * 2, np.uint8)
    lower_bound, upper_bound = (
        cv2.resize(bound, probability_map.shape[::-1])
        for bound in (cv2.erode(subject, kernel), cv2.dilate(subject, kernel))
    )
    return cv2.max(
        cv2.min(_quantize_alpha(_center_on_threshold(probability_map, threshold)), upper_bound), lower_bound
    )


def find_edge_region(alpha: np.ndarray) -> np.ndarray:
    """Where alpha is partial or changes, with a margin."""
    varies = cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, _NEIGHBORS) | cv2.inRange(alpha, 1, 254)
    return cv2.dilate(varies, _NEIGHBORS, iterations=2)


def _center_on_threshold(probability: np.ndarray, threshold: float) -> np.ndarray:
    """With its logits shifted so that the threshold lies at one half."""
    if threshold == 0.5:
        return probability
    weighted = probability * (1 - threshold)
    return weighted / (weighted + (1 - probability) * threshold)


def _remove_spurious_components(alpha: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Where the network is uncertain, it leaves faint components in the background."""
    solid = mask & (alpha > _SOLID)
    if not solid.any():
        return alpha
    # Dilated, so that a hair stays joined to its head across a small gap.
    visible = cv2.dilate((alpha > _CLEAR_BELOW).view(np.uint8), _NEIGHBORS)
    count, components = cv2.connectedComponents(visible)
    is_spurious = np.bincount(components[solid], minlength=count) == 0
    is_spurious[0] = False  # label 0 is the background
    return np.where(is_spurious[components], np.float32(0), alpha)


def _quantize_alpha(alpha: np.ndarray) -> np.ndarray:
    normalized = (alpha - np.float32(_CLEAR_BELOW)) / np.float32(1 - 2 * _CLEAR_BELOW)
    return quantize_map(normalized.clip(0, 1, out=normalized))
