import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from mmsod.data.synthetic import draw_pair
from mmsod.errors import InputError
from mmsod.io.images import read_header_size, read_image
from mmsod.io.maps import read_map
from mmsod.io.masks import compute_contour, read_mask
from tests.helpers import run_python, save_image, save_with_orientation

IMAGE, WHITE = draw_pair(np.random.default_rng(3))
MASK = WHITE // 255
SOFT = cv2.GaussianBlur(WHITE, (5, 5), 1)


def colorize(*colors, labels=MASK):
    return np.array(colors, np.uint8)[labels]


def palette(*colors, labels=MASK):
    image = Image.fromarray(labels)
    image.putpalette(np.ravel(colors).tolist())
    return image


def transparent(image, index):
    image.info["transparency"] = index
    return image


EXACT_FORMS = {
    "0-255.png": WHITE,
    "0-1.png": MASK,
    "0-128.png": MASK * 128,
    "near-ends.png": MASK * 252 + 2,
    "1-bit.png": MASK > 0,
    "16-bit.png": MASK.astype(np.uint16) * 65535,
    "16-bit-0-1.png": MASK.astype(np.uint16),
    "16-bit-0-255.png": WHITE.astype(np.uint16),
    "float.tif": MASK.astype(np.float32),
    "rgb.bmp": colorize((0, 0, 0), (255, 255, 255)),
    "rgb-0-1.png": colorize((0, 0, 0), (1, 1, 1)),
    "blue.png": colorize((0, 0, 0), (0, 0, 255)),
    "voc.png": palette((0, 0, 0), (128, 0, 0)),
    "white-first.gif": palette((255, 255, 255), (0, 0, 0), labels=1 - MASK),
    "clear-index.png": transparent(palette((0, 0, 0), (0, 200, 0)), 0),
    "opaque-alpha.png": colorize((0, 0, 0, 255), (255, 255, 255, 255)),
    "white-on-clear.png": colorize((255, 255, 255, 0), (255, 255, 255, 255)),
    "black-on-clear.png": colorize((0, 0, 0, 0), (0, 0, 0, 255)),
    "highlighter.png": colorize((0, 0, 0, 0), (255, 0, 0, 100)),
    "faded-layer.png": colorize((0, 0, 0, 100), (255, 255, 255, 100)),
    "grey-alpha.png": np.dstack([WHITE, WHITE]),
    "cut-out.png": np.dstack([IMAGE, WHITE]),
    "grey.jpg": WHITE,
    "UPPER.PNG": WHITE,
}


@pytest.mark.parametrize("name", EXACT_FORMS)
def test_one_mask_however_saved(name, tmp_path):
    assert np.array_equal(read_mask(save_image(tmp_path / name, EXACT_FORMS[name])), MASK)


@pytest.mark.parametrize("color", [(255, 0, 0), (128, 0, 0), (0, 255, 0), (128, 128, 128)])
def test_colored_jpeg_masks_differ_only_at_the_edge(color, tmp_path):
    differs = read_mask(save_image(tmp_path / "a.jpg", colorize((0, 0, 0), color), quality=90)) != MASK
    assert not differs[compute_contour(MASK) == 0].any()


@pytest.mark.parametrize("level", [1, 255, 65535])
def test_16_bit_color_masks(level, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([MASK.astype(np.uint16) * level] * 3))
    assert np.array_equal(read_mask(tmp_path / "a.png"), MASK)


@pytest.mark.parametrize("dtype", [np.uint8, float, bool])
def test_matlab_masks(dtype, tmp_path):
    savemat(tmp_path / "a.mat", {"mask": MASK.astype(dtype)})
    assert np.array_equal(read_mask(tmp_path / "a.mat"), MASK)


@pytest.mark.parametrize("pixels", [SOFT, np.dstack([SOFT] * 3), SOFT.astype(np.uint16) * 257])
def test_soft_edges_are_thresholded_above_128(pixels, tmp_path):
    assert np.array_equal(read_mask(save_image(tmp_path / "a.png", pixels)), SOFT > 128)


