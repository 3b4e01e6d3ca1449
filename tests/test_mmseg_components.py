"""Each of MMSeg's registered components trains on a shipped config, or is rejected by name."""

import copy
import itertools
import re

import mmengine.registry
import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmseg import registry
from mmseg.utils import register_all_modules

from mmsod.checkpoint import read_checkpoint
from mmsod.compat import has_compiled_ops
from mmsod.config import load_config
from mmsod.deploy.loading import build_model
from mmsod.engine.loaders import build_loader
from mmsod.errors import InputError
from mmsod.io.masks import compute_contour
from mmsod.models.segmentors.heads import compute_head_losses
from mmsod.models.targets import CONTOUR, MASK, StackedSamples
from tests.helpers import ROOT, get_cli_error, read_log, read_pixels, read_scalars, run_cli, save_image
from tests.model_helpers import NARROW_RESNET, build_segmentor, create_random_batch

FLIP, BN = dict(type="RandomFlip", prob=1.0), dict(type="BN")
VIT = dict(
    type="VisionTransformer", img_size=64, embed_dims=16, num_layers=4, num_heads=2, out_indices=(0, 1, 2, 3)
)
# The settings that a component needs, or that make it do its work.
SETTINGS = {
    "AdjustGamma": dict(gamma=1.5),
    "Albu": dict(transforms=[dict(type="HorizontalFlip", p=1)]),
    "CenterCrop": dict(crop_size=(140, 60), auto_pad=True),
    "Compose": dict(transforms=[FLIP]),
    "KeyMapper": dict(
        transforms=[FLIP], mapping={key: key for key in ("img", "gt_seg_map", "seg_fields")}, auto_remap=True
    ),
    "Pad": dict(size=(170, 170)),
    "RandomApply": dict(transforms=[FLIP], prob=1),
    "RandomChoice": dict(transforms=[[FLIP]]),
    "RandomChoiceResize": dict(scales=[(80, 80), (112, 64)]),
    "RandomCrop": dict(crop_size=(120, 80), cat_max_ratio=0.9),
    "RandomCutOut": dict(prob=1, n_holes=2, cutout_shape=(20, 20), seg_fill_in=255),
    "RandomFlip": dict(prob=1.0, direction="vertical"),
    "RandomGrayscale": dict(prob=1.0),
    "RandomResize": dict(scale=(96, 96), ratio_range=(0.7, 1.4), keep_ratio=True),
    "RandomRotFlip": dict(rotate_prob=1, flip_prob=1),
    "RandomRotate": dict(prob=1, degree=40),
    "Resize": dict(scale=(120, 80), keep_ratio=True),
    "ResizeShortestEdge": dict(scale=70, max_size=200),
    "SegRescale": dict(scale_factor=0.5),
    "TransformBroadcaster": dict(transforms=[], mapping=dict(img=["img"]), auto_remap=True),
    "ANNHead": dict(in_index=[1, 2], project_channels=4),
    "DPTHead": dict(
        in_index=[0, 1, 2, 3], input_transform="multiple_select", embed_dims=16, post_process_channels=[8] * 4
    ),
    "DepthwiseSeparableASPPHead": dict(c1_in_channels=8, c1_channels=4),
    "EMAHead": dict(ema_channels=8, num_bases=4, num_stages=1),
    "FPNHead": dict(in_index=[0, 1, 2], feature_strides=[4, 8, 16]),
    "ISAHead": dict(isa_channels=4),
    "LRASPPHead": dict(in_index=[0, 1, 2], input_transform="multiple_select", branch_channels=(4, 4)),
    "LightHamHead": dict(in_index=[1, 2], ham_channels=8, ham_kwargs=dict(MD_R=4)),
    "PSAHead": dict(mask_size=(3, 3)),
    "SETRMLAHead": dict(in_index=[0, 1], mla_channels=4, up_scale=1),
    "SegformerHead": dict(in_index=[0, 1, 2]),
    "UPerHead": dict(in_index=[0, 1, 2]),
    "CrossEntropyLoss": dict(use_sigmoid=True),
    "LovaszLoss": dict(reduction="none"),
    "OhemCrossEntropy": dict(min_kept=100),
    "RepeatDataset": dict(times=3),
    "ClassBalancedDataset": dict(oversample_thr=0.5),
}


def upstream(module_dict, package=""):
    names = [
        name
        for name, part in module_dict.items()
        if not part.__module__.startswith(("mmsod", "tests", "builtins"))
    ]
    return sorted(name for name in names if package in module_dict[name].__module__)


