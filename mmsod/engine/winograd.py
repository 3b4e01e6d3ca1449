"""Training 3x3 convolutions with Winograd's algorithm, for float32 on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsod.utils import winograd
from mmsod.utils.winograd import INPUT_LENGTH, OUTPUT_LENGTH, count_tiles

_INPUT_TRANSFORM = torch.from_numpy(winograd.INPUT_TRANSFORM)
_KERNEL_TRANSFORM = torch.from_numpy(winograd.KERNEL_TRANSFORM)
_OUTPUT_TRANSFORM = torch.from_numpy(winograd.OUTPUT_TRANSFORM)
# Below these, the transforms cost more than the multiplications that they save.
_MIN_CHANNELS, _MIN_TILE_COUNT = 32, 48
# Tiles are processed in chunks that stay in the cache, and that are large enough to reuse the weights.
_CHUNK_BYTES, _MIN_CHUNK_TILES = 2 * 10**6, 128


def enable_winograd(model: nn.Module) -> None:
    """Change the class of each suitable layer, which keeps its parameters and state-dict keys."""
    for layer in model.modules():
        if type(layer) is not nn.Conv2d or min(layer.in_channels, layer.out_channels) < _MIN_CHANNELS:
            continue
        is_unit = layer.stride == layer.dilation == layer.padding == (1, 1)
        if is_unit and (layer.kernel_size, layer.groups, layer.padding_mode) == ((3, 3), 1, "zeros"):
            layer.__class__ = WinogradConv2d


class WinogradConv2d(nn.Conv2d):
    def forward(self, feature: Tensor) -> Tensor:
        batch_size, _, height, width = feature.shape
        is_float32 = feature.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        is_large = batch_size * count_tiles(height) * count_tiles(width) >= _MIN_TILE_COUNT
        if not (self.training and is_float32 and is_large) or torch.compiler.is_compiling():
            return super().forward(feature)
        return _WinogradFunction.apply(feature, self.weight, self.bias)


class _WinogradFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, feature: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(feature, weight)
        return _convolve(feature, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        feature, weight = context.saved_tensors
        needs_feature, needs_weight, needs_bias = context.needs_input_grad
        return (
            _convolve(gradient, weight.flip(2, 3).transpose(0, 1), None) if needs_feature else None,
            _compute_weight_gradient(feature, gradient) if needs_weight else None,
            gradient.sum((0, 2, 3)) if needs_bias else None,
        )


def _view_tiles(pixels: Tensor, length: int) -> Tensor:
    """From batch x height x width x channels to batch x rows x columns x length x length x channels."""
    return pixels.unfold(1, length, OUTPUT_LENGTH).unfold(2, length, OUTPUT_LENGTH).movedim(3, -1)


def _split_into_tiles(feature: Tensor, length: int) -> Tensor:
    """Pad a feature map with zeros, and view it as input tiles or output tiles, according to `length`."""
    margin = (length - OUTPUT_LENGTH) // 2
    bottom, right = (margin + -size % OUTPUT_LENGTH for size in feature.shape[2:])
    pixels = feature.permute(0, 2, 3, 1)
    pixels = F.pad(pixels, (0, 0, margin, right, margin, bottom)) if bottom or right else pixels
    return _view_tiles(pixels, length)


def _list_chunks(tiles: Tensor, channels: int) -> list[tuple[slice, slice]]:
    """Each chunk is some rows of one image's tiles, or some whole images."""
    batch_size, row_count, column_count = tiles.shape[:3]
    chunk_tiles = max(_CHUNK_BYTES // (4 * INPUT_LENGTH**2 * channels), _MIN_CHUNK_TILES)
    chunk_rows = -(-chunk_tiles // column_count)
    chunk_images = -(-chunk_rows // row_count)
    return [
        (slice(image, image + chunk_images), slice(row, row + chunk_rows))
        for image in range(0, batch_size, chunk_images)
        for row in range(0, row_count, chunk_rows)
    ]


def _transform_tiles(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Return 36 x tile count x channels."""
    elements = tiles.permute(3, 4, 0, 1, 2, 5).reshape(matrix.shape[1], -1)
    return (matrix @ elements).view(len(matrix), -1, tiles.shape[-1])


def _convolve(feature: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out_channels, in_channels = weight.shape[:2]
    kernels = _KERNEL_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    kernels = kernels.view(-1, in_channels, out_channels)
    tiles = _split_into_tiles(feature, INPUT_LENGTH)
    batch_size, row_count, column_count = tiles.shape[:3]
    size = (batch_size, out_channels, row_count * OUTPUT_LENGTH, column_count * OUTPUT_LENGTH)
    output = torch.empty(size, memory_format=torch.channels_last)
    output_tiles = _view_tiles(output.permute(0, 2, 3, 1), OUTPUT_LENGTH)
    for chunk in _list_chunks(tiles, max(in_channels, out_channels)):
        products = _transform_tiles(_INPUT_TRANSFORM, tiles[chunk]) @ kernels
        target = output_tiles[chunk].permute(3, 4, 0, 1, 2, 5)
        values = (_OUTPUT_TRANSFORM @ products.flatten(1)).view(target.shape)
        target.copy_(values if bias is None else values.add_(bias))
    if output.shape[2:] == feature.shape[2:]:
        return output
    return output[..., : feature.shape[2], : feature.shape[3]].clone(memory_format=torch.channels_last)


def _compute_weight_gradient(feature: Tensor, gradient: Tensor) -> Tensor:
    in_channels, out_channels = feature.shape[1], gradient.shape[1]
    tiles, gradient_tiles = (
        _split_into_tiles(feature, INPUT_LENGTH),
        _split_into_tiles(gradient, OUTPUT_LENGTH),
    )
    total = feature.new_zeros(INPUT_LENGTH**2, out_channels, in_channels)
    for chunk in _list_chunks(tiles, max(in_channels, out_channels)):
        total.baddbmm_(
            _transform_tiles(_OUTPUT_TRANSFORM.T, gradient_tiles[chunk]).mT,
            _transform_tiles(_INPUT_TRANSFORM, tiles[chunk]),
        )
    kernels = _KERNEL_TRANSFORM.T @ total.flatten(1)
    return kernels.view(3, 3, out_channels, in_channels).permute(2, 3, 0, 1)
