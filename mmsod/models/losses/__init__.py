from mmsod.models.losses.base import BinaryLoss
from mmsod.models.losses.cross_entropy import ACTLoss, BalancedBCELoss, ContourLoss, SoftBCELoss
from mmsod.models.losses.overlap import BoundaryOverlapLoss, FScoreLoss, SoftIoULoss

__all__ = [
    "ACTLoss",
    "BalancedBCELoss",
    "BinaryLoss",
    "BoundaryOverlapLoss",
    "ContourLoss",
    "FScoreLoss",
    "SoftBCELoss",
    "SoftIoULoss",
]
