"""The blur, noise and compression of ordinary cameras, which the benchmark datasets lack."""

from collections.abc import Mapping

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmsod.errors import ConfigError

# Blur is stated in pixels of an image with this long side, as in DUTS.
_REFERENCE_LENGTH = 400


def apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def downsample_image(image: np.ndarray, max_length: float) -> np.ndarray:
    height, width = image.shape[:2]
    factor = min(max_length / max(height, width), 1)
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def apply_jpeg_compression(image: np.ndarray, quality: int) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def _apply_random_defocus(image: np.ndarray) -> np.ndarray:
    scale = max(image.shape[:2]) / _REFERENCE_LENGTH
    return apply_gaussian_blur(image, scale * np.random.uniform(0.4, 3.5))


def _apply_random_motion_blur(image: np.ndarray) -> np.ndarray:
    size = 2 * np.random.randint(1, 6) + 1
    kernel = np.zeros((size, size), np.float32)
    offset = np.random.randint(size)
    cv2.line(kernel, (0, offset), (size - 1, size - 1 - offset), 1.0)
    kernel = kernel.T if np.random.rand() < 0.5 else kernel
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _apply_random_resolution(image: np.ndarray) -> np.ndarray:
    max_length = np.exp(np.random.uniform(np.log(48), np.log(280)))
    return cv2.resize(downsample_image(image, max_length), image.shape[1::-1])


def _apply_random_low_light(image: np.ndarray) -> np.ndarray:
    gain, gamma = np.random.uniform(0.3, 0.9), np.random.uniform(1, 1.8)
    table = 255 * gain * np.linspace(0, 1, 256) ** gamma
    return cv2.LUT(image, table.round().astype(np.uint8))


def _convert_to_grayscale(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def _apply_random_noise(image: np.ndarray) -> np.ndarray:
    generator = np.random.default_rng(np.random.randint(2**31))
    noise = np.random.uniform(2, 14) * generator.standard_normal(image.shape, np.float32)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def _apply_random_compression(image: np.ndarray) -> np.ndarray:
    return apply_jpeg_compression(image, int(np.random.randint(15, 75)))


# With their default probabilities, in the order in which a camera applies them.
_OPERATIONS = dict(
    defocus=(_apply_random_defocus, 0.3),
    motion_blur=(_apply_random_motion_blur, 0.08),
    low_resolution=(_apply_random_resolution, 0.25),
    low_light=(_apply_random_low_light, 0.15),
    grayscale=(_convert_to_grayscale, 0.08),
    noise=(_apply_random_noise, 0.2),
    compression=(_apply_random_compression, 0.45),
)


@TRANSFORMS.register_module()
class RandomDegradation(BaseTransform):
    """Blur, low resolution, low light, grayscale, noise and JPEG compression. Put it before `ResizePair`.

    It never reads the mask, so image quality carries no information about the label.

    Args:
        prob: The fraction of samples that are eligible. Each operation then has its own probability.
        probabilities: Other probabilities for any of 'defocus', 'motion_blur', 'low_resolution', 'low_light',
            'grayscale', 'noise' and 'compression'.
    """

    def __init__(self, prob: float = 0.5, probabilities: Mapping[str, float] | None = None) -> None:
        self.prob, self.probabilities = prob, probabilities or {}
        if unknown_names := self.probabilities.keys() - _OPERATIONS.keys():
            raise ConfigError(f"probabilities takes {', '.join(_OPERATIONS)}, got {min(unknown_names)!r}")

    def transform(self, results: dict) -> dict:
        if np.random.rand() < self.prob:
            image = np.ascontiguousarray(results["img"])
            for name, (apply_operation, default_probability) in _OPERATIONS.items():
                if np.random.rand() < self.probabilities.get(name, default_probability):
                    image = apply_operation(image)
            results["img"] = image
        return results
