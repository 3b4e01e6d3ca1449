"""The rendering options, on a prediction whose map is known."""

import numpy as np
import pytest
from PIL import Image

from mmsod import InputError, Prediction, Predictor
from tests.helpers import create_disc, paint_mask, read_pixels, run_cli, save_image

LARGE, SMALL = create_disc(across=0.25), create_disc(across=0.75, radius=0.15)


@pytest.fixture
def prediction():
    probability_map = np.float32(0.99 * LARGE + 0.7 * SMALL)
    return Prediction(paint_mask(LARGE | SMALL), probability_map)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, LARGE | SMALL),
        (dict(threshold=0.8), LARGE),
        (dict(largest_component=True), LARGE),
        (dict(bounding_box=(80, -5, 999, 120)), SMALL),
        (dict(bounding_box=(60, 0, 160, 120), largest_component=True), SMALL),
        (dict(bounding_box=(0, 0, 40, 120)), LARGE & (np.arange(160) < 40)),
    ],
)
def test_subject_selection(options, expected, prediction):
    np.testing.assert_array_equal(prediction.render("mask", **options) > 0, expected)
    alpha = prediction.render("alpha", **options)
    assert np.mean((alpha > 127) != expected) < 0.01
    left, _, right, _ = options.get("bounding_box", (0, 0, 160, 0))
    assert not alpha[:, :left].any() and not alpha[:, right:].any()
    np.testing.assert_array_equal(prediction.mask, LARGE | SMALL)


@pytest.mark.parametrize("output", ["mask", "alpha"])
def test_canvas_centers_and_scales_the_subject(output, prediction):
    canvas = prediction.render(output, canvas_size=(300, 200), margin=0.125, largest_component=True)
    rows, columns = np.nonzero(canvas > 127)
    assert canvas.shape == (200, 300)
    np.testing.assert_allclose(
        [rows.min(), rows.max(), columns.min(), columns.max()], [20, 179, 70, 229], atol=3
    )


@pytest.mark.parametrize(
    ("background", "corner"), [("white", [255] * 3), ("blur", [120] * 3), (None, [0] * 4)]
)
def test_canvas_is_filled_with_the_background(background, corner, prediction):
    canvas = prediction.render("cutout", background, canvas_size=(90, 300), largest_component=True)
    assert canvas[0, 0].tolist() == corner and canvas[150, 45, :3].tolist() == [220, 40, 20]


@pytest.mark.parametrize("radius", [2, 12])
def test_blur_radius_is_the_gaussians_deviation(radius):
    image = paint_mask(np.broadcast_to(np.arange(400) >= 200, (100, 400)), (200, 200, 200), (0, 0, 0))
    row = Prediction(image, np.zeros((100, 400), np.float32)).render(background="blur", blur_radius=radius)[
        50, :, 0
    ]
    # A Gaussian's integral rises from 16% to 84% over two deviations.
    assert np.sum((row > 32) & (row < 168)) == pytest.approx(2 * radius, abs=1.5)


def test_feather_fades_inward(prediction):
    sharp, feathered = (prediction.render("alpha", feather_radius=radius) for radius in (0, 10))
    assert (feathered <= sharp).all()
    edge = 10  # the large disc's leftmost column
    assert (
        feathered[60, edge] < 40 and 100 < feathered[60, edge + 4] < 200 and feathered[60, edge + 12] == 255
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (dict(canvas_size=(20_000, 20_000)), "limit of 175 megapixels"),
        (dict(canvas_size=(0, 5)), "positive width and height"),
        (dict(bounding_box=(9, 0, 3, 5)), "left < right"),
        (dict(bounding_box=(500, 0, 600, 5)), "outside the image, which is 160x120"),
        (dict(blur_radius=3), "needs the background 'blur'"),
        (dict(feather_radius=3), "needs the output alpha or cutout"),
        (dict(feather_radius=float("nan")), "must be in the range"),
        (dict(radius=3), "unknown option 'radius'"),
    ],
)
def test_invalid_option_is_named(options, expected, prediction):
    with pytest.raises(InputError, match=expected):
        prediction.encode(**options)


def test_command_takes_every_option(export, tmp_path):
    path = save_image(tmp_path / "a.png", paint_mask(LARGE | SMALL))
    flags = "--threshold 0.6 --bounding-box 0,0,150,110 --largest-component --canvas-size 64x48 --margin 0.1"
    flags += " --background blur --blur-radius 3 --feather-radius 2"
    run_cli("predict", path, "--model", export, "-o", tmp_path / "out.png", *flags.split())
    options = dict(threshold=0.6, bounding_box=(0, 0, 150, 110), largest_component=True, canvas_size=(64, 48))
    options |= dict(margin=0.1, background="blur", blur_radius=3, feather_radius=2)
    np.testing.assert_array_equal(
        read_pixels(tmp_path / "out.png"), Predictor(export)(path).render(**options)
    )


def test_video_frames_are_restricted_to_the_box(export, tmp_path):
    frames = [Image.fromarray(paint_mask(LARGE | SMALL, ground=(120, 120, gray))) for gray in (120, 121)]
    frames[0].save(tmp_path / "a.png", save_all=True, append_images=frames[1:], duration=100)
    options = ["--output", "cutout", "--bounding-box", "0,0,80,120", "-o", tmp_path / "out"]
    run_cli("predict", tmp_path / "a.png", "--model", export, *options)
    assert read_pixels(tmp_path / "out/a.frames/000001.png")[60, [40, 120], 3].tolist() == [255, 0]
