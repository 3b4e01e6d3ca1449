"""Rewriting an OpenVINO graph's large one-channel convolutions, such as CPD's attention, as matrix products.

OpenVINO vectorizes a convolution over its channels, which makes these up to a quarter of CPD's time.
"""

from typing import Any

import numpy as np

from mmsod.inference.runtimes.graph_nodes import is_plain_convolution
from mmsod.utils.runtimes import import_openvino

_MIN_KERNEL_ELEMENTS = 81


def apply_toeplitz(model: Any) -> int:
    """Rewrite a model with static shapes in place. Return the number of convolutions that were replaced."""
    convolutions = [node for node in model.get_ordered_ops() if _should_replace(node)]
    for node in convolutions:
        node.output(0).replace(_build_product(node).output(0))
    return len(convolutions)


def _should_replace(node: Any) -> bool:
    if not is_plain_convolution(node):
        return False
    out_channels, in_channels, height, width = node.get_input_shape(1)
    return out_channels == in_channels == 1 and height * width >= _MIN_KERNEL_ELEMENTS


def _build_product(node: Any) -> Any:
    """Each output row is the input rows under the kernel, concatenated, times one constant matrix."""
    ops = import_openvino().opset13
    kernel = node.input_value(1).get_node().get_data()[0, 0]
    height, width = list(node.get_input_shape(0))[2:]
    output_height, output_width = list(node.get_output_shape(0))[2:]
    top, left = node.get_attributes()["pads_begin"]

    # Padding has an index out of range, for which Gather gives zeros.
    rows = np.add.outer(np.arange(output_height), np.arange(len(kernel))) - top
    rows = np.where(rows < 0, height, rows).astype(np.int32)
    windows = ops.gather(ops.reshape(node.input_value(0), [height, width], special_zero=False), rows, 0)

    kernel_columns = np.subtract.outer(np.arange(width), np.arange(output_width)) + left
    is_inside = (kernel_columns >= 0) & (kernel_columns < kernel.shape[1])
    matrix = (kernel.take(kernel_columns, axis=1, mode="clip") * is_inside).reshape(-1, output_width)
    windows = ops.reshape(windows, [1, 1, output_height, -1], special_zero=False)
    return ops.matmul(windows, matrix, False, False)
