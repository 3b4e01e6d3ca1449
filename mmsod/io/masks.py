"""The one reader of masks: from however a tool saved one to foreground and background.

docs/data.md states the rules in users' terms.
"""

import os
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mmsod.errors import AmbiguousMaskError, InputError, MultiClassMaskError
from mmsod.io.files import get_suffix
from mmsod.io.images import (
    IMAGE_SUFFIXES,
    apply_exif_orientation,
    is_high_bit_depth,
    open_image,
    read_header_size,
    to_uint8,
)

MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat"}
# Intensities this close together count as one, since lossy compression scatters them.
_NOISE_TOLERANCE = 32
# Up to this many intensities are labels; more come from soft edges or compression.
_MAX_LABELS = 8
_MIN_REGION_FRACTION = 0.005
_VOC_VOID, _VOC_VOID_COLOR = 255, (224, 224, 192)
_SQUARE = np.ones((5, 5), np.uint8)
Color = tuple[int, ...]


def read_mask(path: str | os.PathLike, graded: bool = False) -> np.ndarray:
    """The upright mask as height x width uint8 values of 0 and 1.

    `graded` means that gray regions are degrees of one class, as in PASCAL-S, and not further classes.
    """
    try:
        if get_suffix(path) == ".mat":
            return _binarize(_read_matlab_mask(path), graded)
        with open_image(path) as image:
            is_16_bit_color = image.mode == "RGB" and ";16" in str(image.tile)
            intensities = _get_intensities(apply_exif_orientation(image))
        if (
            is_16_bit_color and not intensities.any()
        ):  # Pillow keeps only the high bytes, and labels are in the low
            intensities = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH).astype(np.uint8)
        return _binarize(intensities, graded)
    except MultiClassMaskError as error:
        remedy = "Save it as white on black, or choose the foreground with `classes`"
        raise MultiClassMaskError(f"{path}: a multi-class mask: {error}. {remedy}") from None
    except AmbiguousMaskError as error:
        raise AmbiguousMaskError(f"{path}: {error}. Save it as white on black") from None


def read_label_map(
    path: str | os.PathLike, classes: Sequence[str], colors: Sequence[Color] = ()
) -> np.ndarray:
    """The pixels whose gray value or palette index is one of `classes`, as uint8 values of 0 and 1.

    `colors` are the classes' colors from a label map file. They apply to RGB masks, and to named classes.
    """
    names = [name for name in classes if not name.isdecimal()]
    if get_suffix(path) == ".mat":
        labels, colors = _read_matlab_mask(path), ()
    else:
        with open_image(path) as image:
            if image.format == "JPEG":
                raise InputError(f"{path}: JPEG changes a label map's values. Export it as PNG")
            uses_colors = bool(colors) and bool(names or image.mode in ("RGB", "RGBA"))
            if uses_colors and image.mode not in ("P", "RGB", "RGBA"):
                raise InputError(f"{path}: it has gray values and no colors, so give its classes as numbers")
            labels = np.asarray(
                apply_exif_orientation(image).convert("RGB") if uses_colors else apply_exif_orientation(image)
            )
        if uses_colors:
            return np.maximum.reduce([cv2.inRange(labels, color, color) for color in colors]) & 1
    if names:
        raise InputError(f"{path}: a label map's classes are numbers, so it has none named {names[0]!r}")
    if labels.ndim == 3:
        if labels.shape[2] > 2 and np.ptp(labels[..., :3], axis=2).any():
            raise InputError(
                f"{path}: its classes are colors, and no labelmap.txt in or above its directory names them. "
                "Add that file, or export gray values or a palette"
            )
        labels = labels[..., 0]
    return np.isin(labels, [int(name) for name in classes]).view(np.uint8)


def read_mask_size(path: str | os.PathLike) -> tuple[int, ...]:
    return read_mask(path).shape if get_suffix(path) == ".mat" else read_header_size(path)


def compute_contour(mask: np.ndarray, width: int = 5, valid: np.ndarray | None = None) -> np.ndarray:
    """Dilation minus erosion of a 0/1 mask. Pixels outside `valid` act like the image's border."""
    square = np.ones((width, width), np.uint8)
    if valid is None:
        return cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, square)
    return cv2.dilate(mask & valid, square) & cv2.dilate((1 - mask) & valid, square) & valid


