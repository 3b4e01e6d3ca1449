"""Encoding images, each with its color profile, DPI and provenance tag, and no other metadata."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from mmsod.errors import InputError
from mmsod.io.files import atomic_path
from mmsod.io.provenance import ProvenanceTag, seal_file

IMAGE_FORMATS = ("png", "jpg", "webp")
_MAX_LENGTHS = {"jpg": 65_500, "webp": 16_383}
_JFIF_HEADER = 20
_EXIF_INCH = 2


def check_finite_map(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            "the model's map is not finite (NaN or infinity): its training has diverged, or its file is "
            "damaged. Use an earlier checkpoint, or train at a lower learning rate"
        )


def quantize_map(probabilities: np.ndarray) -> np.ndarray:
    """The 8-bit map that is saved and scored. It is never min-max normalized."""
    check_finite_map(probabilities)
    intensities = probabilities * np.float32(255)
    intensities += np.float32(0.5)
    return intensities.astype(np.uint8)


def normalize_format(name: str) -> str:
    """From a name or an extension in any case, with 'jpeg' as 'jpg'."""
    name = name.lower().removeprefix(".")
    return "jpg" if name == "jpeg" else name


def encode_image(
    pixels: np.ndarray,
    format: str,
    profile: bytes | None,
    tag: ProvenanceTag,
    dpi: tuple[float, float] | None = None,
) -> bytes:
    if max(pixels.shape[:2]) > _MAX_LENGTHS.get(format, 2**31):
        raise InputError(f"{format} holds at most {_MAX_LENGTHS[format]} pixels per dimension. Choose png")
    image, stream, text = Image.fromarray(pixels), io.BytesIO(), str(tag)
    is_gray = pixels.ndim == 2
    options: dict[str, Any] = dict(icc_profile=None if is_gray else profile)
    if dpi:
        options |= dict(exif=_create_resolution_exif(dpi)) if format == "webp" else dict(dpi=dpi)
    if format == "png":
        texts = PngImagePlugin.PngInfo()
        texts.add_text("Software", text)
        # Run-length coding (strategy 3) packs filtered rows about as well as the default, much faster.
        image.save(stream, "PNG", compress_level=1, compress_type=3, pnginfo=texts, **options)
    elif format == "webp":
        packet = f'<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{text}"/>'.encode()
        image.save(stream, "WEBP", lossless=is_gray, quality=92, method=2, xmp=packet, **options)
    else:
        image.save(stream, "JPEG", quality=95, subsampling=0, **options)
        stream = io.BytesIO(_insert_comment(stream.getvalue(), text.encode()))
    seal_file(stream)
    return stream.getvalue()


def _create_resolution_exif(dpi: tuple[float, float]) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.XResolution], exif[ExifTags.Base.YResolution] = dpi
    exif[ExifTags.Base.ResolutionUnit] = _EXIF_INCH
    return exif


def _insert_comment(jpeg: bytes, text: bytes) -> bytes:
    """Pillow would put it behind the profile, far from the file's start."""
    segment = b"\xff\xfe" + (len(text) + 2).to_bytes(2, "big") + text
    return jpeg[:_JFIF_HEADER] + segment + jpeg[_JFIF_HEADER:]


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temp_path:
        temp_path.write_bytes(content)


def write_png(path: Path, pixels: np.ndarray, source_digest: str = "") -> None:
    write_bytes(path, encode_image(pixels, "png", None, ProvenanceTag(source_digest)))
