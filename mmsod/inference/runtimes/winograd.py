"""Rewriting an OpenVINO graph's 3x3 convolutions as Winograd convolutions, for float32 on a CPU."""

from typing import Any

import numpy as np

from mmsod.inference.runtimes.graph_nodes import is_plain_convolution
from mmsod.utils import winograd
from mmsod.utils.runtimes import import_openvino
from mmsod.utils.winograd import INPUT_LENGTH, OUTPUT_LENGTH, count_tiles

_TILE_ELEMENTS = INPUT_LENGTH**2
# Below these, the transforms cost more than the multiplications that they save.
_MIN_CHANNEL_MEAN, _MIN_TILE_COUNT = 60, 16
# Tiles are processed in chunks that stay in the cache, and that are large enough to reuse the weights.
_CHUNK_BYTES, _MIN_CHUNK_TILES = 2 * 10**6, 100
_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def apply_winograd(model: Any) -> int:
    """Rewrite a model with static shapes in place. Return the number of convolutions that were replaced."""
    convolutions = [node for node in model.get_ordered_ops() if _should_replace(node)]
    for node in convolutions:
        _replace_convolution(node)
    return len(convolutions)


def _should_replace(node: Any) -> bool:
    if not is_plain_convolution(node):
        return False
    attributes = node.get_attributes()
    height, width = list(node.get_input_shape(0))[2:]
    out_channels, in_channels, *kernel_size = node.get_input_shape(1)
    harmonic_mean = 2 * in_channels * out_channels / (in_channels + out_channels)
    return (
        kernel_size == [3, 3]
        and list(attributes["pads_begin"]) == list(attributes["pads_end"]) == [1, 1]
        and harmonic_mean >= _MIN_CHANNEL_MEAN
        and count_tiles(height) * count_tiles(width) >= _MIN_TILE_COUNT
    )


def _get_sole_consumer(node: Any, type_name: str) -> Any:
    consumers = [target.get_node() for target in node.output(0).get_target_inputs()]
    return consumers[0] if len(consumers) == 1 and consumers[0].get_type_name() == type_name else None


def _replace_convolution(node: Any) -> None:
    """Its bias and ReLU move inside, so that the transposes between consecutive layers cancel."""
    last_node, bias = node, None
    if (add := _get_sole_consumer(node, "Add")) and _is_bias(add.input_value(1)):
        last_node, bias = add, add.input_value(1)
    relu = _get_sole_consumer(last_node, "Relu")
    kernels = node.input_value(1).get_node().get_data()
    replacement = _build_convolution(node.input_value(0), kernels, bias, has_relu=relu is not None)
    (relu or last_node).output(0).replace(replacement.output(0))


def _is_bias(value: Any) -> bool:
    shape = value.get_partial_shape()
    return shape.is_static and list(shape.to_shape())[2:] == [1, 1]


def _build_convolution(feature: Any, kernels: np.ndarray, bias: Any, has_relu: bool) -> Any:
    ops = import_openvino().opset13
    _, in_channels, height, width = feature.get_shape()
    out_channels = len(kernels)
    transformed_kernels = winograd.KERNEL_TRANSFORM @ kernels.reshape(-1, 9).T
    weights = ops.constant(transformed_kernels.reshape(_TILE_ELEMENTS, out_channels, in_channels, 1, 1))

    def reshape(node: Any, *shape: int) -> Any:
        return ops.reshape(node, shape, special_zero=False)

    def convolve_tiles(indices: np.ndarray) -> Any:
        tiles = ops.matmul(winograd.INPUT_TRANSFORM[None], ops.gather(pixels, indices, 0), False, False)
        # Each of a tile's 36 elements has its own matrix product, which is one group of a 1x1 convolution.
        tiles = ops.transpose(reshape(tiles, 1, 1, len(indices), -1), _TO_CHANNELS_FIRST)
        products = ops.group_convolution(tiles, weights, [1, 1], [0, 0], [0, 0], [1, 1])
        products = reshape(ops.transpose(products, _TO_CHANNELS_LAST), len(indices), _TILE_ELEMENTS, -1)
        output = ops.matmul(winograd.OUTPUT_TRANSFORM[None], products, False, False)
        output = output if bias is None else ops.add(output, reshape(bias, 1, 1, -1))
        return ops.relu(output) if has_relu else output

    pixels = reshape(ops.transpose(feature, _TO_CHANNELS_LAST), -1, in_channels)
    tile_indices = _compute_input_indices(height, width)
    chunk_tiles = max(_CHUNK_BYTES // (4 * _TILE_ELEMENTS * max(in_channels, out_channels)), _MIN_CHUNK_TILES)
    chunks = np.array_split(tile_indices, max(len(tile_indices) // chunk_tiles, 1))
    output = reshape(ops.concat([convolve_tiles(chunk) for chunk in chunks], 0), -1, out_channels)
    output = ops.gather(output, _compute_output_indices(height, width), 0)
    return ops.transpose(output, _TO_CHANNELS_FIRST)


def _compute_input_indices(height: int, width: int) -> np.ndarray:
    """Tiles x 36 flat pixel indices. Padding has an index out of range, for which Gather gives zeros."""
    rows, columns = (
        np.add.outer(OUTPUT_LENGTH * np.arange(count_tiles(length)), np.arange(INPUT_LENGTH) - 1)
        for length in (height, width)
    )
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    indices = np.where(is_inside, rows * width + columns, height * width)
    return indices.reshape(-1, _TILE_ELEMENTS).astype(np.int32)


def _compute_output_indices(height: int, width: int) -> np.ndarray:
    """1 x height x width indices into the flattened output tiles."""
    tile_rows, rows = np.divmod(np.arange(height)[:, None], OUTPUT_LENGTH)
    tile_columns, columns = np.divmod(np.arange(width), OUTPUT_LENGTH)
    tiles = tile_rows * count_tiles(width) + tile_columns
    return ((tiles * OUTPUT_LENGTH + rows) * OUTPUT_LENGTH + columns)[None].astype(np.int32)
