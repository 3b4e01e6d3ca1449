"""Building and running mmsod's heads and MMSeg's alike."""

from collections.abc import Sequence

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor

from mmsod.compat import has_compiled_ops
from mmsod.errors import InputError
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import (
    Maps,
    compute_full_size_losses,
    get_binary_defaults,
    make_binary,
)
from mmsod.models.ops import resize_to
from mmsod.models.targets import stack_targets

_UNSUPPORTED = {
    name: reason
    for reason, names in {
        "gives several outputs, with losses of its own": "DAHead DDRHead EncHead PIDHead",
        "refines another head's output": "IterativeDecodeHead OCRHead PointHead",
        "always gives a channel a class": "SegmenterMaskTransformerHead",
        "classifies masks, not pixels": "Mask2FormerHead MaskFormerHead SideAdapterCLIPHead",
        "learns edges, not masks": "STDCHead",
        "learns depth, not masks": "VPDDepthHead",
    }.items()
    for name in names.split()
}
_WITH_COMPILED_OPS = ("CCHead", "PSAHead")


def build_head(config: dict, level_channels: Sequence[int], auxiliary: bool = False) -> BaseDecodeHead:
    """With its input widths filled in and, for MMSeg's heads, one-channel defaults."""
    head_class = MODELS.get(config["type"]) if isinstance(config["type"], str) else config["type"]
    _check_supported(getattr(head_class, "__name__", ""), auxiliary)
    is_ours = isinstance(head_class, type) and issubclass(head_class, BinaryHead)
    index = config.get("in_index", list(range(len(level_channels))) if is_ours else -1)
    channels = level_channels[index] if isinstance(index, int) else [level_channels[i] for i in index]
    defaults = {} if is_ours else get_binary_defaults()
    head = MODELS.build({**defaults, "in_index": index, "in_channels": channels, **config})
    make_binary(head)
    return head


def _check_supported(name: str, auxiliary: bool) -> None:
    if name in _UNSUPPORTED and not (auxiliary and name == "STDCHead"):
        raise InputError(
            f"{name} {_UNSUPPORTED[name]}. Choose a head with one map, such as UPerHead or CPDHead"
        )
    if name in _WITH_COMPILED_OPS and not has_compiled_ops():
        raise InputError(f"{name} needs a compiled mmcv in place of mmcv-lite. Install one, or use NLHead")


def compute_head_maps(head: BaseDecodeHead, levels: Sequence[Tensor]) -> Maps:
    return head.forward_maps(levels) if isinstance(head, BinaryHead) else {"final": head(levels)}


def compute_head_logits(
    head: BaseDecodeHead, levels: Sequence[Tensor], size: Sequence[int], output: str = "final"
) -> Tensor:
    if isinstance(head, BinaryHead):
        logits = head.predict_logits(levels, output)
    elif output == "final":
        logits = head(levels)
    else:
        raise InputError(f"test_cfg.output is {output!r}, but {type(head).__name__} has only 'final'")
    return resize_to(logits.float(), size, head.align_corners)


def compute_head_losses(head: BaseDecodeHead, maps: Maps, samples: SampleList) -> Maps:
    with torch.autocast(maps["final"].device.type, enabled=False):
        if isinstance(head, BinaryHead):
            return head.loss_by_maps(maps, stack_targets(samples))
        if type(head).loss_by_feat is BaseDecodeHead.loss_by_feat:
            return compute_full_size_losses(head, maps, stack_targets(samples))
        losses = head.loss_by_feat(maps["final"].float(), samples)
    losses.pop("acc_seg", None)  # an argmax over one channel means nothing
    return losses


def list_unused_levels(heads: Sequence[BaseDecodeHead], count: int) -> list[int]:
    read: set[int] = set()
    for head in heads:
        indices = [head.in_index] if isinstance(head.in_index, int) else head.in_index
        read.update(index % count for index in indices)
    return [level for level in range(count) if level not in read]
