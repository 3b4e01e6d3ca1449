"""The one reader of images, for training, scoring and prediction."""

import io
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin, UnidentifiedImageError

from mmsod.errors import InputError, UnreadableFileError, create_missing_package_error
from mmsod.io.jpeg_recovery import recover_jpeg

# Just under the point at which Pillow itself rejects a file.
MAX_PIXELS = 175_000_000
# Pillow warns from half of that. A filter that the program has set itself still comes first.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, append=True)

IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif")
    + (".pbm", ".pgm", ".ppm", ".heic", ".heif")
)
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
# Float images run from 0 to 1, with highlights above that.
_MAX_FLOAT_INTENSITY = 4
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

Encoded = bytes | bytearray | memoryview
ImageSource = str | os.PathLike | Encoded | BinaryIO | Image.Image | np.ndarray


class DecodedImage(NamedTuple):
    pixels: np.ndarray
    """Upright RGB uint8 values, with transparent parts on white."""
    profile: bytes | None = None
    """What images made from it need, to show the same colors."""
    rgba: np.ndarray | None = None
    """The image as it is, if it has transparency."""
    dpi: tuple[float, float] | None = None
    frame_count: int = 1
    """How many pages or frames the file has. Only the first is read."""


@contextmanager
def open_image(source: str | os.PathLike | Encoded) -> Iterator[Any]:
    """An undecoded image. Any failure to decode it inside the block becomes an error that names it."""
    name = "the image" if isinstance(source, Encoded) else source
    try:
        with ExitStack() as stack:
            # Given a path, Pillow maps raw TIFFs into memory, and then gets their EXIF orientation wrong.
            file = (
                io.BytesIO(source) if isinstance(source, Encoded) else stack.enter_context(open(source, "rb"))
            )
            image = stack.enter_context(_open_with_fallbacks(file))
            _check_size(image.width, image.height)
            if image.format == "EPS":  # Pillow would hand it to Ghostscript, whatever its extension
                raise UnidentifiedImageError
            yield image
    except InputError:
        raise
    except ModuleNotFoundError:
        raise InputError(f"{name}: {create_missing_package_error('pillow_heif')}") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise UnreadableFileError(f"{name}: unreadable: not an image in a supported format") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UnreadableFileError(
            f"{name}: unreadable: {getattr(error, 'strerror', None) or error}"
        ) from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _open_with_fallbacks(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        start = file.read(12)
        if start[4:].startswith(_HEIC_BRANDS):
            from pillow_heif import register_heif_opener

            register_heif_opener()
            return Image.open(file)
        if start.startswith((b"II*\0", b"MM\0*")):
            return _read_float_tiff(file, start[:8])
        raise


def _read_float_tiff(file: BinaryIO, header: bytes) -> Image.Image:
    """Pillow has no mode for these."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(header)
    file.seek(tags.next)
    tags.load(file)
    _check_size(tags.get(ExifTags.Base.ImageWidth, 0), tags.get(ExifTags.Base.ImageLength, 0))
    file.seek(0)
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 3:
        raise UnidentifiedImageError
    image = Image.fromarray(to_uint8(values)[..., [2, 1, 0, 3][: values.shape[2]]])
    image.info["icc_profile"] = tags.get(ExifTags.Base.InterColorProfile)
    return image


def read_header_size(path: str | os.PathLike | Encoded) -> tuple[int, int]:
    """Upright (height, width), without decoding. It misses a tag stored behind a PNG's pixels."""
    with open_image(path) as image:
        # Pillow decodes a whole PNG to look for the tag, and already gives a TIFF's upright size.
        tagged = "exif" in image.info and image.format != "TIFF"
        sideways = tagged and _read_orientation(image) in _SIDEWAYS_ORIENTATIONS
        return image.size if sideways else (image.height, image.width)


def _read_orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers ignore a malformed EXIF block too
        return 1


def _read_dpi(image: Image.Image) -> tuple[float, float] | None:
    """Of the upright image."""
    horizontal, vertical = map(float, image.info.get("dpi") or (0, 0))
    if not (1 < horizontal < 2**16 and 1 < vertical < 2**16):  # a TIFF with no resolution reports 1
        return None
    return (
        (vertical, horizontal)
        if _read_orientation(image) in _SIDEWAYS_ORIENTATIONS
        else (horizontal, vertical)
    )


def _load_pixels(image: Image.Image) -> Image.Image:
    file = getattr(image, "fp", None)
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO") or file is None:
            raise
        file.seek(0)
        if (recovered := recover_jpeg(file.read())) is None:
            raise
        image = Image.open(io.BytesIO(recovered))
        image.load()
    return image


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    image = _load_pixels(image)
    # Not `exif_transpose`, which rewrites all the other tags and fails on cameras' malformed ones.
    transpose = _TRANSPOSES.get(_read_orientation(image))
    return image if transpose is None else image.transpose(transpose)


def is_high_bit_depth(image: Image.Image) -> bool:
    """Whether it is gray with more than 8 bits, which Pillow's `convert` would clip."""
    return image.mode.startswith(("I", "F"))


def to_uint8(image: Image.Image | np.ndarray) -> np.ndarray:
    """Convert high-bit-depth values to uint8, from 0 to 1, 0 to 255 or 0 to 65535."""
    values = np.nan_to_num(np.asarray(image))
    scale = 255 if _has_unit_range(values) else 1 / 257 if values.max() > 256 else 1
    return np.rint(np.clip(values * float(scale), 0, 255)).astype(np.uint8)


def _has_unit_range(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return False
    if values.max() <= 1:
        return True
    are_integers = np.array_equal(values, np.rint(values))
    return not are_integers and bool(np.mean(values > _MAX_FLOAT_INTENSITY) < 0.001)


def read_image(source: ImageSource) -> np.ndarray:
    """The upright image as height x width x 3 RGB uint8 values. Transparent parts are white."""
    return decode_image(source).pixels


def decode_image(source: ImageSource) -> DecodedImage:
    source = detach_source(source, copy=False)
    if isinstance(source, np.ndarray):
        return _decode_array(source)
    if isinstance(source, Image.Image):
        return _decode_pillow_image(source)
    with open_image(source) as image:
        return _decode_pillow_image(image)


def detach_source(source: Any, copy: bool = True) -> str | os.PathLike | bytes | Image.Image | np.ndarray:
    """A source that its owner can no longer change or close, or an error if it is not an image source."""
    if isinstance(source, str | os.PathLike | bytes):
        return source
    if isinstance(source, Image.Image | np.ndarray):
        return source.copy() if copy else source
    if isinstance(source, Encoded):
        return bytes(source)
    is_open_binary = hasattr(source, "read") and not isinstance(source, io.TextIOBase)
    if is_open_binary and not getattr(source, "closed", False):
        try:
            content = source.read()
        except OSError as error:
            raise InputError(f"the image's file cannot be read: {error}") from None
        if isinstance(content, bytes):
            return content
    raise InputError(
        "an image is a path, encoded bytes, an open binary file, a Pillow image or an RGB array, "
        f"not this {type(source).__name__}"
    )


def _decode_array(array: np.ndarray) -> DecodedImage:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not shaped or not array.size:
        raise InputError(
            f"expected a height x width x 3 RGB array of uint8, got {array.shape} of {array.dtype}"
        )
    return (
        DecodedImage(np.ascontiguousarray(array))
        if array.shape[2:] == (3,)
        else _decode_pillow_image(Image.fromarray(array))
    )


def _decode_pillow_image(image: Image.Image) -> DecodedImage:
    profile = image.info.get("icc_profile")
    keeps_profile = image.mode in ("RGB", "RGBA", "P")
    # A JPEG's further images are previews, depth maps and gain maps.
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    image = _load_pixels(image)
    dpi = _read_dpi(image)
    image = apply_exif_orientation(image)
    if is_high_bit_depth(image):
        image = Image.fromarray(to_uint8(image))
    if image.mode == "CMYK" and profile:
        with suppress(ImageCms.PyCMSError):  # viewers pass over a broken profile too
            image = (
                ImageCms.profileToProfile(
                    image, io.BytesIO(profile), _create_srgb_profile(), outputMode="RGB"
                )
                or image
            )
    rgba = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            rgba = np.asarray(image)
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return DecodedImage(pixels, profile if keeps_profile else None, rgba, dpi, frame_count)


def _create_srgb_profile() -> Any:
    return ImageCms.createProfile("sRGB")


def resize_image(image: np.ndarray, size: tuple[int, int], resample: str = "bilinear") -> np.ndarray:
    """To (width, height) with one of Pillow's antialiasing filters, as the papers' code does."""
    # The gap pre-shrinks by whole factors, and only images that are over six times too large.
    resized = Image.fromarray(image).resize(size, Image.Resampling[resample.upper()], reducing_gap=3.0)
    return np.asarray(resized)