register_all_modules(init_default_scope=False)  # a registry fills only as its modules are imported
TRANSFORMS = [
    name
    for name in upstream({**mmengine.registry.TRANSFORMS.module_dict, **registry.TRANSFORMS.module_dict})
    if "biomedical" not in name.lower()  # for volumes
]
LOSSES = upstream(registry.MODELS.module_dict, ".losses.")
HEADS = [
    name for name in upstream(registry.MODELS.module_dict, ".decode_heads.") if not name.startswith("Kernel")
]
WRAPPERS = [*upstream(mmengine.registry.DATASETS.module_dict), "MultiImageMixDataset"]
SAMPLERS = upstream(mmengine.registry.DATA_SAMPLERS.module_dict)


def part(name, **more):
    return dict(type=name, **copy.deepcopy(SETTINGS.get(name, {})), **more)


def is_rejected(name):
    """As the manual's table says."""
    rows = [line.split("|") for line in (ROOT / "docs/extending.md").read_text().splitlines()]
    cells = [(column, row[column]) for row in rows if len(row) == 5 for column in (2, 3)]
    (column,) = {column for column, cell in cells if f"`{name}`" in cell}
    return column == 3


@pytest.fixture(scope="module")
def marker_pairs(shapes, tmp_path_factory):
    """Each image is its own mask, so that any transform that misaligns them shows."""
    root = tmp_path_factory.mktemp("telltale")
    for path in sorted((shapes / "masks").iterdir())[:4]:
        for directory in ("images", "masks"):
            save_image(root / directory / path.name, read_pixels(path))
    return dict(images=str(root / "images"), masks=str(root / "masks"))


def load_batches(dataset, count=2, sampler="ResumableSampler"):
    init_default_scope("mmseg")
    loader = dict(
        load_config("cpd_tiny_demo").train_dataloader,
        dataset=dataset,
        batch_size=2,
        sampler=dict(type=sampler),
    )
    return list(itertools.islice(build_loader(loader, True, 0, False), count))


def check_batch(batch, aligned=True):
    masks, contours = (batch["targets"][name][:, 0].numpy() for name in (MASK, CONTOUR))
    assert ((masks >= 0) & (masks <= 1) | (masks == 255)).all()
    for image, mask, contour in zip(batch["inputs"], masks, contours):
        valid = mask != 255
        assert np.array_equal(
            contour == 1, compute_contour((mask > 0.5).view(np.uint8), 5, valid.view(np.uint8)) == 1
        )
        if aligned and len(np.unique(mask[valid] > 0.5)) == 2:
            gray = image.float().mean(0).numpy()
            assert np.corrcoef(gray[valid], mask[valid])[0, 1] > 0.85
    model = build_segmentor("BinarySegmentor", head="ITSDHead").train()
    loss = sum(model.loss(*model.data_preprocessor(batch, True).values()).values())
    assert 0 < loss < 100


def test_sweep_covers_the_manuals_table():
    section = (ROOT / "docs/extending.md").read_text().partition("| Category | Works")[2].partition("\n\n")[0]
    named = set(re.findall(r"`(\w+)`", section)) - {"LoadMask", "OHEMPixelSampler"}
    assert named - {*TRANSFORMS, *LOSSES, *HEADS, *WRAPPERS, *SAMPLERS} == set()


