"""Binary cross-entropy: plain, balanced, and weighted towards contours.

The last are equations 9 to 12 of ITSD:
https://openaccess.thecvf.com/content_CVPR_2020/papers/Zhou_Interactive_Two-Stream_Decoder_for_Accurate_and_Fast_Saliency_Detection_CVPR_2020_paper.pdf
"""

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor

from mmsod.models.losses.base import BinaryLoss


@MODELS.register_module()
class SoftBCELoss(BinaryLoss):
    """The mean over pixels that are not padding. Targets may be fractions.

    Args:
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_bce"

    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        total = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
        return total / valid.sum().clamp(min=1)


@MODELS.register_module()
class BalancedBCELoss(BinaryLoss):
    """Half the mean over the batch's foreground, and half that over its background, as BER weighs them.

    Args:
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_balanced_bce"

    def compute(self, logits: Tensor, target: Tensor, weight: Tensor, valid: Tensor) -> Tensor:
        background = valid - target
        misses = (F.softplus(-logits) * target * weight).sum() / target.sum().clamp(min=1)
        false_alarms = (F.softplus(logits) * background * weight).sum() / background.sum().clamp(min=1)
        return (misses + false_alarms) / 2


@MODELS.register_module()
class ContourLoss(SoftBCELoss):
    """Weighs the true contour more (Chen et al. 2019, https://arxiv.org/abs/1908.01975; equation 11).

    With no `ContourTarget` in the pipeline, it finds the contour itself.

    Args:
        factor: A contour pixel counts `factor` + 1 times.
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_contour_bce"
    needs_contour = True

    def __init__(self, factor: float = 4.0, loss_weight: float = 1.0) -> None:
        super().__init__(loss_weight)
        self.factor = factor

    def compute_pixel_weights(self, contour: Tensor, contour_logits: Tensor | None) -> Tensor:
        return 1 + self.factor * contour


@MODELS.register_module()
class ACTLoss(ContourLoss):
    """Also weighs the predicted contour (equation 12). The weight is a constant: it takes no gradient.

    On a head that predicts no contour, this is `ContourLoss`.

    Args:
        factor: A pixel that is surely contour counts `factor` + 1 times.
        loss_weight: The factor on this loss in the total.
    """

    loss_name = "loss_act"

    def compute_pixel_weights(self, contour: Tensor, contour_logits: Tensor | None) -> Tensor:
        if contour_logits is not None:
            contour = torch.maximum(contour_logits.detach().float().sigmoid(), contour)
        return super().compute_pixel_weights(contour, None)
