"""What every one-channel loss shares: MMSeg's call signature, padding and float32."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from mmsod.models.targets import compute_target_contour


class BinaryLoss(nn.Module, ABC):
    """
    Args:
        loss_weight: The factor on this loss in the total.
    """

    loss_name: str
    needs_contour = False

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(
        self,
        logits: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        ignore_index: int = 255,
        contour: Tensor | None = None,
        contour_logits: Tensor | None = None,
    ) -> Tensor:
        """All maps have the logits' size. `target` runs from 0 to 1, with `ignore_index` for padding."""
        with torch.autocast(logits.device.type, enabled=False):
            target = target.view_as(logits)
            valid = (target != ignore_index).float()
            pixel_weight = valid if weight is None else valid * weight.view_as(logits)
            if self.needs_contour:
                contour = compute_target_contour(target, ignore_index) if contour is None else contour
                on_contour = (contour == 1).view_as(logits).float()
                pixel_weight = pixel_weight * self.compute_pixel_weights(on_contour, contour_logits)
            return self.loss_weight * self.compute(logits.float(), target * valid, pixel_weight, valid)

    def compute_pixel_weights(self, contour: Tensor, contour_logits: Tensor | None) -> Tensor:
        """For a loss that `needs_contour`: the factor on each pixel's weight."""
        raise NotImplementedError

    @abstractmethod
    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        """The loss of batch x 1 x height x width maps. On padding, all but the logits are zero."""
