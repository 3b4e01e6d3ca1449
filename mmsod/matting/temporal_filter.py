"""Taking the flicker out of a video's mattes."""

import cv2
import numpy as np

from mmsod.utils.guided_filter import downsample

_MAX_LENGTH = 160
# The maximum weight of earlier frames: where nothing moves, about ten frames are averaged.
_MAX_MOMENTUM = 0.9
# Changes of the blurred image, in intensities: noise below the first, and motion above the second.
_STILL, _MOVING = 3.0, 8.0
# A change of alpha this large is the network's decision, not its noise.
_MAX_NOISE_CHANGE = 160


class TemporalFilter:
    """Averages alpha over time only where the image is static, so that it never trails motion.

    Call it on a clip's frames in order.
    """

    def __init__(self) -> None:
        self._thumbnail: np.ndarray | None = None
        self._alpha = np.zeros(0, np.float32)

    def __call__(self, frame: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        thumbnail = cv2.blur(downsample(frame, _MAX_LENGTH).astype(np.float32), (3, 3))
        if self._thumbnail is None or self._alpha.shape != alpha.shape:
            self._thumbnail, self._alpha = thumbnail, alpha.astype(np.float32)
            return alpha
        # Compared with the running average, so that slow motion accumulates until it is detected.
        change = np.maximum.reduce(cv2.split(cv2.absdiff(thumbnail, self._thumbnail)))
        change = cv2.dilate(change, np.ones((3, 3), np.uint8))
        momentum = _MAX_MOMENTUM * np.clip((_MOVING - change) / (_MOVING - _STILL), 0, 1)
        if np.mean(change > _MOVING) > 0.5:  # a scene change
            momentum[:] = 0
        self._thumbnail = thumbnail + momentum[..., None] * (self._thumbnail - thumbnail)

        current = alpha.astype(np.float32)
        past = self._alpha - current
        past *= cv2.resize(momentum, alpha.shape[::-1])
        past[np.abs(past) > _MAX_NOISE_CHANGE] = 0
        self._alpha = current + past
        return cv2.convertScaleAbs(self._alpha)
