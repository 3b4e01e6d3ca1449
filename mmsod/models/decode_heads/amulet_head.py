"""The decoder of Amulet: aggregating multi-level features (Zhang et al., ICCV 2017).

https://arxiv.org/abs/1708.02001
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import Maps
from mmsod.models.ops import conv, resize_to, size_of


def _create_resampling_layer(in_channels: int, out_channels: int, octaves: int) -> nn.Module:
    """One linear layer that upsamples by 2**octaves, or downsamples if that is negative."""
    layer = nn.ConvTranspose2d if octaves > 0 else nn.Conv2d
    return layer(in_channels, out_channels, 2 ** abs(octaves), stride=2 ** abs(octaves))


class Combination(nn.Module):
    """Gathers all levels at one level's size, and upsamples the mix to the finest."""

    def __init__(self, in_channels: Sequence[int], channels: int, level: int, norm_cfg: dict) -> None:
        super().__init__()
        self.level = level
        self.gather = nn.ModuleList(
            _create_resampling_layer(level_channels, channels, index - level)
            for index, level_channels in enumerate(in_channels)
        )
        self.mix = ConvModule(len(in_channels) * channels, channels, 1, norm_cfg=norm_cfg)
        self.enlarge = _create_resampling_layer(channels, channels, level)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        size = size_of(levels[self.level])
        gathered = [resize_to(layer(level), size) for layer, level in zip(self.gather, levels)]
        return resize_to(self.enlarge(self.mix(torch.cat(gathered, dim=1))), size_of(levels[0]))


@MODELS.register_module()
class AmuletHead(BinaryHead):
    """One supervised score a level, each reading the one before, and their fusion.

    Args:
        in_channels: The channels of each level, finest first.
        channels: The channels at which the levels are combined.
        kwargs: Those of `BinaryHead`.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 64, **kwargs: Any) -> None:
        kwargs.setdefault("norm_cfg", dict(type="BN"))
        kwargs.setdefault("init_cfg", dict(type="Xavier", layer=["Conv2d", "ConvTranspose2d"]))
        super().__init__(in_channels, channels, **kwargs)
        count = len(in_channels)
        self.combinations = nn.ModuleList(
            Combination(in_channels, channels, level, self.norm_cfg) for level in reversed(range(count))
        )
        self.scores = nn.ModuleList(conv(channels + (step > 0), 1) for step in range(count))
        self.fusion = nn.Sequential(
            ConvModule(count, channels, 1, norm_cfg=self.norm_cfg),
            ConvModule(channels, channels, 3, padding=1, norm_cfg=self.norm_cfg),
        )
        self.conv_seg = conv(channels, 1)

    def forward_maps(self, inputs: Sequence[Tensor]) -> Maps:
        levels = self._transform_inputs(inputs)
        scores: list[Tensor] = []
        for combination, score in zip(self.combinations, self.scores):
            scores.append(score(torch.cat([combination(levels), *scores[-1:]], dim=1)))
        sides = {f"side_{len(scores) - step}": score for step, score in enumerate(scores)}
        return {"final": self.cls_seg(self.fusion(torch.cat(scores, dim=1))), **sides}

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.forward_maps(inputs)["final"]