@pytest.mark.parametrize(("level", "expected"), [(0, 0), (1, 1), (255, 1)])
def test_empty_and_full_masks(level, expected, tmp_path):
    assert (read_mask(save_image(tmp_path / "a.png", np.full((9, 9), level, np.uint8))) == expected).all()


LABELS = MASK.copy()
LABELS[:12, :12] = 2


@pytest.mark.parametrize(
    "pixels",
    [
        LABELS,
        colorize(0, 255, 128, labels=LABELS),
        colorize(0, 1, 255, labels=LABELS),
        colorize((0, 0, 0), (255, 0, 0), (0, 255, 0), labels=LABELS),
        colorize((0, 0, 0, 0), (255, 0, 0, 255), (0, 255, 0, 255), labels=LABELS),
        palette((0, 0, 0), (128, 0, 0), (0, 128, 0), labels=LABELS),
        colorize((68, 1, 84), (253, 231, 37)),
        colorize((255, 255, 255, 0), (0, 0, 0, 255)),
        colorize((0, 0, 0, 255), (255, 0, 0, 100)),
        IMAGE,
    ],
)
def test_ambiguous_masks_are_named(pixels, tmp_path):
    with pytest.raises(InputError, match=r"odd\.png: .*white on black"):
        read_mask(save_image(tmp_path / "odd.png", pixels))


def test_graded_masks_are_thresholded_at_mid_gray(tmp_path):
    assert np.array_equal(
        read_mask(save_image(tmp_path / "a.png", colorize(0, 200, 100, labels=LABELS)), graded=True),
        LABELS == 1,
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotations(orientation, suffix, tmp_path):
    path = save_with_orientation(tmp_path / f"a{suffix}", IMAGE, orientation)
    assert np.abs(read_image(path).astype(int) - IMAGE).mean() < 8
    assert suffix == ".tif" or read_header_size(path) == MASK.shape
    assert (
        np.mean(read_mask(save_with_orientation(tmp_path / f"b{suffix}", WHITE, orientation)) == MASK) > 0.999
    )


def test_one_image_however_saved(tmp_path):
    gray = IMAGE[..., 0]
    for name, pixels in {
        "8.png": gray,
        "16.png": gray.astype(np.uint16) * 257,
        "f.tif": gray / np.float32(255),
    }.items():
        assert np.array_equal(read_image(save_image(tmp_path / name, pixels)), np.dstack([gray] * 3)), name
        assert np.array_equal(read_map(tmp_path / name), gray), name
    cv2.imwrite(str(tmp_path / "48.png"), IMAGE[..., ::-1].astype(np.uint16) * 257)
    save_image(tmp_path / "cmyk.tif", Image.fromarray(IMAGE).convert("CMYK"))
    save_image(tmp_path / "misnamed.jpg", np.dstack([IMAGE, np.full_like(gray, 255)]), format="PNG")
    for name in ("48.png", "cmyk.tif", "misnamed.jpg"):
        assert np.array_equal(read_image(tmp_path / name), IMAGE), name


def test_transparent_pixels_are_not_exposed(tmp_path):
    assert (read_image(save_image(tmp_path / "a.png", np.dstack([IMAGE, WHITE])))[MASK == 0] == 255).all()


@pytest.mark.parametrize("keep", [0, 20, 600])
def test_damaged_files_are_named(keep, tmp_path):
    path = save_image(tmp_path / "cut.jpg", IMAGE)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cut\.jpg: unreadable"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("length", [13_300, 60_000])
def test_pixel_limit_is_checked_before_decoding(length, tmp_path):
    data = bytearray(save_image(tmp_path / "a.png", WHITE).read_bytes())
    data[16:24] = struct.pack(">II", length, length)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="175 megapixels"):
        read_image(tmp_path / "a.png")


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_contour_is_dilation_minus_erosion(mask):
    expected = ndimage.maximum_filter(mask, 5, mode="nearest") ^ ndimage.minimum_filter(
        mask, 5, mode="nearest"
    )
    assert np.array_equal(compute_contour(mask.astype(np.uint8)), expected)


