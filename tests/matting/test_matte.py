import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod import Prediction
from mmsod.matting.closed_form import solve_alpha
from mmsod.matting.matte import compute_fast_matte, compute_matte
from mmsod.matting.temporal_filter import TemporalFilter
from tests.helpers import create_disc, paint_mask

RED, GREEN = np.array([200, 60, 40]), np.array([0, 177, 64])


def create_hair_scene(size):
    """A disc with a fringe of fine hairs on green, its true alpha, and a network's blurry map of it."""
    rows, columns = np.ogrid[: size[1], : size[0]]
    across, down = columns - size[0] / 2, rows - size[1] / 2
    radius = np.hypot(across, down) / size[1] + 0.01 * np.sin(90 * np.arctan2(down, across))
    alpha = np.clip((0.3 - radius) / 0.008 + 0.5, 0, 1)
    image = np.rint(alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN).astype(np.uint8)
    probability_map = cv2.GaussianBlur(np.float32(alpha), (0, 0), size[1] / 100) * 0.98 + 0.01
    return image, alpha, probability_map


@pytest.mark.parametrize("size", [(400, 300), (1600, 1200)])
def test_hair_survives_and_loses_the_old_background(size):
    image, ground_truth, probability_map = create_hair_scene(size)
    cutout = Prediction(image, probability_map).cutout
    alpha, edge = cutout[..., 3] / 255, (ground_truth > 0.05) & (ground_truth < 0.95)
    assert np.abs(alpha - ground_truth).mean() < np.abs(probability_map - ground_truth).mean() / 4

    def compute_green_fraction(pixels):
        fractions = (pixels[edge][:, :3] - RED) @ (GREEN - RED) / np.sum((GREEN - RED) ** 2)
        return np.average(np.abs(fractions), weights=alpha[edge])

    assert compute_green_fraction(cutout) < compute_green_fraction(image) / 4


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(1, 900), st.integers(1, 700), st.floats(0.2, 0.8), st.booleans())
def test_alpha_is_exact_away_from_the_edge(seed, width, height, threshold, quick):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (height, width, 3), np.uint8)
    probability_map = cv2.resize(random.random((3, 4), np.float32), (width, height))
    alpha = (
        compute_fast_matte(probability_map, threshold)
        if quick
        else compute_matte(image, probability_map, threshold)
    )
    mask, radius = (probability_map > threshold).view(np.uint8), max(0.03 * np.hypot(width, height), 4)
    assert not alpha[cv2.distanceTransform(1 - mask, cv2.DIST_L2, 5) > radius].any()
    assert (alpha[cv2.distanceTransform(mask, cv2.DIST_L2, 5) > radius] == 255).all()


@pytest.mark.parametrize("size", [(400, 300), (1200, 900)])
def test_colored_backdrop_that_the_network_half_takes_for_the_subject_is_left_out(size):
    image, ground_truth, probability_map = create_hair_scene(size)
    gap = create_disc(size, across=0.25) & (ground_truth == 0)
    alpha = Prediction(image, np.where(gap, np.float32(0.7), probability_map)).alpha
    assert not alpha[gap & (cv2.distanceTransform(np.uint8(ground_truth == 0), cv2.DIST_L2, 5) > 4)].any()
    assert alpha[ground_truth == 1].mean() > 254


@pytest.mark.parametrize("backdrop", [0, 255])
def test_boundary_that_is_shaded_or_lit_towards_the_backdrop_stays_opaque(backdrop):
    shape = create_disc((400, 300))
    depth = cv2.distanceTransform(shape.view(np.uint8), cv2.DIST_L2, 5)
    foreground_fraction = shape * np.minimum(0.5 + depth / 24, 1)
    image = np.uint8(backdrop + foreground_fraction[..., None] * (RED - backdrop))
    probability_map = cv2.GaussianBlur(np.float32(shape), (0, 0), 1)
    assert (Prediction(image, probability_map).alpha[depth > 3] == 255).all()


