"""Making the int8 exports of releases up to 0.2 correct on CPUs without VNNI."""

import numpy as np

from mmsod.io.spec import ModelSpec
from mmsod.utils.hardware import cpu_has_vnni

# Two products of this weight and a uint8 activation fit in 16 bits.
_MAX_SAFE_WEIGHT = 64


def prevent_saturation(export: bytes, spec: ModelSpec) -> bytes:
    """Halve the quantized weights that use all 8 bits, and double their scales."""
    if not spec.int8 or cpu_has_vnni():
        return export
    import onnx
    from onnx.numpy_helper import from_array, to_array

    model = onnx.load_from_string(export)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    # The quantized tensor and the scale behind each dequantized constant.
    constants = {
        node.output[0]: node.input[:2]
        for node in model.graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in tensors
    }
    rescaled_names = set()
    for node in model.graph.node:
        # A bias is rescaled with its weight, since its scale is the product of the weight's and the input's.
        names = [name for name in node.input if name in constants]
        arrays = [to_array(tensors[constants[name][0]]) for name in names]
        if any(
            array.dtype == np.int8 and np.abs(array.astype(int)).max() > _MAX_SAFE_WEIGHT for array in arrays
        ):
            rescaled_names.update(names)

    for values_name in {constants[name][0] for name in rescaled_names}:
        values = to_array(tensors[values_name])
        tensors[values_name].CopyFrom(from_array(np.rint(values / 2).astype(values.dtype), values_name))
    for scale_name in {constants[name][1] for name in rescaled_names}:
        tensors[scale_name].CopyFrom(from_array(to_array(tensors[scale_name]) * np.float32(2), scale_name))
    return model.SerializeToString()