@given(
    st.integers(8, 90),
    st.integers(64, 255),
    st.booleans(),
    st.sampled_from(["png", "jpg", "bmp", "webp"]),
    st.booleans(),
)
def test_one_object_of_any_size_intensity_edge_and_format(
    tmp_path_factory, length, level, soft, suffix, graded
):
    square = np.zeros((240, 320), np.uint8)
    square[100 : 100 + length, 150 : 150 + length] = 1
    pixels = cv2.GaussianBlur(square * np.uint8(level), (5, 5), 1) if soft else square * np.uint8(level)
    path = save_image(tmp_path_factory.mktemp("mask") / f"a.{suffix}", pixels, quality=90, lossless=True)
    differs = read_mask(path, graded and not 115 < level < 180) != square
    assert not differs[compute_contour(square) == 0].any() and differs.sum() < 0.6 * square.sum()


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 20), st.sampled_from(["gray", "palette", "rgb"]))
def test_voc_void_band_is_never_foreground(tmp_path_factory, width, void_band, label, form):
    labels = np.zeros((120, 90), np.uint8)
    labels[20 - void_band : 100 + void_band, 20 - void_band : 20 + width + void_band] = 255
    labels[20:100, 20 : 20 + width] = label
    image = palette((0, 0, 0), *[(128, 0, 0)] * 254, (224, 224, 192), labels=labels)
    forms = dict(gray=labels, palette=image, rgb=image.convert("RGB"))
    path = save_image(tmp_path_factory.mktemp("mask") / "a.png", forms[form])
    assert np.array_equal(read_mask(path), labels == label)


def test_graded_mask_of_one_gray(tmp_path):
    assert np.array_equal(read_mask(save_image(tmp_path / "a.png", MASK * 128), graded=True), MASK)


def test_palette_prediction_is_a_mask_and_a_heat_map_is_rejected(tmp_path):
    assert np.array_equal(read_map(save_image(tmp_path / "a.png", palette((0, 0, 0), (128, 0, 0)))), WHITE)
    with pytest.raises(InputError, match="several colors"):
        read_map(save_image(tmp_path / "heat.png", cv2.applyColorMap(SOFT, cv2.COLORMAP_JET)))


def test_float_tiffs_with_highlights(tmp_path):
    values = IMAGE / np.float32(255)
    values[0, 0] = 1.05
    cv2.imwrite(str(tmp_path / "rgb.tif"), values[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert np.array_equal(read_image(tmp_path / "rgb.tif")[1:], IMAGE[1:])
    assert np.array_equal(
        read_image(save_image(tmp_path / "grey.tif", values[..., 0]))[1:, :, 0], IMAGE[1:, :, 0]
    )


def create_cmyk_profile(lab):
    """A CMYK profile that prints all but no ink and full ink as that color."""
    table = (
        b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + struct.pack(">9i", *np.eye(3, dtype=int).ravel() << 16)
    )
    table += bytes(range(256)) * 4 + bytes([255, 128, 128, *lab * 14, 0, 128, 128]) + bytes(range(256)) * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def test_cmyk_profile_is_followed(tmp_path):
    inks = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    path = save_image(tmp_path / "a.jpg", inks, icc_profile=create_cmyk_profile((137, 128, 128)))
    assert np.abs(read_image(path) - 128.0).max() <= 3


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_phone_formats(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    if suffix == "heic":
        pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(IMAGE)).save(path, quality=95)
    else:
        save_image(path, IMAGE, quality=95)
    assert np.abs(read_image(path).astype(int) - IMAGE).mean() < 6


def test_large_image_under_the_limit_gives_no_warning(tmp_path):
    path = save_image(tmp_path / "a.png", Image.new("1", (12_500, 8_000)))
    code = "import sys; sys.stderr = sys.stdout; from mmsod.io.images import *\n"
    code += "print(read_header_size(sys.argv[1]))"
    assert run_python(code, path) == "(8000, 12500)\n"
