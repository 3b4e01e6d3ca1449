"""The decoder of DSS: deep supervision with short connections (Hou et al., CVPR 2017).

https://arxiv.org/abs/1611.04849
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.errors import InputError
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import Maps
from mmsod.models.ops import conv, conv_relu, resize_to, size_of

# Side number: kernel, channels, and the deeper sides that connect to it.
_SIDES = {
    6: (7, 512, ()),
    5: (5, 512, ()),
    4: (5, 256, (5, 6)),
    3: (5, 256, (5, 6)),
    2: (3, 128, (3, 4, 5, 6)),
    1: (3, 128, (3, 4, 5, 6)),
}
_AVERAGED_AT_TEST_TIME = ("side_3", "side_4", "side_5", "final")


class Side(nn.Module):
    def __init__(self, in_channels: int, number: int) -> None:
        super().__init__()
        kernel, channels, self.senders = _SIDES[number]
        self.name = f"side_{number}"
        self.score = nn.Sequential(
            conv_relu(in_channels, channels, kernel),
            conv_relu(channels, channels, kernel),
            conv(channels, 1, 1),
        )
        self.mix = conv(len(self.senders) + 1, 1, 1) if self.senders else nn.Identity()

    def forward(self, level: Tensor, deeper: Maps) -> Tensor:
        received = [resize_to(deeper[f"side_{number}"], size_of(level)) for number in self.senders]
        return self.mix(torch.cat([self.score(level), *received], dim=1))


@MODELS.register_module()
class DSSHead(BinaryHead):
    """A supervised side for each of three to five levels and for the pooled deepest one, and their fusion.

    Args:
        in_channels: The channels of each level, finest first.
        kwargs: Those of `BinaryHead`.
    """

    def __init__(self, in_channels: Sequence[int], **kwargs: Any) -> None:
        if not 3 <= len(in_channels) <= 5:
            raise InputError(f"DSSHead takes three to five levels, got {len(in_channels)}")
        count = len(in_channels) + 1
        even_fusion = dict(type="Constant", name="conv_seg", val=1 / count)
        kwargs.setdefault("init_cfg", dict(type="Normal", layer="Conv2d", std=0.01, override=even_fusion))
        super().__init__(in_channels, count, **kwargs)
        side_channels = [in_channels[-1], *reversed(in_channels)]
        self.sides = nn.ModuleList(Side(channels, number) for channels, number in zip(side_channels, _SIDES))

    def forward_maps(self, inputs: Sequence[Tensor]) -> Maps:
        levels = self._transform_inputs(inputs)
        pooled = F.avg_pool2d(F.max_pool2d(levels[-1], 3, stride=2, padding=1), 3, stride=1, padding=1)
        maps: Maps = {}
        for side, level in zip(self.sides, [pooled, *levels[::-1]]):
            maps[side.name] = side(level, maps)
        maps = {name: resize_to(logits, size_of(levels[0])) for name, logits in maps.items()}
        return {"final": self.conv_seg(torch.cat(list(maps.values()), dim=1)), **maps}

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.forward_maps(inputs)["final"]

    def predict_logits(self, inputs: Sequence[Tensor], output: str = "final") -> Tensor:
        if output != "final":
            return super().predict_logits(inputs, output)
        maps = self.forward_maps(inputs)
        logits = torch.stack([maps[name].float() for name in _AVERAGED_AT_TEST_TIME])
        # The logit of the mean probability. Summing both classes keeps it finite in half precision.
        foreground = logits.sigmoid().sum(0) + 1e-7
        background = (-logits).sigmoid().sum(0) + 1e-7
        return foreground.log() - background.log()
