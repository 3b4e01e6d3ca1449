import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsod.data.synthetic import draw_pair
from mmsod.errors import InputError
from mmsod.scoring import Scorer


def compute_scores(cases, task="saliency"):
    scorer = Scorer(task)
    for probability_map, mask in cases:
        scorer.add(np.array(probability_map, np.uint8), np.array(mask, bool))
    return scorer.scores()


def create_random_case(random):
    mask = draw_pair(random, 48)[1]
    prediction = np.roll(mask, random.integers(-6, 7, 2), (0, 1)) * random.uniform(0.2, 1)
    prediction = cv2.GaussianBlur(prediction, (0, 0), random.uniform(0.3, 3)) + random.normal(
        0, random.uniform(1, 40), mask.shape
    )
    type_name = random.integers(8)
    mask = mask if type_name > 1 else np.full_like(mask, 255 * type_name)
    return np.clip(prediction + random.uniform(0, 50), 0, 255).astype(np.uint8), mask


@pytest.mark.filterwarnings("ignore:This class will be removed")
@given(st.integers(0, 2**32 - 1))
def test_saliency_scores_agree_with_pysodmetrics(seed):
    oracle = pytest.importorskip("py_sod_metrics")
    random = np.random.default_rng(seed)
    cases = [create_random_case(random) for _ in range(3)]
    theirs = {}
    for metric in (
        oracle.Fmeasure(),
        oracle.MAE(),
        oracle.Smeasure(),
        oracle.Emeasure(),
        oracle.WeightedFmeasure(),
    ):
        for case in cases:
            metric.step(*case)
        theirs.update(metric.get_results())
    precision, recall = theirs["pr"]["p"], theirs["pr"]["r"]
    expected = dict(
        maxF=(1.3 * precision * recall / np.maximum(0.3 * precision + recall, 1e-20)).max(),
        maxF_per_image=theirs["fm"]["curve"].max(),
        meanF=theirs["fm"]["curve"].mean(),
        adaptiveF=theirs["fm"]["adp"],
        MAE=theirs["mae"],
        S=theirs["sm"],
        maxE=theirs["em"]["curve"].max(),
        meanE=theirs["em"]["curve"].mean(),
        adaptiveE=theirs["em"]["adp"],
        weightedF=theirs["wfm"],
    )
    assert compute_scores((probability_map, mask > 128) for probability_map, mask in cases) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("task", ["saliency", "shadow", "portrait"])
@given(
    st.integers(1, 6),
    st.integers(1, 6),
    st.sampled_from(["empty", "full", "first", "last"]),
    st.integers(-1, 255),
)
def test_scores_are_finite_for_degenerate_masks(task, height, width, type_name, level):
    mask = np.full((height, width), type_name == "full")
    if type_name in ("first", "last"):
        mask.flat[0 if type_name == "first" else -1] = True
    probability_map = mask * 255 if level < 0 else np.full(mask.shape, level)
    assert all(0 <= value <= 100 for value in compute_scores([(probability_map, mask)], task).values())


def test_two_max_f_by_hand():
    # At the best threshold, one image has precision 1 and recall 1/2, and the other 1/2 and 1.
    scores = compute_scores(
        [([[255, 0] + [0] * 8], [[1, 1] + [0] * 8]), ([[255, 255] + [0] * 8], [[1, 0] + [0] * 8])]
    )
    assert scores["maxF"] == pytest.approx(0.75)
    assert scores["maxF_per_image"] == pytest.approx((0.65 / 0.8 + 0.65 / 1.15) / 2)
    assert scores["MAE"] == pytest.approx(0.1)


UNEQUAL = [
    ([[200, 127], [128, 0]], [[1, 1], [0, 0]]),
    ([[255, 255, 255, 0, 0, 0, 0]], [[1, 1, 1, 0, 0, 0, 0]]),
]


def test_ber_pools_pixels_and_does_not_normalize():
    assert compute_scores(UNEQUAL, "shadow") == pytest.approx(
        dict(BER=100 * (1 - (4 / 5 + 5 / 6) / 2), shadow_error=100 / 5, non_shadow_error=100 / 6)
    )
    assert compute_scores([([[100, 0]], [[1, 0]])], "shadow")["BER"] == 50


def test_iou_is_averaged_over_images():
    assert compute_scores([*UNEQUAL, ([[0]], [[0]])], "portrait") == pytest.approx(
        dict(IoU=(1 / 3 + 1 + 1) / 3)
    )


def test_arrays_of_the_wrong_range_are_rejected():
    for probability_map, mask in (
        (np.full((2, 2), 255.0), np.eye(2, dtype=bool)),
        (np.eye(2, dtype=np.uint8),) * 2,
    ):
        with pytest.raises(InputError):
            Scorer().add(probability_map, mask if mask.dtype == bool else mask * 255)


def compute_boundary_scores(top, left, height, width):
    """Of a box against the 40x40 one at (20, 20). The band is 2 deep, and the tolerance 1."""
    mask, probability_map = np.zeros((2, 70, 70), np.uint8)
    mask[20:60, 20:60], probability_map[top : top + height, left : left + width] = 1, 255
    scorer = Scorer(metrics=["boundaryIoU", "boundaryF"])
    scorer.add(probability_map, mask)
    return tuple(scorer.scores().values())


def test_boundary_scores_by_hand():
    band = 40**2 - 36**2
    assert compute_boundary_scores(20, 20, 40, 40) == (1, 1) and compute_boundary_scores(0, 0, 0, 0) == (0, 0)
    # One column across: the long sides share 2 x 39 each, and the others one column of 36.
    shared = 2 * 2 * 39 + 2 * 36
    assert compute_boundary_scores(20, 21, 40, 40) == pytest.approx((shared / (2 * band - shared), 1))
    # The upper half: its outline is 120 long and the truth's 160. They share the top's 41 and 20 down
    # each side, and the tolerance reaches two pixels further along each.
    precision, recall = (41 + 40 + 2) / 120, (41 + 40 + 2) / 160
    shared, predicted_band = 2 * 40 + 2 * 2 * 18, 20 * 40 - 16 * 36
    expected = (shared / (band + predicted_band - shared), 2 * precision * recall / (precision + recall))
    assert compute_boundary_scores(20, 20, 20, 40) == pytest.approx(expected)
