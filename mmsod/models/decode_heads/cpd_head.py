"""The partial decoder of CPD (Wu, Su and Huang, CVPR 2019), as released.

https://arxiv.org/abs/1904.08739
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.ops import resize_to, size_of

_CONTEXT_KERNELS = (3, 5, 7)


class LinearConv(nn.Sequential):
    """A size-keeping convolution with either a bias or a norm, and no activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        norm_cfg: dict | None,
        kernel: tuple[int, int] = (3, 3),
        dilation: int = 1,
    ) -> None:
        padding = (kernel[0] // 2 * dilation, kernel[1] // 2 * dilation)
        layers = OrderedDict(
            conv=nn.Conv2d(in_channels, out_channels, kernel, 1, padding, dilation, bias=not norm_cfg)
        )
        if norm_cfg:
            layers["bn"] = build_norm_layer(norm_cfg, out_channels)[1]
        super().__init__(layers)


class ContextBlock(nn.Module):
    """Four branches of growing receptive field, and a shortcut."""

    def __init__(self, in_channels: int, channels: int, norm_cfg: dict | None) -> None:
        super().__init__()
        # The five 1x1 convolutions read one input, so they run as one.
        self.reduce = LinearConv(in_channels, 5 * channels, norm_cfg, (1, 1))
        self.branches = nn.ModuleList(
            nn.Sequential(
                LinearConv(channels, channels, norm_cfg, (1, kernel)),
                LinearConv(channels, channels, norm_cfg, (kernel, 1)),
                LinearConv(channels, channels, norm_cfg, dilation=kernel),
            )
            for kernel in _CONTEXT_KERNELS
        )
        self.merge = LinearConv(4 * channels, channels, norm_cfg)
        self.channels = channels

    def forward(self, feature: Tensor) -> Tensor:
        local, *reduced, shortcut = self.reduce(feature).split([self.channels] * 5, dim=1)
        wider = [branch(part) for branch, part in zip(self.branches, reduced)]
        return F.relu(self.merge(torch.cat([local, *wider], dim=1)) + shortcut)


class AggregationStep(nn.Module):
    """Multiplies one level by each of the `deeper` ones (equation 4), and joins it to their aggregate."""

    def __init__(self, channels: int, deeper: int, norm_cfg: dict | None) -> None:
        super().__init__()
        self.factors = nn.ModuleList(LinearConv(channels, channels, norm_cfg) for _ in range(deeper))
        self.carry = LinearConv(deeper * channels, deeper * channels, norm_cfg)
        self.join = LinearConv((deeper + 1) * channels, (deeper + 1) * channels, norm_cfg)

    def forward(self, level: Tensor, deeper_levels: Sequence[Tensor], aggregate: Tensor) -> Tensor:
        for factor, deeper in zip(self.factors, deeper_levels):
            level = level * factor(deeper)
        return self.join(torch.cat([level, self.carry(aggregate)], dim=1))


@MODELS.register_module()
class CPDHead(BinaryHead):
    """On three levels it is the partial decoder; on all five, the paper's full decoder.

    Args:
        in_channels: The channels of each level, finest first.
        channels: The channels of each level after its context block.
        kwargs: Those of `BinaryHead`. With a `norm_cfg`, each convolution has a norm instead of a bias.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 32, **kwargs: Any) -> None:
        total_channels = channels * len(in_channels)
        super().__init__(in_channels, total_channels, **kwargs)
        self.contexts = nn.ModuleList(ContextBlock(level, channels, self.norm_cfg) for level in in_channels)
        self.steps = nn.ModuleList(
            AggregationStep(channels, deeper, self.norm_cfg) for deeper in range(1, len(in_channels))
        )
        self.refine: nn.Module = LinearConv(total_channels, total_channels, self.norm_cfg)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        levels = [context(level) for context, level in zip(self.contexts, self._transform_inputs(inputs))]
        aggregate, deeper = levels[-1], [levels[-1]]
        for step, level in zip(self.steps, levels[-2::-1]):
            deeper = [resize_to(feature, size_of(level), align_corners=True) for feature in deeper]
            upsampled = (
                deeper[0] if len(deeper) == 1 else resize_to(aggregate, size_of(level), align_corners=True)
            )
            aggregate = step(level, deeper, upsampled)
            deeper.append(level)
        return self.cls_seg(self.refine(aggregate))
