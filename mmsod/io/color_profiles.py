"""Converting RGB pixels between sRGB and an image's ICC profile."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageCms


def convert_profile(pixels: np.ndarray, source: bytes | None, target: bytes | None) -> np.ndarray:
    """None stands for sRGB. A broken profile is ignored, as in viewers."""
    transform = None if source == target else _build_transform(source, target)
    return np.asarray(transform.apply(Image.fromarray(pixels))) if transform else pixels


@functools.lru_cache(maxsize=8)
def _build_transform(source: bytes | None, target: bytes | None) -> Any:
    profiles = [io.BytesIO(data) if data else ImageCms.createProfile("sRGB") for data in (source, target)]
    try:
        return ImageCms.buildTransform(
            profiles[0],
            profiles[1],
            "RGB",
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.NOCACHE,
        )
    except ImageCms.PyCMSError:
        return None
