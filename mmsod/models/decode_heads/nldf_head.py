"""The decoder of NLDF: non-local deep features (Luo et al., CVPR 2017).

https://openaccess.thecvf.com/content_cvpr_2017/papers/Luo_Non-Local_Deep_Features_CVPR_2017_paper.pdf
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import Maps, add_losses
from mmsod.models.ops import conv, conv_relu, resize_to, size_of
from mmsod.models.targets import CONTOUR, MASK, Targets, downsample_contour, downsample_mask


@MODELS.register_module()
class NLDFHead(BinaryHead):
    """Local and contrast features on a top-down path, plus one global score.

    Args:
        in_channels: The channels of each level, finest first.
        channels: The channels of each level's local feature.
        kwargs: Those of `BinaryHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 128, **kwargs: Any) -> None:
        kwargs.setdefault("loss_decode", [dict(type="SoftBCELoss"), dict(type="BoundaryOverlapLoss")])
        kwargs.setdefault("init_cfg", dict(type="Normal", layer=["Conv2d", "ConvTranspose2d"], std=0.01))
        count = len(in_channels)
        super().__init__(in_channels, count * channels, **kwargs)
        self.local_features = nn.ModuleList(conv_relu(level, channels) for level in in_channels)
        self.top_down = nn.ModuleList(
            nn.ConvTranspose2d(
                (step + 1) * channels, step * channels, 5, stride=2, padding=2, output_padding=1
            )
            for step in range(1, count)
        )
        self.mix = conv((count + 1) * channels, count * channels, 1)
        self.global_score = nn.Sequential(
            nn.AdaptiveAvgPool2d(11),  # the unpadded convolutions bring exactly this size down to 1x1
            nn.Conv2d(in_channels[-1], channels, 5),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 5),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 3),
            conv(channels, 1, 1),
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        pooled = [F.max_pool2d(level, 2, ceil_mode=True) for level in self._transform_inputs(inputs)]
        *finer, x = [_append_contrast(local(level)) for local, level in zip(self.local_features, pooled)]
        for upsample, level in zip(self.top_down, reversed(finer)):
            x = torch.cat([level, resize_to(F.relu(upsample(x)), size_of(level))], dim=1)
        return self.cls_seg(self.mix(x)) + self.global_score(pooled[-1])

    def loss_by_maps(self, maps: Maps, targets: Targets) -> Maps:
        """At the logits' own size, where an edge is one pixel wide."""
        logits = maps["final"].float()
        mask = downsample_mask(targets[MASK].float(), size_of(logits), self.ignore_index)
        contour = downsample_contour(targets[CONTOUR], size_of(logits)) if CONTOUR in targets else None
        losses: Maps = {}
        add_losses(losses, self, logits, mask, contour=contour)
        return losses


def _append_contrast(feature: Tensor) -> Tensor:
    surroundings = F.avg_pool2d(F.pad(feature, (1, 1, 1, 1), mode="replicate"), 3, stride=1)
    return torch.cat([feature, feature - surroundings], dim=1)
