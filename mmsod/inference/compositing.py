"""Array operations behind the rendering options: selecting, feathering, framing and blending."""

import cv2
import numpy as np
from PIL import Image

from mmsod.errors import InputError
from mmsod.utils.guided_filter import downsample

Window = tuple[slice, slice]
_BAND_HEIGHT = 256
# The background is blurred at a resolution where the radius is this many pixels, up to a maximum length.
_WORKING_RADIUS, _DEFAULT_BLUR_LENGTH, _MAX_BLUR_LENGTH = 2.5, 128, 2048


def create_box_region(shape: tuple[int, ...], box: tuple[int, int, int, int]) -> np.ndarray:
    left, top, right, bottom = (max(coordinate, 0) for coordinate in box)
    region = np.zeros(shape, bool)
    region[top:bottom, left:right] = True
    if not region.any():
        raise InputError(f"bounding_box {tuple(box)} lies outside the image, which is {shape[1]}x{shape[0]}")
    return region


def find_largest_component_region(mask: np.ndarray) -> np.ndarray:
    """Return the pixels nearer to the largest component than to any other, which include its soft edge."""
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count <= 2:  # label 0 is the background
        return np.ones_like(mask)
    largest = labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    to_largest, to_others = (
        cv2.distanceTransform((~part).view(np.uint8), cv2.DIST_L2, 3) for part in (largest, mask & ~largest)
    )
    return to_largest < to_others


def feather_alpha(alpha: np.ndarray, radius: float) -> np.ndarray:
    """Fade inward only, since a ramp outside the edge would reveal the old background."""
    size = 2 * round(radius / 2) + 1
    blurred = cv2.blur(cv2.blur(alpha, (size, size)), (size, size))
    # The blurred alpha is one half on the edge, and one at `radius` inside it.
    return cv2.min(alpha, cv2.addWeighted(blurred, 2, blurred, 0, -255))


def find_subject_window(subject: np.ndarray, margin: float) -> Window:
    """The whole image if there is no subject."""
    left, top, width, height = cv2.boundingRect(subject)
    if not width:
        return slice(None), slice(None)
    extra = round(min(margin * max(width, height), max(subject.shape)))
    return slice(max(top - extra, 0), top + height + extra), slice(max(left - extra, 0), left + width + extra)


def center_on_canvas(pixels: np.ndarray, size: tuple[int, int], margin: float, is_binary: bool) -> np.ndarray:
    """Scale to fit, with a margin that is a fraction of the longer side. The rest of the canvas is zero."""
    height, width = pixels.shape[:2]
    padding = 2 * margin * max(width, height)
    factor = min(size[0] / (width + padding), size[1] / (height + padding))
    scaled_size = max(round(width * factor), 1), max(round(height * factor), 1)
    # Pillow premultiplies RGBA for this, so that transparent pixels do not darken the edge.
    resample = Image.Resampling.NEAREST if is_binary else Image.Resampling.BICUBIC
    scaled = Image.fromarray(pixels).resize(scaled_size, resample)
    canvas = Image.new(scaled.mode, (size[0], size[1]))
    canvas.paste(scaled, ((size[0] - scaled.width) // 2, (size[1] - scaled.height) // 2))
    return np.asarray(canvas)


def blur_background(image: np.ndarray, alpha: np.ndarray, radius: float | None) -> np.ndarray:
    """Blur without the subject, which would otherwise glow around its own edge."""
    if radius == 0:
        return image
    max_length = max(alpha.shape)
    length = _DEFAULT_BLUR_LENGTH if radius is None else max_length * _WORKING_RADIUS / radius
    small_image, small_alpha = (downsample(plane, min(length, _MAX_BLUR_LENGTH)) for plane in (image, alpha))
    sigma = _WORKING_RADIUS if radius is None else radius * max(small_alpha.shape) / max_length
    weight = (1 - small_alpha / np.float32(255))[..., None] ** 4 + 1e-4
    blurred = cv2.GaussianBlur(np.dstack([small_image * weight, weight]), (0, 0), sigma)
    normalized = cv2.convertScaleAbs(blurred[..., :3] / blurred[..., 3:])
    return cv2.resize(normalized, alpha.shape[::-1], interpolation=cv2.INTER_CUBIC)


def blend_images(foreground: np.ndarray, background: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """In bands, so that the float weights stay small."""
    blended = np.empty(foreground.shape, np.uint8)
    for top in range(0, len(alpha), _BAND_HEIGHT):
        band = slice(top, top + _BAND_HEIGHT)
        weight = alpha[band] * np.float32(1 / 255)
        blended[band] = cv2.blendLinear(foreground[band], background[band], weight, 1 - weight)
    return blended