@pytest.mark.parametrize("index", ["before ResizePair", "after ContourTarget"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_works_or_is_rejected(name, index, marker_pairs):
    steps = ["LoadPhoto", "LoadMask", "ResizePair", "ContourTarget", "PackPair"]
    pipeline = [dict(type=step) for step in steps]
    pipeline[2].update(scales=[(96, 96)], soft_mask=True)
    replaced = {"LoadImageFromFile": 0, "LoadAnnotations": 1, "PackSegInputs": 4}
    if name in replaced:
        pipeline[replaced[name]] = part(name)
        pipeline[2]["soft_mask"] = False
    else:
        pipeline.insert(2 if index.startswith("before") else 4, part(name))
    dataset = dict(type="PairDataset", sets=marker_pairs, pipeline=pipeline)
    if is_rejected(name):
        with pytest.raises(InputError, match=name):
            load_batches(dataset)
        return
    if name == "Albu":
        pytest.importorskip("albumentations")
    for batch in load_batches(dataset):
        check_batch(batch)


def compute_loss(head, logits, mask):
    return sum(compute_head_losses(head, {"final": logits}, StackedSamples({MASK: mask})).values())


@pytest.mark.parametrize(
    "head", [dict(type="FCNHead", channels=8), dict(type="CPDHead"), dict(type="NLDFHead")], ids=str
)
@pytest.mark.parametrize("name", [*LOSSES, "OHEMPixelSampler", "ACTLoss", "ContourLoss"])
def test_losses_fall_as_the_map_gets_better(name, head):
    setting = (
        dict(sampler=part(name, min_kept=200), loss_decode=dict(type="SoftBCELoss"))
        if "Sampler" in name
        else dict(loss_decode=part(name))
    )
    if name in LOSSES and is_rejected(name):
        with pytest.raises(InputError, match=name):
            build_segmentor("BinarySegmentor", head=dict(head, **setting))
        return
    head = build_segmentor("BinarySegmentor", head=dict(head, **setting)).decode_head
    ground_truth = torch.zeros(2, 1, 32, 32)
    ground_truth[..., 6:20, 9:] = 1
    soft = ground_truth.clone()
    soft[..., 6:20, 8] = 0.3
    for mask in (soft, ground_truth.byte(), ground_truth.long()):
        mask[..., 28:, :] = 255
        inverted, unsure, good = (
            compute_loss(head, gain * (2 * ground_truth - 1), mask) for gain in (-2.0, 0.1, 4.0)
        )
        assert inverted > unsure > good

    logits = torch.randn(2, 1, 32, 32, generator=torch.Generator().manual_seed(0)).requires_grad_()
    compute_loss(head, logits, soft).backward()
    towards_ground_truth = (logits.grad * (1 - 2 * ground_truth))[..., :28, :]
    assert towards_ground_truth.sum() > 0.9 * towards_ground_truth.abs().sum()
    assert not logits.grad[..., 28:, :].any()


@pytest.mark.parametrize("name", HEADS)
def test_each_head_works_or_is_rejected(name):
    head = part(name, channels=8, norm_cfg=BN, dropout_ratio=1e-6)
    if name in ("CCHead", "PSAHead") and has_compiled_ops():
        pytest.skip("their ops are there")
    if is_rejected(name):
        with pytest.raises(InputError, match=name):
            build_segmentor("BinarySegmentor", head=head)
        return
    side = 800 if name == "LRASPPHead" else 64  # it pools over 49 cells
    backbone = VIT if name in ("DPTHead", "SETRMLAHead") else NARROW_RESNET
    backbone = dict(backbone, output_cls_token=True) if name == "DPTHead" else backbone
    model = build_segmentor("BinarySegmentor", backbone, head).train()
    optimizer, batch, losses = torch.optim.Adam(model.parameters(), 3e-3), create_random_batch(side, side), []
    for _ in range(8):
        optimizer.zero_grad()
        losses.append(sum(model.loss(*batch).values()))
        losses[-1].backward()
        optimizer.step()
    assert min(losses[4:]) < losses[0]


def wrap_dataset(name, dataset):
    if name == "MultiImageMixDataset":
        loading, rest = dataset["pipeline"][:2], dataset["pipeline"][2:]
        mosaic = dict(type="RandomMosaic", prob=1, img_scale=(64, 64), pad_val=0)
        return part(name, dataset=dict(dataset, pipeline=loading), pipeline=[mosaic, *rest])
    return (
        part(name, datasets=[dataset, dict(dataset)])
        if name == "ConcatDataset"
        else part(name, dataset=dataset)
    )


@pytest.mark.parametrize("sampler", ["ResumableSampler", *SAMPLERS])
@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers_and_samplers_keep_one_scale_a_batch(name, sampler, marker_pairs):
    assert not is_rejected(name) and (sampler not in SAMPLERS or not is_rejected(sampler))
    pipeline = load_config("itsd_r50_duts", {"resize.scale": (72, 72)}).train_pipeline
    dataset = wrap_dataset(name, dict(type="PairDataset", sets=[marker_pairs] * 8, pipeline=pipeline))
    np.random.seed(0)
    batches = load_batches(dataset, 16, sampler)
    assert {batch["inputs"].shape[-1] for batch in batches} == {64, 72, 80}
    assert not any("padding" in batch for batch in batches)
    check_batch(batches[0])


def test_holdout_under_wrappers_with_several_evaluators(few_shapes, tmp_path):
    config = load_config("cpd_tiny_demo", {"train_cfg.max_iters": 1, "holdout": 0.4})
    pairs = dict(
        config.train_dataloader.dataset,
        sets=[dict(images=str(few_shapes / "images"), masks=str(few_shapes / "masks"))],
    )
    config.train_dataloader.dataset = wrap_dataset("RepeatDataset", wrap_dataset("ConcatDataset", pairs))
    config.test_evaluator = [dict(type="PortraitMetric"), dict(type="IoUMetric")]
    config.dump(tmp_path / "wrapped.py")
    run_cli("train", tmp_path / "wrapped.py", "--work-dir", tmp_path)
    assert {"IoU", "mIoU"} <= read_scalars(tmp_path)[-1].keys()
    assert "(train split): 3 pairs" in read_log(tmp_path) and "(2 images)" in read_log(tmp_path)


def test_custom_pairs_keep_the_configs_holdout_and_indices(train, tmp_path):
    train(
        "holdout = 0.4\ntrain_dataloader = dict(dataset=dict(indices=2))",
        "default_hooks.checkpoint.by_epoch=True",
    )
    assert "(val split): 2 pairs" in read_log(tmp_path / "run")
    assert (
        read_checkpoint(tmp_path / "run/iter_2.pth")["meta"]["mmsod_config"]["train_dataloader"]["dataset"][
            "indices"
        ]
        == 2
    )


def test_epoch_based_loop_ends_saves_and_resumes(train, tmp_path):
    lines = """
batch_size = 2
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=2, val_interval=1)
default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1))"""
    train(lines, steps=None)
    train(lines, "--resume", "--cfg-options", "train_cfg.max_epochs=3", steps=None)
    steps = [read_checkpoint(tmp_path / f"run/epoch_{epoch}.pth")["meta"]["iter"] for epoch in (1, 2, 3)]
    assert steps == [2, 4, 6]


def test_unequal_crops_are_padded_to_the_preprocessors_size(marker_pairs):
    steps = [dict(type="LoadPhoto"), dict(type="LoadMask"), part("RandomCrop"), dict(type="PackSegInputs")]
    steps[2]["crop_size"] = (170, 170)
    batch = load_batches(dict(type="PairDataset", sets=marker_pairs, pipeline=steps))[0]
    inputs, samples = build_model(dict(type="BatchPreprocessor", size=(170, 176)))(batch, True).values()
    padding = samples.targets[MASK] == 255
    assert inputs.shape == (2, 3, 170, 176) and torch.equal(padding, (inputs == 0).all(1, keepdim=True))
    assert not torch.equal(padding[0], padding[1])


def test_users_custom_target_reaches_the_loss_stacked(marker_pairs):
    def add_weights(results):
        results["gt_weights"] = results["gt_seg_map"] * np.float32(0.5)
        results["seg_fields"].append("gt_weights")
        return results

    steps = [
        dict(type="LoadPhoto"),
        dict(type="LoadMask"),
        add_weights,
        dict(type="ResizePair", scales=[(64, 64)]),
    ]
    batch = load_batches(
        dict(type="PairDataset", sets=marker_pairs, pipeline=[*steps, FLIP, dict(type="PackPair")])
    )[0]
    model, seen = build_segmentor("BinarySegmentor"), {}
    model.decode_head.loss_by_maps = lambda maps, targets: seen.update(targets) or {}
    model.loss(*model.data_preprocessor(batch, True).values())
    assert seen["gt_weights"].data_ptr() == batch["targets"]["gt_weights"].data_ptr()
    assert (2 * seen["gt_weights"] == seen[MASK]).float().mean() > 0.98


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("model = dict(decode_head=dict(num_classes=3))", "num_classes=3"),
        ("model = dict(data_preprocessor=dict(batch_augments=[dict(type='Mixup')]))", "batch_augments"),
        ("train_cfg = dict(max_iters=2", r"mine\.py, line 2"),
        ("train_cfg = dict(max_itres=2)", r"mine\.py: .*max_itres"),
        ("optim_wrapper = dict(optimizer=dict(type='AdamV'))", "AdamV"),
        ("model = dict(decode_head=dict(type='CDPHead'))", "CDPHead"),
        ("holdout = Non", "Non"),
    ],
)
def test_settings_that_cannot_work_are_named(lines, reason, train):
    assert re.search(reason, train(lines, command=get_cli_error))
