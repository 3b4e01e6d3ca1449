"""Color models of the known foreground and background, for classifying the pixels between them."""

from typing import NamedTuple

import cv2
import numpy as np

_BINS = 32
# Each histogram is mixed with this fraction of a uniform one, so that an unseen color gives no evidence.
_UNIFORM_FRACTION = 0.03
# In logits: evidence below the first is ignored, and the rest is clipped to the second.
_MIN_EVIDENCE, _MAX_EVIDENCE = 1.0, 3.0
# In squared intensities.
_NOISE = 20.0
# A subject's boundary may be this much nearer to black or to white than its inside, and still be opaque.
_SHADING = 0.3
# The squared distance between the classes, in standard deviations, at which a key's confidence is 0.5.
_HALF_CONFIDENCE_SEPARATION = 30.0
# Statistics need only every third row and column.
_SAMPLE = np.s_[::3, ::3]


class ChromaKey(NamedTuple):
    """Alpha as one linear function of the color, and its confidence, from 0 to 1."""

    alpha: np.ndarray
    confidence: float


def compute_color_evidence(
    image: np.ndarray, in_subject: np.ndarray, in_background: np.ndarray
) -> np.ndarray:
    """Return the foreground logit of each pixel's color. The two planes weight the pixels."""
    red, green, blue = cv2.split(image // (256 // _BINS))
    bins = (red.astype(np.int32) * _BINS + green) * _BINS + blue
    subject, background = (
        _compute_histogram(bins[_SAMPLE], weights[_SAMPLE]) for weights in (in_subject, in_background)
    )
    logits = np.log(subject / background)
    strength = (np.abs(logits) - _MIN_EVIDENCE).clip(0, _MAX_EVIDENCE)
    return np.copysign(strength, logits).take(bins)


def _compute_histogram(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins.ravel(), weights.ravel(), _BINS**3).astype(np.float32)
    across_red_and_green = cv2.GaussianBlur(counts.reshape(_BINS, _BINS, _BINS), (5, 5), 1)
    blurred = cv2.GaussianBlur(across_red_and_green.reshape(-1, _BINS), (5, 1), 1).ravel()
    return blurred / max(blurred.sum(), 1e-6) + np.float32(_UNIFORM_FRACTION / _BINS**3)


def compute_chroma_key(image: np.ndarray, in_subject: np.ndarray, in_background: np.ndarray) -> ChromaKey:
    """Fisher's discriminant. It is confident on a backdrop that its hue sets apart, such as a screen or sky.

    White, gray and black backdrops get no key, since highlights and shading would turn transparent.
    """
    colors = image[_SAMPLE].reshape(-1, 3)
    if not (in_subject[_SAMPLE].any() and in_background[_SAMPLE].any()):
        return ChromaKey(np.zeros(image.shape[:2], np.float32), 0.0)
    foreground_mean, foreground_covariance = _compute_moments(colors, in_subject[_SAMPLE].ravel())
    background_mean, background_covariance = _compute_moments(colors, in_background[_SAMPLE].ravel())
    shading = _SHADING**2 * (
        np.outer(foreground_mean, foreground_mean) + np.outer(255 - foreground_mean, 255 - foreground_mean)
    )
    direction = np.linalg.solve(
        foreground_covariance + background_covariance + shading + _NOISE * np.eye(3),
        foreground_mean - background_mean,
    )
    separation = max(float(direction @ (foreground_mean - background_mean)), 1e-6)

    # Colors within one standard deviation of either class's mean count as pure.
    slopes = direction / separation * (1 + 2 / np.sqrt(separation + 1))
    offset = 0.5 - slopes @ (foreground_mean + background_mean) / 2
    alpha = cv2.transform(image.astype(np.float32), np.array([[*slopes, offset]]))
    return ChromaKey(alpha.clip(0, 1), separation**2 / (separation**2 + _HALF_CONFIDENCE_SEPARATION**2))


def _compute_moments(colors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.average(colors, 0, weights), np.cov(colors.T, aweights=weights, ddof=0)
