"""MMSeg's own losses and pixel sampler on one output channel.

They are written for a channel a class and whole-number labels. Given one channel, some crash, one is
always zero, and one learns the inverted map.
"""

from collections.abc import Callable
from types import SimpleNamespace

import torch
from mmseg.models import losses as mmseg
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses.focal_loss import py_sigmoid_focal_loss
from mmseg.structures import OHEMPixelSampler
from torch import Tensor, nn

from mmsod.errors import InputError

_CERTAINLY_BACKGROUND = -1e4


def list_losses(head: BaseDecodeHead) -> list[nn.Module]:
    return list(head.loss_decode) if isinstance(head.loss_decode, nn.ModuleList) else [head.loss_decode]


def adapt_mmseg_components(head: BaseDecodeHead) -> None:
    """In place: wrap the head's upstream losses and sampler, or reject them."""
    for loss in list_losses(head):
        name = type(loss).__name__
        if not getattr(loss, "use_sigmoid", True):
            raise InputError(
                f"{name}: a softmax over {type(head).__name__}'s one channel learns nothing. "
                "Set its use_sigmoid=True"
            )
        if name in ("SiLogLoss", "KLDivLoss"):
            raise InputError(f"{name} compares depths or distributions, not masks. Use SoftBCELoss")
    adapted = [OneChannelLoss(loss) if type(loss) in _CALLS else loss for loss in list_losses(head)]
    head.loss_decode = nn.ModuleList(adapted) if isinstance(head.loss_decode, nn.ModuleList) else adapted[0]
    if isinstance(head.sampler, OHEMPixelSampler):
        head.sampler = OneChannelSampler(head.sampler, head.ignore_index)


class OneChannelLoss(nn.Module):
    """An upstream loss, called with the logits and labels in the form that it is right for."""

    def __init__(self, upstream: nn.Module) -> None:
        super().__init__()
        self.upstream, self.loss_name = upstream, upstream.loss_name

    def forward(
        self, logits: Tensor, target: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):
            return _CALLS[type(self.upstream)](self.upstream, logits.float(), target, weight, ignore_index)


class OneChannelSampler:
    """Mines hard pixels by their cross-entropy, whatever the head's losses are."""

    def __init__(self, upstream: OHEMPixelSampler, ignore_index: int) -> None:
        upstream.context = SimpleNamespace(ignore_index=ignore_index, loss_decode=mmseg.CrossEntropyLoss())
        self.upstream, self.ignore_index = upstream, ignore_index

    def sample(self, logits: Tensor, target: Tensor) -> Tensor:
        return self.upstream.sample(_to_two_classes(logits.float()), _to_labels(target, self.ignore_index))


def _to_two_classes(logits: Tensor) -> Tensor:
    """Logits whose softmax is the one channel's sigmoid."""
    return torch.cat([torch.zeros_like(logits), logits], dim=1).contiguous()


def _to_labels(target: Tensor, ignore_index: int) -> Tensor:
    return torch.where(target == ignore_index, ignore_index, (target > 0.5).long()).contiguous()


def _call_cross_entropy(
    loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int
) -> Tensor:
    return loss(logits, target, weight=weight, ignore_index=ignored)


def _call_dice(loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int) -> Tensor:
    padding = (target == ignored)[:, None]
    logits = logits.masked_fill(padding, _CERTAINLY_BACKGROUND)
    # Given a target of the logits' own shape, it skips the one-hot coding that inverts it.
    return loss(logits if loss.activate else logits.sigmoid(), target[:, None].masked_fill(padding, 0))


def _call_focal(
    loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor | None, ignored: int
) -> Tensor:
    # The class's own forward needs a compiled op on a GPU, and pairs every pixel with every other on a CPU.
    valid = (target != ignored).reshape(-1, 1)
    return loss.loss_weight * py_sigmoid_focal_loss(
        logits.reshape(-1, 1),
        target.reshape(-1, 1) * valid,
        weight=None if weight is None else weight.reshape(-1, 1),
        gamma=loss.gamma,
        alpha=loss.alpha,
        class_weight=loss.class_weight,
        valid_mask=valid,
        reduction=loss.reduction,
    )


def _call_with_two_classes(
    loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int
) -> Tensor:
    logits = logits.masked_fill((target == ignored)[:, None], _CERTAINLY_BACKGROUND)
    return loss(_to_two_classes(logits), _to_labels(target, ignored))


def _call_ohem(loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int) -> Tensor:
    mean_of_hard_pixels = _call_with_two_classes(loss, logits, target, weight, ignored)
    # With no hard pixel that mean is NaN. The second term keeps the gradient, and any real NaN.
    return mean_of_hard_pixels.nan_to_num() + 0 * logits.mean()


def _call_lovasz(loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int) -> Tensor:
    is_hinge = loss.cls_criterion is mmseg.lovasz_loss.lovasz_hinge
    scores = logits.contiguous() if is_hinge else _to_two_classes(logits)
    return loss(scores, _to_labels(target, ignored), ignore_index=ignored)


def _call_boundary(loss: nn.Module, logits: Tensor, target: Tensor, weight: Tensor, ignored: int) -> Tensor:
    return loss(logits, _to_labels(target, ignored))


_CALLS: dict[type, Callable[..., Tensor]] = {
    mmseg.BoundaryLoss: _call_boundary,
    mmseg.CrossEntropyLoss: _call_cross_entropy,
    mmseg.DiceLoss: _call_dice,
    mmseg.FocalLoss: _call_focal,
    mmseg.HuasdorffDisstanceLoss: _call_with_two_classes,
    mmseg.LovaszLoss: _call_lovasz,
    mmseg.OhemCrossEntropy: _call_ohem,
    mmseg.TverskyLoss: _call_with_two_classes,
}
