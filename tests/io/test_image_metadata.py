"""Incomplete JPEGs, DPI, color profiles, pages, and 16-bit maps."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from mmsod import InputError, Prediction, Predictor
from mmsod.io.images import decode_image, read_image
from mmsod.io.maps import read_map
from tests.helpers import create_disc, paint_mask, run_cli, save_image

IMAGE = paint_mask(create_disc()) + np.random.default_rng(0).integers(0, 30, (120, 160, 3), np.uint8)
# The primaries in the D50 connection space: red, green and blue as XYZ.
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
ADOBE_RGB = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]


def encode_jpeg(**options):
    stream = io.BytesIO()
    Image.fromarray(IMAGE).save(stream, "JPEG", quality=90, **options)
    return stream.getvalue()


def create_profile(primaries):
    """sRGB's tone curve, with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for name, primary in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries):
        (offset,) = struct.unpack_from(">I", profile, profile.index(name) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 2**16) for value in primary))
    return bytes(profile)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "trailer", [b"", bytes(8) + np.random.default_rng(0).bytes(5000)], ids=["none", "junk"]
)
def test_jpeg_without_end_marker_is_read(progressive, trailer):
    complete = encode_jpeg(progressive=progressive)
    np.testing.assert_array_equal(read_image(complete[:-2] + trailer), read_image(complete))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("is_preallocated", [False, True])
def test_jpeg_with_missing_pixels_is_rejected(progressive, is_preallocated):
    complete = encode_jpeg(progressive=progressive)
    for length in [*range(700, len(complete) - 200, 211), complete.rindex(b"\xff\xda")]:
        with pytest.raises(InputError, match="unreadable"):
            read_image(complete[:length].ljust(is_preallocated * len(complete), b"\0"))


def test_malformed_exif_is_ignored():
    malformed = encode_jpeg(dpi=(72, 72), exif=b"Exif\0\0http://ns.example/\0<x/>")
    np.testing.assert_array_equal(read_image(malformed), read_image(encode_jpeg()))


@pytest.mark.parametrize("format", ["png", "jpg"])
def test_output_keeps_the_dpi_of_the_upright_image(format, export):
    exif = Image.Exif()
    exif[0x0112] = 6
    output = Predictor(export)(encode_jpeg(dpi=(300, 150), exif=exif)).encode(
        format=format, background="white"
    )
    assert Image.open(io.BytesIO(output)).info["dpi"] == pytest.approx((150, 300), abs=0.1)


@pytest.mark.parametrize(("primaries", "red"), [(DISPLAY_P3, (234, 51, 35)), (ADOBE_RGB, (220, 0, 0))])
@pytest.mark.parametrize(
    "background", ["red", np.full((4, 4, 3), (255, 0, 0), np.uint8)], ids=["color", "image"]
)
def test_background_is_converted_to_the_images_profile(primaries, red, background):
    prediction = Prediction(IMAGE, np.float32(create_disc()), icc_profile=create_profile(primaries))
    np.testing.assert_allclose(prediction.composite(background)[0, 0], red, atol=2)


@pytest.mark.parametrize("name", ["pages.tiff", "frames.avif"])
def test_further_pages_are_reported(name, export, tmp_path, capsys):
    path = save_image(tmp_path / name, IMAGE, save_all=True, append_images=[Image.fromarray(IMAGE[::-1])] * 2)
    run_cli("predict", path, "--model", export, "-o", tmp_path / "out")
    assert decode_image(path).frame_count == 3
    assert "only the first of its 3 pages or frames" in capsys.readouterr().err


def test_dark_16_bit_map_equals_its_8_bit_copy(tmp_path):
    path = save_image(tmp_path / "map.png", np.where(create_disc(), 200, 130).astype(np.uint16))
    assert (read_map(path) == 1).all()


def test_non_finite_map_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="map.tiff: the map is not finite"):
        read_map(save_image(tmp_path / "map.tiff", np.full((4, 4), np.nan, np.float32)))
