"""Small tensor operations that the heads share."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_BLOCK = 64


def size_of(feature: Tensor) -> tuple[int, int]:
    """(height, width) as plain integers, so that an export holds constants rather than shape arithmetic."""
    return int(feature.shape[-2]), int(feature.shape[-1])


def resize_to(feature: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    if size_of(feature) == tuple(size):
        return feature
    return F.interpolate(feature, size, mode="bilinear", align_corners=align_corners)


def channel_pool(feature: Tensor, group: int) -> Tensor:
    """The maximum over each `group` consecutive channels (ITSD, equation 2)."""
    if group == 1:
        return feature
    if torch.onnx.is_in_onnx_export() and int(feature.shape[1]) % _BLOCK == 0 and group in (2, 4):
        return _pool_channels_by_selection(feature, group)
    if group == 2 and feature.shape[1] <= 2 * _BLOCK and trains_in_bfloat16_on_the_cpu(feature):
        return _compute_pair_maximum(feature)
    # Pooling the channels-last view keeps that layout, and runs three times as fast as max(dim).
    return F.max_pool2d(feature.permute(0, 2, 3, 1), (1, group)).permute(0, 3, 1, 2)


def trains_in_bfloat16_on_the_cpu(feature: Tensor) -> bool:
    """Where torch has only slow kernels for pooling channels and for group norm."""
    return feature.dtype == torch.bfloat16 and feature.device.type == "cpu" and feature.requires_grad


def _compute_pair_maximum(feature: Tensor) -> Tensor:
    """To within one rounding, from vectorized operations only, which is over three times as fast."""
    identity = torch.eye(feature.shape[1]).to(feature)[..., None, None]
    first, second = F.conv2d(feature, identity[0::2]), F.conv2d(feature, identity[1::2])
    return first + F.relu(second - first)


def _pool_channels_by_selection(feature: Tensor, group: int) -> Tensor:
    """The same through one-hot 1x1 convolutions, which engines run far faster than two transposes."""
    blocks = int(feature.shape[1]) // _BLOCK
    identity = np.tile(np.eye(_BLOCK, dtype=np.float32), (blocks, 1))[..., None, None]
    selectors = [torch.from_numpy(identity[member::group].copy()) for member in range(group)]
    members = [F.conv2d(feature, selector, groups=blocks) for selector in selectors]
    return functools.reduce(torch.maximum, members)


def conv(in_channels: int, out_channels: int, kernel: int = 3, dilation: int = 1) -> nn.Conv2d:
    """A convolution that keeps the size."""
    return nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2 * dilation, dilation=dilation)


def conv_relu(in_channels: int, out_channels: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(in_channels, out_channels, kernel, dilation), nn.ReLU(inplace=True))


def conv_after_nearest(feature: Tensor, layer: nn.Conv2d, size: Sequence[int]) -> Tensor:
    """A 3x3 convolution of the feature upsampled to `size` by its nearest pixels.

    At exactly double size the large feature is never built: each of an output cell's four pixels
    is its own 3x3 convolution of the small one.
    """
    height, width = size_of(feature)
    if tuple(size) != (2 * height, 2 * width):
        return layer(F.interpolate(feature, size, mode="nearest"))

    def split_phases(weight: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        before, center, after = weight.unbind(dim)
        zero = torch.zeros_like(center)
        even = torch.stack([before, center + after, zero], dim)
        odd = torch.stack([zero, before + center, after], dim)
        return even, odd

    kernels = [kernel for rows in split_phases(layer.weight, 2) for kernel in split_phases(rows, 3)]
    weight = torch.stack(kernels, 1)
    bias = layer.bias[:, None].expand(-1, 4).flatten()
    return F.pixel_shuffle(F.conv2d(feature, weight.flatten(0, 1), bias, padding=1), 2)
