"""The parts of ITSD's decoder. Both streams are 64 channels wide."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsod.models.ops import (
    channel_pool,
    conv,
    conv_after_nearest,
    conv_relu,
    resize_to,
    size_of,
    trains_in_bfloat16_on_the_cpu,
)

CHANNELS, HALF_CHANNELS = 64, 32
_FINAL_CHANNELS = 8


def halve_channels(feature: Tensor) -> Tensor:
    return channel_pool(feature, 2)


def concat_channels(*features: Tensor) -> Tensor:
    return torch.cat(features, dim=1)


def create_conv_stack(count: int) -> nn.Sequential:
    return nn.Sequential(*(layer for _ in range(count) for layer in conv_relu(CHANNELS, CHANNELS)))


class GroupNorm(nn.GroupNorm):
    def forward(self, feature: Tensor) -> Tensor:
        if trains_in_bfloat16_on_the_cpu(feature):  # float32's backward pass takes under half the time
            return super().forward(feature.float()).bfloat16()
        return super().forward(feature)


def create_fusion_block(out_channels: int) -> nn.Sequential:
    norm = GroupNorm(out_channels // 2, out_channels)
    return nn.Sequential(conv(CHANNELS, out_channels), norm, nn.ReLU(inplace=True))


class Adapter(nn.Module):
    """Brings one encoder level to the streams' channel count, by pooling, with or without a convolution."""

    def __init__(self, in_channels: int, convolve: bool) -> None:
        super().__init__()
        if convolve:
            self.group = 4 if in_channels >= 4 * CHANNELS and in_channels % 4 == 0 else 1
        else:
            self.group = in_channels // CHANNELS
        self.project = conv_relu(in_channels // self.group, CHANNELS) if convolve else nn.Identity()

    def forward(self, level: Tensor) -> Tensor:
        return self.project(channel_pool(level, self.group))


class SaliencyBlock(nn.Module):
    def __init__(self, depth: int, deepest: bool) -> None:
        super().__init__()
        self.early_skip = None if deepest else create_fusion_block(HALF_CHANNELS)
        self.body = create_conv_stack(depth)
        self.late_skip = create_fusion_block(HALF_CHANNELS)
        self.out = create_conv_stack(1)

    def forward(self, encoded: Tensor, deeper: Tensor | None) -> Tensor:
        x = encoded
        if deeper is not None and self.early_skip is not None:
            x = concat_channels(halve_channels(resize_to(deeper, size_of(encoded))), self.early_skip(encoded))
        return self.out(concat_channels(halve_channels(self.body(x)), self.late_skip(encoded)))


class ContourBlock(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.body = create_conv_stack(depth)
        self.fuse = create_fusion_block(CHANNELS)
        self.out = create_conv_stack(1)

    def forward(self, deeper: Tensor, size: Sequence[int]) -> Tensor:
        return self.out(self.fuse(resize_to(self.body(deeper), size)))


class SideOutput(nn.Conv2d):
    def __init__(self) -> None:
        super().__init__(HALF_CHANNELS, 4, 3, padding=1)

    def forward(self, link: Tensor) -> Tensor:
        return channel_pool(super().forward(link), 4)


class UpsamplingPath(nn.Module):
    """Takes one level's feature up through each finer level's size, to eight channels."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(conv(CHANNELS, CHANNELS) for _ in range(steps))
        self.out = conv(CHANNELS, _FINAL_CHANNELS)

    def forward(self, feature: Tensor, sizes: Sequence[Sequence[int]]) -> Tensor:
        layers = [*self.steps, self.out]
        x = F.relu(layers[0](feature))
        for step, (layer, size) in enumerate(zip(layers[1:], sizes), start=1):
            # The released network's third step is bilinear, and the others nearest.
            if step == 3:
                x = layer(resize_to(x, size))
            elif layer is self.out:
                x = conv_after_nearest(x, layer, size)
            else:
                x = layer(F.interpolate(x, size, mode="nearest"))
            x = F.relu(x, inplace=True)
        return x


class FinalMap(nn.Module):
    """One logit map from a stream's features, deepest first (equations 7 and 8)."""

    def __init__(self, levels: int, enlarge: bool) -> None:
        super().__init__()
        self.ascents = nn.ModuleList(UpsamplingPath(steps) for steps in reversed(range(levels)))
        self.merge = conv(levels * _FINAL_CHANNELS, _FINAL_CHANNELS)
        self.enlarge = enlarge

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        sizes = [size_of(feature) for feature in features]
        upsampled = [ascent(features[level], sizes[level + 1 :]) for level, ascent in enumerate(self.ascents)]
        merged = self.merge(concat_channels(*upsampled))
        if self.enlarge:
            merged = resize_to(merged, (2 * sizes[-1][0], 2 * sizes[-1][1]))
        return channel_pool(merged, _FINAL_CHANNELS)