def test_faint_component_is_dropped_and_a_solid_one_is_kept():
    shape = create_disc((400, 300))
    probability_map = np.float32(shape)
    probability_map[20:30, 20:30], probability_map[20:30, 370:380] = 0.55, 0.99
    alpha = Prediction(paint_mask(shape | (probability_map > 0.9)), probability_map).alpha
    assert not alpha[:50, :50].any() and (alpha[21:29, 371:379] == 255).all()


def test_no_line_is_drawn_where_alpha_rotations_opaque():
    across = np.tile(np.arange(400), (100, 1))
    ground_truth = ((across - 100) / 60).clip(0, 1)[..., None]
    too_high = np.uint8(((across - 100) * 6).clip(0, 255))
    image = np.uint8(ground_truth * RED + (1 - ground_truth) * GREEN)
    red = Prediction(image, too_high / np.float32(255), matte=too_high).cutout[50, 110:, 0]
    assert np.abs(np.diff(red.astype(int))).max() <= 15


def test_solution_is_levins():
    random = np.random.default_rng(0)
    image, start = random.integers(0, 256, (7, 8, 3), np.uint8), np.float32(np.tri(7, 8))
    unknown, prior_weight = random.random((7, 8)) < 0.6, np.full((7, 8), 0.01, np.float32)
    laplacian = np.zeros((56, 56))
    for window in np.lib.stride_tricks.sliding_window_view(np.arange(56).reshape(7, 8), (3, 3)).reshape(
        -1, 9
    ):
        colors = image.reshape(-1, 3)[window] / 255
        colors -= colors.mean(0)
        inverse = np.linalg.inv(colors.T @ colors / 9 + 1e-3 / 9 * np.eye(3))
        laplacian[np.ix_(window, window)] += np.eye(9) - (1 + colors @ inverse @ colors.T) / 9
    free = unknown.ravel()
    system = laplacian[free][:, free] + 0.01 * np.eye(free.sum())
    expected = np.linalg.solve(system, 0.01 * start[unknown] - laplacian[free][:, ~free] @ start[~unknown])
    np.testing.assert_allclose(
        solve_alpha(image, start, unknown, prior_weight, 1e-3, 100)[unknown], expected.clip(0, 1), atol=2e-3
    )


def test_thin_part_does_not_fade_and_a_shadow_gets_no_matte():
    shape = create_disc((400, 300))
    shape[148:153] = True
    probability_map = cv2.GaussianBlur(np.float32(shape), (0, 0), 1)
    faint = paint_mask(shape, (126, 120, 120))
    assert (Prediction(faint, probability_map).alpha[150] == 255).all()
    shadow = Prediction(faint, probability_map * 0.9, has_subject=False)
    assert np.array_equal(shadow.alpha, shadow.map_bytes)


def test_images_own_transparency_holds():
    shape = create_disc()
    rgba = np.dstack([paint_mask(shape), np.full(shape.shape, 255, np.uint8)])
    rgba[55:65, 70:80, 3], rgba[55:65, 80:90, 3] = 0, 128
    cutout = Prediction(paint_mask(shape), np.float32(shape), source_rgba=rgba).cutout
    assert cutout[60, 75, 3] == 0 and cutout[60, 85].tolist() == [220, 40, 20, 128]


def test_still_mattes_are_filtered_and_moving_ones_do_not_trail():
    random, steady, shape = np.random.default_rng(0), TemporalFilter(), create_disc()
    noisy = [(shape * random.uniform(180, 255)).astype(np.uint8) for _ in range(40)]
    steadied = [steady(paint_mask(shape), alpha) for alpha in noisy]
    flicker, left = (np.abs(np.diff(np.float32(alphas), axis=0)).mean() for alphas in (noisy, steadied))
    assert left < flicker / 5
    for across in (0.52, 0.54, 0.2):
        moved = create_disc(across=across)
        assert np.array_equal(steady(paint_mask(moved), moved * np.uint8(255)) > 0, moved)