def read_matlab(path: str | os.PathLike) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        variables = loadmat(os.fspath(path), appendmat=False)
    except Exception as error:  # SciPy raises a different type for each type of corruption
        raise InputError(f"{path}: unreadable: {error}") from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _read_matlab_mask(path: str | os.PathLike) -> np.ndarray:
    values = read_matlab(path).get("mask")
    if values is None or values.ndim != 2:
        raise InputError(f"{path}: holds no two-dimensional variable named 'mask'")
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    return to_uint8(values.astype(np.float32))


def _get_intensities(image: Image.Image) -> np.ndarray:
    """One byte a pixel, larger for foreground."""
    if is_high_bit_depth(image):
        return to_uint8(image)
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return np.asarray(image if image.mode == "L" else image.convert("L"))
    *colors, alpha = cv2.split(np.asarray(image.convert("RGBA")))
    brightness, min_channel = np.maximum.reduce(colors), np.minimum.reduce(colors)
    if alpha.min() <= 128 and (np.ptp(alpha) or not np.ptp(brightness)):
        return _get_alpha_intensities(colors, brightness, min_channel, alpha)
    if (brightness - min_channel).max() <= _NOISE_TOLERANCE:
        return brightness
    flat_colors = {color for _, color in image.convert("RGB").getcolors(_MAX_LABELS) or ()}
    if _VOC_VOID_COLOR in flat_colors and len(flat_colors) == 3 and (0, 0, 0) in flat_colors:
        void_band = cv2.inRange(cv2.merge(colors), _VOC_VOID_COLOR, _VOC_VOID_COLOR)
        return ((brightness > 0) & (void_band == 0)) * np.uint8(255)
    _check_one_color(colors, brightness, lossless=bool(flat_colors))
    # Any one color is foreground, however dark: scale it to white.
    intensity = np.median(brightness[brightness > brightness.max() // 2])
    return cv2.convertScaleAbs(brightness, alpha=255 / intensity)


def _get_alpha_intensities(
    colors: list[np.ndarray], brightness: np.ndarray, min_channel: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    visible = alpha > 128
    if not visible.any():
        return alpha if alpha.min() < alpha.max() else np.zeros_like(alpha)
    black, white = (
        np.mean(brightness[visible] < _NOISE_TOLERANCE),
        np.mean(min_channel[visible] > 255 - _NOISE_TOLERANCE),
    )
    if black == 1 and np.median(brightness[~visible]) > _NOISE_TOLERANCE:
        raise AmbiguousMaskError("opaque black beside a transparent color, so either could be the foreground")
    if black > 0 and white > 0 and black + white > 0.95:  # a black and white mask with transparent parts
        return brightness * visible
    # A few flat colors are labels; many are an image that was cut out.
    visible_colors = np.stack([channel[visible] for channel in colors]).astype(np.int32)
    if (
        np.ptp(visible_colors, axis=1).max() > _NOISE_TOLERANCE
        and len(np.unique((65536, 256, 1) @ visible_colors)) <= _MAX_LABELS
    ):
        raise MultiClassMaskError("it has several colors on a transparent ground")
    return alpha


def _check_one_color(colors: list[np.ndarray], brightness: np.ndarray, lossless: bool) -> None:
    is_bright = brightness > _NOISE_TOLERANCE
    has_black = lossless and brightness.min() == 0
    if (
        not has_black
        and is_bright.mean() > 0.999
        and max(np.ptp(channel) for channel in colors) > _NOISE_TOLERANCE
    ):
        raise AmbiguousMaskError("a colored image with no black background, so its foreground is unknown")
    # Compression discolors edges. Without it, even the thinnest line has its true color.
    inner = (
        is_bright
        if lossless
        else cv2.erode((brightness > 2 * _NOISE_TOLERANCE).view(np.uint8), _SQUARE).view(bool)
    )
    if inner.any():
        hues = np.stack([channel[inner] for channel in colors]) / brightness[inner]
        is_outlier = np.abs(hues - np.median(hues, axis=1, keepdims=True)).max(axis=0) > 0.3
        if is_outlier.mean() > (0 if lossless else _MIN_REGION_FRACTION):
            raise MultiClassMaskError("it has several colors")


def _compute_histogram(intensities: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    return cv2.calcHist([intensities], [0], where, [256], [0, 256]).ravel()


def _binarize(intensities: np.ndarray, graded: bool) -> np.ndarray:
    if not cv2.countNonZero(cv2.inRange(intensities, 1, 254)):
        return intensities & 1
    present = np.flatnonzero(_compute_histogram(intensities))
    if present[-1] == 1 or (len(present) == 2 and present[0] == 0):
        return (intensities > 0).view(np.uint8)
    if _has_voc_void_band(intensities, present):
        return (intensities == present[-2]).view(np.uint8)
    if graded and present[-1] > 128:
        return (intensities > 128).view(np.uint8)
    try:
        return (intensities > _find_threshold(intensities, present)).view(np.uint8)
    except AmbiguousMaskError:
        if graded:  # several degrees, and none of them above the middle
            return np.zeros_like(intensities)
        raise


def _has_voc_void_band(intensities: np.ndarray, present: np.ndarray) -> bool:
    """Whether it is a small label inside a thin band of 255, which is VOC's void label."""
    labels = [intensity for intensity in present if 0 < intensity < _VOC_VOID]
    if present[-1] != _VOC_VOID or len(present) > _MAX_LABELS or labels[-1] >= _NOISE_TOLERANCE:
        return False
    labelled, void_band = cv2.inRange(intensities, 1, 254), cv2.inRange(intensities, _VOC_VOID, _VOC_VOID)
    beside_background = cv2.dilate(cv2.inRange(intensities, 0, 0), np.ones((3, 3), np.uint8))
    beside_label = cv2.dilate(labelled, np.ones((3, 3), np.uint8))
    exposed, bordered = (
        cv2.countNonZero(labelled & beside_background),
        cv2.countNonZero(void_band & beside_label),
    )
    is_band_thin = not cv2.countNonZero(cv2.erode(void_band, np.ones((11, 11), np.uint8)))
    if len(labels) == 1 and exposed < bordered / 4:
        return True
    if is_band_thin or exposed < bordered / 4:
        raise _create_multi_class_error(present)
    return False


def _find_threshold(intensities: np.ndarray, present: np.ndarray) -> int:
    """The highest intensity that is still background."""
    peak, labelled = int(present[-1]), len(present) <= _MAX_LABELS
    # A class fills a region, while a soft edge or noise does not.
    flat = cv2.compare(cv2.erode(intensities, _SQUARE), cv2.dilate(intensities, _SQUARE), cv2.CMP_EQ)
    min_area = 0 if labelled else _MIN_REGION_FRACTION * intensities.size
    regions = np.flatnonzero(_compute_histogram(intensities, flat) > min_area)
    background = (
        present[0] if labelled and present[0] < _NOISE_TOLERANCE else min(_NOISE_TOLERANCE, peak // 4)
    )
    graies = regions[(regions > background) & (regions <= 255 - _NOISE_TOLERANCE)]
    if peak > 255 - _NOISE_TOLERANCE and not len(graies):
        return 128

    # One gray class with soft edges or noise: threshold at half its intensity.
    class_intensity = int(np.median(intensities[intensities > peak // 2]))
    has_one_gray = (
        np.all(np.abs(graies - class_intensity) <= _NOISE_TOLERANCE // 4)
        and regions.max(initial=0) <= 255 - _NOISE_TOLERANCE
    )
    if has_one_gray and peak > _NOISE_TOLERANCE > present[0] and not labelled:
        return class_intensity // 2
    raise _create_multi_class_error(present if labelled or not len(regions) else regions)


def _create_multi_class_error(values: np.ndarray) -> MultiClassMaskError:
    shown = ", ".join(map(str, values[:_MAX_LABELS]))
    return MultiClassMaskError(f"it has regions of the values {shown}")
