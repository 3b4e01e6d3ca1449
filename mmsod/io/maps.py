"""The one reader of saved maps, from any method."""

import os
from typing import Any

import numpy as np
from PIL import Image

from mmsod.errors import InputError
from mmsod.io.images import Encoded, apply_exif_orientation, is_high_bit_depth, open_image, to_uint8

# Channels this close together are one gray, which lossy compression has tinted.
_GRAY_TOLERANCE = 32


def read_map(path: str | os.PathLike | Encoded) -> np.ndarray:
    """A saved probability map as a height x width uint8 array."""
    with open_image(path) as stored:
        image = apply_exif_orientation(stored)
        if is_high_bit_depth(image):
            return _convert_high_bit_depth(np.asarray(image), path)
        if image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA").getchannel("A"))
            if alpha.min() < 255:  # a scene change-out
                return alpha
        if image.mode in ("1", "L"):
            return np.asarray(image if image.mode == "L" else image.convert("L"))
        return _convert_color_map(image, path)


def _convert_high_bit_depth(values: np.ndarray, path: Any) -> np.ndarray:
    """A 16-bit map runs to 65535 however dark it is, unless it is a binary mask."""
    if not np.isfinite(values).all():
        raise InputError(f"{path}: the map is not finite (NaN or infinity)")
    is_binary = values.max() in (1, 255) and not np.any((values > 0) & (values < values.max()))
    if values.dtype.itemsize == 2 and not is_binary:
        return np.rint(values / 257).astype(np.uint8)
    return to_uint8(values)


def _convert_color_map(image: Image.Image, path: Any) -> np.ndarray:
    """Gray values are intensities. One color on black is a mask, as segmentation tools save it."""
    colors = np.asarray(image.convert("RGB"))
    brightest = colors.max(axis=2)
    if (brightest - colors.min(axis=2)).max() <= _GRAY_TOLERANCE:
        return np.asarray(image.convert("L"))
    used = image.convert("RGB").getcolors(2) or []
    foreground_colors = [color for _, color in used if color != (0, 0, 0)]
    if len(foreground_colors) != 1:
        raise InputError(f"{path}: a map in several colors, so its intensities are unknown. Save it as gray")
    return (brightest > 0) * np.uint8(255)
