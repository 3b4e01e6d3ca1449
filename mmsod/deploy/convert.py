"""The authors' released checkpoints (wuzhe71/CPD, moothes/ITSD-pytorch) in mmsod's format."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from mmengine import Config
from torch import Tensor, nn

from mmsod.checkpoint import DATASET_META, create_checkpoint_meta, read_checkpoint
from mmsod.deploy.loading import build_model
from mmsod.errors import InputError
from mmsod.io.files import atomic_path
from mmsod.models.backbones import VGG16
from mmsod.models.segmentors import CPD

_AGGREGATION = {
    "steps.0.factors.0": "conv_upsample1",
    "steps.1.factors.0": "conv_upsample2",
    "steps.1.factors.1": "conv_upsample3",
    "steps.0.carry": "conv_upsample4",
    "steps.1.carry": "conv_upsample5",
    "steps.0.join": "conv_concat2",
    "steps.1.join": "conv_concat3",
    "refine": "conv4",
    "conv_seg": "conv5",
}
# The convolutions of torchvision's `features`, by index, as (block, number in the block).
_VGG_CONVS = dict(
    zip(
        (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28),
        (
            (block, number + 1)
            for block, depth in enumerate((2, 2, 3, 3, 3), start=1)
            for number in range(depth)
        ),
    )
)
_ITSD_NAMES = (
    (r"backbone\.", "encoder.encoder."),
    (r"adapters\.(\d)\.project\.0", r"encoder.adapters.\1.conv"),
    (r"stages\.(\d)\.saliency\.early_skip", r"decoder.slc_blocks.\1.conv4"),
    (r"stages\.(\d)\.saliency\.body", r"decoder.slc_blocks.\1.convs"),
    (r"stages\.(\d)\.saliency\.late_skip", r"decoder.slc_blocks.\1.conv2"),
    (r"stages\.(\d)\.saliency\.out", r"decoder.slc_blocks.\1.final"),
    (r"stages\.(\d)\.saliency_link\.0", r"decoder.slc_preds.\1.final_conv"),
    (r"stages\.(\d)\.sides\.saliency", r"decoder.slc_preds.\1.pr_conv"),
    (r"stages\.(\d)\.contour\.body", r"decoder.ctr_blocks.\1.conv1"),
    (r"stages\.(\d)\.contour\.fuse", r"decoder.ctr_blocks.\1.conv2"),
    (r"stages\.(\d)\.contour\.out", r"decoder.ctr_blocks.\1.final"),
    (r"stages\.(\d)\.contour_link\.0", r"decoder.ctr_preds.\1.final_conv"),
    (r"stages\.(\d)\.sides\.contour", r"decoder.ctr_preds.\1.pr_conv"),
    (
        r"final\.ascents\.(\d)\.steps\.(\d)",
        lambda key: f"decoder.final.slc_decode.{key[1]}.{3 * int(key[2])}",
    ),
    (r"final\.ascents\.(\d)\.out", lambda key: f"decoder.final.slc_decode.{key[1]}.{3 * (4 - int(key[1]))}"),
    (r"final\.merge", "decoder.final.conv"),
)


def convert_checkpoint(config: Config, source: Path, target: Path) -> None:
    model = build_model(config.model)
    try:
        model.load_state_dict(convert_weights(model, read_checkpoint(source)["state_dict"]))
    except (KeyError, RuntimeError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else "its tensors have other shapes"
        raise InputError(f"{source} is not the authors' checkpoint for this config: {reason}") from None
    meta = dict(create_checkpoint_meta(config), cfg=config.pretty_text, dataset_meta=DATASET_META)
    with atomic_path(target) as temp_path:
        torch.save(dict(meta=meta, state_dict=model.state_dict()), temp_path)


def is_converted_file(path: Path) -> bool:
    """Training adds its step to the metadata, and packing removes the config's text."""
    with suppress(InputError):
        meta = read_checkpoint(path)["meta"]
        return {"mmsod_config", "cfg"} <= meta.keys() and "iter" not in meta
    return False


def convert_weights(model: nn.Module, authors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights = model.state_dict()
    for key in weights:
        if not key.endswith("num_batches_tracked"):
            names = (
                _get_cpd_names(key, isinstance(model.backbone.trunk, VGG16))
                if isinstance(model, CPD)
                else [_get_itsd_name(key)]
            )
            weights[key] = torch.cat([authors[name] for name in names])
    return weights


def _get_itsd_name(key: str) -> str:
    key = key.removeprefix("decode_head.")
    for ours, theirs in _ITSD_NAMES:
        if re.match(ours, key):
            return re.sub(ours, theirs, key, count=1)  # type: ignore[call-overload]
    return key


def _get_cpd_names(key: str, vgg: bool) -> list[str]:
    """The authors' tensors that, joined, make ours."""
    owner, rest = key.split(".", 1)
    if owner == "attention":
        return ["HA.gaussian_kernel"]
    if owner == "backbone":
        copy, rest = rest.split(".", 1)
        branch = 1 if copy == "trunk" else 2
        if not vgg:
            return ["resnet." + re.sub(r"^(layer[34])", rf"\1_{branch}", rest)]
        _, index, tensor = rest.split(".")
        block, number = _VGG_CONVS[int(index)]
        ending = f"_{branch}" if block > 3 else ""
        return [f"vgg.conv{block}{ending}.conv{block}_{number}{ending}.{tensor}"]

    branch = 1 if owner == "attention_head" else 2
    parts = re.fullmatch(r"(.+?)\.((?:conv\.|bn\.)?\w+)", rest)
    assert parts
    layer, tensor = parts[1], parts[2].removeprefix("conv.") if vgg else parts[2]
    if not layer.startswith("contexts."):
        return [f"agg{branch}.{_AGGREGATION[layer]}.{tensor}"]
    _, level, component, *indices = layer.split(".")
    if component == "reduce":
        layers = [*(f"branch{number}.0" for number in range(4)), "conv_res"]
    else:
        layers = [
            "conv_cat" if component == "merge" else f"branch{int(indices[0]) + 1}.{int(indices[1]) + 1}"
        ]
    return [f"rfb{int(level) + (3 if vgg else 2)}_{branch}.{name}.{tensor}" for name in layers]
