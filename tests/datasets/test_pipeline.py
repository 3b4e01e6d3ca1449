import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import init_default_scope

from mmsod.config import load_config
from mmsod.data.synthetic import draw_pair
from mmsod.datasets import PairDataset, ResumableSampler, stack_samples
from mmsod.datasets.sampler import SeededDataset
from mmsod.datasets.transforms import BackgroundCrop, ContourTarget, FlipPair, RandomZoom, ResizePair
from mmsod.io.images import resize_image
from mmsod.io.masks import compute_contour
from mmsod.models.preprocessor import BatchPreprocessor


def sample_indices(size, count, step=0, batch=1, rank=0, world_size=1):
    sampler = ResumableSampler(range(size), seed=0)
    sampler.rank, sampler.world_size = rank, world_size
    sampler.seek(step, batch, seed=7)
    return list(itertools.islice(sampler, count))


def describe_indices(sample_indices):
    return [(int(draw), draw.seed, draw.batch_seed) for draw in sample_indices]


@given(st.integers(1, 20), st.integers(0, 30), st.integers(1, 4))
def test_seeking_equals_skipping(size, step, batch):
    whole = sample_indices(size, step * batch + size, batch=batch)
    assert describe_indices(sample_indices(size, size, step, batch)) == describe_indices(
        whole[step * batch :]
    )
    assert sorted(whole[:size]) == list(range(size))


@given(st.integers(1, 20), st.integers(1, 4))
def test_ranks_partition_the_global_batch(size, batch):
    joined = describe_indices(sample_indices(size, 6 * batch, batch=2 * batch))
    for rank in (0, 1):
        assert (
            describe_indices(sample_indices(size, 3 * batch, batch=batch, rank=rank, world_size=2))
            == joined[rank::2]
        )


def test_progressive_resizing_follows_the_step_after_resuming(few_shapes):
    init_default_scope("mmseg")
    resize = dict(type="ResizePair", scales=[(8, 8), (16, 16), (24, 24)], milestones=[2, 4])
    pipeline = [dict(type="LoadPhoto"), dict(type="LoadMask"), resize]
    spec = dict(images=few_shapes / "images", masks=few_shapes / "masks")
    dataset = SeededDataset(PairDataset(spec, pipeline=pipeline))
    indices = sample_indices(5, 8, step=1, batch=2)
    batches = [dataset.__getitems__(indices[start : start + 2]) for start in range(0, 8, 2)]
    assert [len(sample["img"]) for batch in batches for sample in batch] == [8, 8, 16, 16, 16, 16, 24, 24]


def test_itsd_batches_have_one_of_three_sizes_and_recomputed_contours(few_shapes):
    init_default_scope("mmseg")
    directories = dict(images=few_shapes / "images", masks=few_shapes / "masks")
    dataset = SeededDataset(PairDataset(directories, pipeline=load_config("itsd_r50_duts").train_pipeline))
    order, sides = sample_indices(5, 60, batch=4), set()
    for start in range(0, 60, 4):
        batch = stack_samples(dataset.__getitems__(order[start : start + 4]))
        sides.add(tuple(batch["inputs"].shape[2:]))
        mask, contour = (batch["targets"][field][0, 0].numpy() for field in ("gt_sem_seg", "gt_edge_map"))
        assert mask.max() == 1 and np.array_equal(contour, compute_contour(mask))
    assert sides == {(256, 256), (288, 288), (320, 320)}

    preprocess = BatchPreprocessor([1.0, 2, 3], [4.0, 5, 6], bgr_to_rgb=True)
    samples = dataset.__getitems__(order[:4])
    upstream = preprocess({key: [sample[key] for sample in samples] for key in samples[0]}, training=True)
    assert torch.allclose(preprocess(stack_samples(samples), training=True)["inputs"], upstream["inputs"])


def test_contour_by_hand_and_padding_makes_none():
    row = [0, 0, 0, 0, 1, 1, 1, 1, 1, 255, 255]
    contour = ContourTarget()(dict(gt_seg_map=np.array([row] * 3, np.uint8)))["gt_edge_map"]
    assert contour.tolist() == [[0, 0, 1, 1, 1, 1, 0, 0, 0, 255, 255]] * 3


@pytest.mark.parametrize("size", [(40, 30), (200, 170)])
def test_training_resizes_as_prediction_does(size):
    image, mask = draw_pair(np.random.default_rng(0))
    result = ResizePair([size], soft_mask=True)(dict(img=image, gt_seg_map=mask // 255))
    assert np.abs(result["img"].astype(int) - resize_image(image, size)).max() <= 2
    assert result["gt_seg_map"].mean() == pytest.approx(mask.mean() / 255, abs=0.005)
    assert len(np.unique(result["gt_seg_map"])) > 2


@given(st.integers(0, 1000))
def test_geometry_keeps_image_and_mask_together(seed):
    np.random.seed(seed)
    mask = draw_pair(np.random.default_rng(seed))[1]
    sample = dict(img=np.dstack([mask] * 3), gt_seg_map=mask // 255, seg_fields=["gt_seg_map"])
    moved = FlipPair()(RandomZoom(1, (1, 1.5))(dict(sample)))
    assert np.array_equal(moved["img"][..., 0] // 255, moved["gt_seg_map"])
    background = BackgroundCrop(1, least_share=0.05)(dict(sample))
    assert background["img"].size and not background["img"].any() and not background["gt_seg_map"].any()
