"""From a network's map to a matting error: where alpha is unknown, and what it probably is."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from mmsod.matting.color_model import compute_chroma_key, compute_color_evidence
from mmsod.utils.logits import sigmoid

# Alpha is unknown this far from the mask's edge, as fractions of the diagonal. Masks are drawn around hair,
# so the band lies mostly inside. Where the map is ambiguous, it extends as far outside.
INSIDE, OUTSIDE = 0.025, 0.01
_CONFIDENT = 0.9
# The weight of the initial alpha: low everywhere, and higher where the map is saturated.
_MIN_PRIOR_WEIGHT, _MAX_PRIOR_WEIGHT, _KEY_PRIOR_WEIGHT = 0.001, 0.3, 0.03


class Trimap(NamedTuple):
    initial_alpha: np.ndarray
    """Alpha as float32. Outside `unknown` it is 0 or 1, and final."""
    unknown: np.ndarray
    prior_weight: np.ndarray


def compute_depth(region: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outside of the region, as fractions of the diagonal. It is at most 1."""
    pixels = cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 5)
    return np.minimum(pixels / math.hypot(*region.shape), 1)


def compute_depth_weight(depth: np.ndarray) -> np.ndarray:
    """How surely a color is the subject's alone: from 0 at its edge to 1 beyond the band."""
    return np.minimum(depth / INSIDE, 1) ** 2


def compute_trimap(image: np.ndarray, logits: np.ndarray) -> Trimap:
    network = sigmoid(logits)
    subject = logits > 0
    depth, distance = compute_depth(subject), compute_depth(~subject)
    well_inside, well_outside = compute_depth_weight(depth), np.minimum(distance / OUTSIDE, 1)

    # Each class's color model is estimated from confident pixels that are far from the edge.
    certainty = np.abs(2 * network - 1)
    evidence = compute_color_evidence(image, certainty**2 * well_inside, certainty**2 * well_outside)
    probability = sigmoid(logits + evidence)
    likely = probability > 0.5
    key = compute_chroma_key(image, likely * well_inside**2, ~likely * well_outside**2)

    is_ambiguous = (likely != subject) | _is_uncertain(network) | _is_uncertain(probability)
    unknown = (depth <= INSIDE) & (distance <= np.where(is_ambiguous, INSIDE, OUTSIDE))
    # A part that is thinner than the band would have no known pixel, and fade.
    medial_axis = (probability > _CONFIDENT) & _find_medial_axis(depth)
    if key.confidence > 0.5:
        medial_axis &= key.alpha > _CONFIDENT
        # Networks take the backdrop between stray hairs for the subject, however wide the gap.
        unknown |= subject & ~likely & (key.alpha < 0.5)
    unknown &= ~medial_axis

    initial_alpha = probability + key.confidence * (key.alpha - probability)
    saturation = certainty**128  # a half at a probability of 0.997
    prior_weight = _MIN_PRIOR_WEIGHT + _MAX_PRIOR_WEIGHT * saturation
    prior_weight += key.confidence * (_KEY_PRIOR_WEIGHT - prior_weight)
    return Trimap(np.where(unknown, initial_alpha, subject), unknown, prior_weight)


def _is_uncertain(probability: np.ndarray) -> np.ndarray:
    return np.abs(probability - 0.5) < _CONFIDENT - 0.5


def _find_medial_axis(depth: np.ndarray) -> np.ndarray:
    half_a_pixel = 0.5 / math.hypot(*depth.shape)
    return (depth > 0) & (depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8)) - half_a_pixel)
