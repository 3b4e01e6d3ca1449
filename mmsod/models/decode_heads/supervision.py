"""Losses of one-channel logits, for mmsod's heads and MMSeg's alike."""

from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor

from mmsod.errors import InputError
from mmsod.models.losses import BinaryLoss
from mmsod.models.losses.mmseg_losses import adapt_mmseg_components, list_losses
from mmsod.models.ops import resize_to, size_of
from mmsod.models.targets import CONTOUR, MASK, Targets

# Logits, or losses, by name.
Maps = dict[str, Tensor]


def get_binary_defaults() -> dict[str, Any]:
    return dict(num_classes=2, out_channels=1, threshold=0.5, loss_decode=dict(type="SoftBCELoss"))


def make_binary(head: BaseDecodeHead) -> None:
    """Check that the head predicts one map, and adapt its upstream losses to that."""
    if head.out_channels != 1 or head.num_classes > 2:
        raise InputError(
            f"{type(head).__name__} has num_classes={head.num_classes} and out_channels={head.out_channels}, "
            "but mmsod predicts one foreground class: set num_classes=2 and out_channels=1"
        )
    adapt_mmseg_components(head)


def compute_full_size_losses(head: BaseDecodeHead, maps: Maps, targets: Targets) -> Maps:
    """Each map is upsampled to the mask and has weight 1."""
    mask = targets[MASK].float()
    losses: Maps = {}
    for logits in maps.values():
        upsampled = resize_to(logits.float(), size_of(mask), head.align_corners)
        add_losses(losses, head, upsampled, mask, contour=targets.get(CONTOUR))
    return losses


def add_losses(
    losses: Maps,
    head: BaseDecodeHead,
    logits: Tensor,
    mask: Tensor,
    scale: float = 1.0,
    **contours: Tensor | None,
) -> None:
    """Add each of the head's losses on one map to its sum in `losses`."""
    weight = head.sampler.sample(logits, mask) if head.sampler else None
    for loss in list_losses(head):
        extras = contours if isinstance(loss, BinaryLoss) else {}
        value = loss(logits, mask.squeeze(1), weight=weight, ignore_index=head.ignore_index, **extras)
        losses[loss.loss_name] = losses.get(loss.loss_name, 0) + scale * value
