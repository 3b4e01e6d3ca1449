"""Int8 exports, calibrated on the user's images."""

import dataclasses
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from mmsod.io.images import read_image
from mmsod.io.spec import INPUT, ModelSpec
from mmsod.utils.runtimes import import_onnxruntime


class _Calibration:
    def __init__(self, images: Sequence[str], spec: ModelSpec) -> None:
        self._batches = ({INPUT: spec.resize_input(read_image(path))[None]} for path in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def write_int8(source: Path, target: Path, images: Sequence[str]) -> None:
    """Standard QuantizeLinear and DequantizeLinear nodes, which any ONNX engine can run."""
    onnxruntime = import_onnxruntime()
    from onnxruntime.quantization import QuantType, quantize_static

    spec = ModelSpec.from_export(source.read_bytes(), source)
    with tempfile.TemporaryDirectory() as directory:
        simplified, quantized = Path(directory, "simplified.onnx"), Path(directory, "quantised.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(simplified), 3
        onnxruntime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])

        logging.disable(logging.WARNING)  # its advice is to do the step above
        try:
            quantize_static(
                simplified,
                quantized,
                _Calibration(images, spec),
                op_types_to_quantize=["Conv", "MatMul"],
                nodes_to_exclude=_list_sensitive_nodes(onnx.load(simplified).graph),
                per_channel=True,
                reduce_range=True,  # 8-bit weights saturate the kernels of CPUs without VNNI
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
                extra_options={
                    "OpTypesToExcludeOutputQuantization": ["Conv", "MatMul"],
                    # A typical image's range, not the widest: CPD multiplies features, and so has outliers.
                    "CalibMovingAverage": True,
                    "CalibMovingAverageConstant": 0.1,
                },
            )
        finally:
            logging.disable(logging.NOTSET)
        target.write_bytes(dataclasses.replace(spec, int8=True).serialize_export(onnx.load(quantized)))


def _list_sensitive_nodes(graph: onnx.GraphProto) -> list[str]:
    """One-channel outputs and depthwise convolutions: they lose the most in int8 and gain the least."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    return [
        node.name for node in graph.node if node.op_type == "Conv" and 1 in shapes.get(node.input[1], [1])[:2]
    ]
