"""The transforms for degraded images, product framing and incomplete masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsod.datasets.transforms import (
    IgnoreUnlabeledForeground,
    PlainBackground,
    RandomDegradation,
    SubjectCrop,
)
from mmsod.errors import ConfigError
from tests.helpers import create_disc, paint_mask, save_image

seeds = st.integers(0, 2**31 - 1)


def apply_transform(transform, seed, mask=None):
    np.random.seed(seed)
    mask = create_disc(radius=0.35) if mask is None else mask
    return transform(
        dict(img=paint_mask(create_disc(radius=0.35)), gt_seg_map=np.uint8(mask), seg_fields=["gt_seg_map"])
    )


@given(seeds)
def test_degradation_is_independent_of_the_label(seed):
    with_subject, empty = (
        apply_transform(RandomDegradation(1), seed, mask) for mask in (create_disc(), 0 * create_disc())
    )
    np.testing.assert_array_equal(with_subject["img"], empty["img"], strict=True)
    np.testing.assert_array_equal(with_subject["gt_seg_map"], create_disc())


def test_degradation_follows_its_probability():
    clean = paint_mask(create_disc(radius=0.35))
    changed = [(apply_transform(RandomDegradation(0.5), seed)["img"] != clean).any() for seed in range(200)]
    assert 0.33 < np.mean(changed) < 0.5  # an eligible sample escapes every operation 17% of the time


@given(seeds)
def test_subject_crop_keeps_the_image_and_mask_aligned(seed):
    sample = apply_transform(SubjectCrop(1, margin=(0, 0.1)), seed)
    np.testing.assert_array_equal(sample["img"][..., 0] == 220, sample["gt_seg_map"])
    assert (
        sample["gt_seg_map"].sum() == create_disc(radius=0.35).sum() and max(sample["img_shape"]) <= 1.2 * 85
    )


@given(seeds)
def test_plain_background_shows_the_subject_only_where_the_mask_is(seed):
    sample = apply_transform(PlainBackground(1, hole_prob=0.5, empty_prob=0.2), seed)
    is_subject = np.abs(sample["img"].astype(int) - (220, 40, 20)).max(axis=2) <= 1
    assert not (is_subject & (sample["gt_seg_map"] == 0)).any()
    assert is_subject.sum() >= 0.4 * sample["gt_seg_map"].sum()


def test_unlabeled_foreground_is_ignored_in_its_own_dataset(tmp_path):
    save_image(tmp_path / "a.png", np.uint8([[0, 200, 200]]))
    transform = IgnoreUnlabeledForeground(str(tmp_path), dataset="SRD")
    for dataset, expected in dict(SRD=[0, 255, 1], UCF=[0, 0, 1]).items():
        sample = dict(gt_seg_map=np.uint8([[0, 0, 1]]), dataset_name=dataset, pair_name="a", img_path="a.jpg")
        assert transform(sample)["gt_seg_map"].tolist() == [expected]


def test_degradation_takes_each_operations_probability():
    disabled = dict.fromkeys(
        ("defocus", "motion_blur", "low_resolution", "low_light", "noise", "compression"), 0
    )
    transform = RandomDegradation(prob=1, probabilities=dict(disabled, grayscale=1))
    assert transform(dict(img=np.uint8([[[255, 0, 0]]])))["img"].tolist() == [[[29, 29, 29]]]
    with pytest.raises(ConfigError, match="got 'blur'"):
        RandomDegradation(probabilities=dict(blur=1))
