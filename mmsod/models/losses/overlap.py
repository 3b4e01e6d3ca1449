"""Losses on the overlap of two maps, taken per image and then averaged."""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from mmsod.models.losses.base import BinaryLoss


def _sum_pixels(pixels: Tensor) -> Tensor:
    return pixels.sum((1, 2, 3))


@MODELS.register_module()
class FScoreLoss(BinaryLoss):
    """One minus the soft F-measure (Zhao et al. 2019, https://arxiv.org/abs/1805.07567).

    An empty mask gives no gradient.

    Args:
        beta_squared: The weight of recall against precision.
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_fscore"

    def __init__(self, beta_squared: float = 0.3, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.beta_squared = beta_squared

    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        predicted = logits.sigmoid() * weight
        denominator = self.beta_squared * _sum_pixels(target * weight) + _sum_pixels(predicted) + 1e-10
        return 1 - ((1 + self.beta_squared) * _sum_pixels(predicted * target) / denominator).mean()


@MODELS.register_module()
class SoftIoULoss(BinaryLoss):
    """One minus the soft intersection over union, each with one pixel added.

    Args:
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_iou"

    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        predicted = logits.sigmoid() * weight
        intersection = _sum_pixels(predicted * target)
        union = _sum_pixels(predicted) + _sum_pixels(target * weight) - intersection
        return 1 - ((intersection + 1) / (union + 1)).mean()


@MODELS.register_module()
class BoundaryOverlapLoss(BinaryLoss):
    """NLDF's overlap of Sobel edges (Luo et al. 2017). As theirs, it is -1 when neither map has an edge.

    Args:
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_boundary"

    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        clear_of_padding = -F.max_pool2d(-valid, 3, stride=1, padding=1) * weight
        predicted = torch.tanh(2 * _compute_sobel_magnitude(logits.sigmoid())) * clear_of_padding
        true = (2 * _compute_sobel_magnitude(target) > 1.5) * clear_of_padding
        intersection = _sum_pixels(predicted * true)
        total = _sum_pixels(predicted**2) + _sum_pixels(true**2)
        return 1 - (2 * (intersection + 1) / (total + 1)).mean()


def _compute_sobel_magnitude(maps: Tensor) -> Tensor:
    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    # Slices rather than a kernel, which would be copied to the device at each step.
    rightwards = padded[..., 2:] - padded[..., :-2]
    downwards = padded[..., 2:, :] - padded[..., :-2, :]
    across = rightwards[..., :-2, :] + 2 * rightwards[..., 1:-1, :] + rightwards[..., 2:, :]
    down = downwards[..., :-2] + 2 * downwards[..., 1:-1] + downwards[..., 2:]
    # The constant keeps the square root's derivative finite on flat regions.
    return (across.square() + down.square() + 1e-12).sqrt()
