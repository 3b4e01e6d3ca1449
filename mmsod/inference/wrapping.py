"""Wrapping another project's ONNX file in the inputs, outputs and metadata of an mmsod export."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper

from mmsod.errors import InputError, summarize_exception
from mmsod.io.spec import INPUT, OUTPUTS, ModelSpec
from mmsod.utils.runtimes import get_openvino_core

_MIN_OPSET = 9
_MIN_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Interface:
    """How a network is fed and read. `mean` and `std` are of values from 0 to 1."""

    size: tuple[int, int] | None  # (width, height), unless the graph fixes it
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    outputs_logits: bool = False
    divides_by_maximum: bool = False


# As in the authors' inference scripts.
INTERFACES = {
    "u2net": Interface((320, 320), divides_by_maximum=True),
    "isnet": Interface((1024, 1024), mean=(0.5, 0.5, 0.5), std=(1, 1, 1)),
    "birefnet": Interface((1024, 1024), outputs_logits=True),
}


class _GraphBuilder:
    """Uses only operators whose signatures are the same in every opset from 9 on."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []

    def add_node(self, operator: str, *inputs: str, output: str = "", **attributes: object) -> str:
        name = f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def add_constant(self, values: object, dtype: type = np.float32) -> str:
        return self.add_node("Constant", value=onnx.numpy_helper.from_array(np.array(values, dtype)))

    def add_reshape(self, name: str, shape: Sequence[int], output: str = "") -> str:
        return self.add_node("Reshape", name, self.add_constant(shape, np.int64), output=output)


def wrap_model(source: Path, interface: Interface) -> bytes:
    model = onnx.compose.add_prefix(_load_model(source), "network/")
    graph = model.graph
    network_input = _find_image_input(graph, source)
    batch_size, _, height, width = (axis.dim_value for axis in network_input.type.tensor_type.shape.dim)
    if not (height > 0 and width > 0):
        if interface.size is None:
            raise InputError(f"{source} takes any input size, so the size must be given")
        width, height = interface.size
    parameter_count = sum(math.prod(tensor.dims) for tensor in graph.initializer)
    spec = ModelSpec(width, height, "bilinear", threshold=0.5, parameters=parameter_count, gmacs=0)

    builder = _GraphBuilder("mmsod/")
    images = _add_normalization(builder, interface)
    if batch_size == 1:
        maps = builder.add_node(
            "Scan", images, body=_create_scan_body(graph, network_input, spec), num_scan_inputs=1
        )
    else:
        builder.add_node("Identity", images, output=network_input.name)
        builder.nodes.extend(graph.node)
        maps = graph.output[0].name
    _add_outputs(builder, builder.add_reshape(maps, (0, height, width)), interface)

    inputs = [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", height, width, 3])]
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", height, width]) for name in OUTPUTS
    ]
    graph.CopyFrom(helper.make_graph(builder.nodes, "wrapped", inputs, outputs, graph.initializer))
    model.ir_version = max(model.ir_version, 4)  # earlier ones list every weight as an input
    export = spec.serialize_export(model)
    _check_export(export, spec, source)
    return export


def _load_model(source: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(source)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{source}: not an ONNX file, or a damaged one: {error}") from None
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    if opset < _MIN_OPSET:
        raise InputError(f"{source}: its ONNX opset must be {_MIN_OPSET} or newer, got {opset}")
    return model


def _find_image_input(graph: onnx.GraphProto, source: Path) -> onnx.ValueInfoProto:
    weight_names = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weight_names]
    if len(inputs) == 1 and inputs[0].type.tensor_type.elem_type == TensorProto.FLOAT:
        shape = [max(axis.dim_value, 0) for axis in inputs[0].type.tensor_type.shape.dim]
        if len(shape) == 4 and shape[0] in (0, 1) and shape[1] in (0, 3):
            return inputs[0]
    described = ", ".join(helper.printable_type(value.type) for value in inputs)
    raise InputError(
        f"{source} must have one float32 input of 1 x 3 x height x width, or of any batch size, "
        f"got: {described}"
    )


def _add_normalization(builder: _GraphBuilder, interface: Interface) -> str:
    pixels = builder.add_node("Cast", INPUT, to=TensorProto.FLOAT)
    pixels = builder.add_node("Transpose", pixels, perm=[0, 3, 1, 2])
    if interface.divides_by_maximum:
        maximum = builder.add_node("GlobalMaxPool", builder.add_reshape(pixels, (0, 1, 3, -1)))
        divisor = builder.add_node("Max", maximum, builder.add_constant(1))  # a black image stays finite
    else:
        divisor = builder.add_constant(255)
    mean, std = (
        builder.add_constant(np.reshape(values, (3, 1, 1))) for values in (interface.mean, interface.std)
    )
    return builder.add_node(
        "Div", builder.add_node("Sub", builder.add_node("Div", pixels, divisor), mean), std
    )


def _create_scan_body(
    graph: onnx.GraphProto, network_input: onnx.ValueInfoProto, spec: ModelSpec
) -> onnx.GraphProto:
    """A graph that is fixed to a batch of one runs once for each image."""
    builder = _GraphBuilder("mmsod/body/")
    image = helper.make_tensor_value_info("mmsod/image", TensorProto.FLOAT, [3, spec.height, spec.width])
    output = helper.make_tensor_value_info("mmsod/output", TensorProto.FLOAT, [spec.height, spec.width])
    builder.add_reshape(image.name, (1, 3, spec.height, spec.width), output=network_input.name)
    builder.nodes.extend(graph.node)
    builder.add_reshape(graph.output[0].name, (spec.height, spec.width), output=output.name)
    return helper.make_graph(builder.nodes, "network", [image], [output])


def _add_outputs(builder: _GraphBuilder, maps: str, interface: Interface) -> None:
    map_name, logits_name = OUTPUTS
    if interface.outputs_logits:
        builder.add_node("Identity", maps, output=logits_name)
        builder.add_node("Sigmoid", maps, output=map_name)
        return
    builder.add_node("Identity", maps, output=map_name)
    minimum = builder.add_constant(_MIN_PROBABILITY)
    complement = builder.add_node("Sub", builder.add_constant(1), maps)
    logarithms = [
        builder.add_node("Log", builder.add_node("Max", name, minimum)) for name in (maps, complement)
    ]
    builder.add_node("Sub", *logarithms, output=logits_name)


def _check_export(export: bytes, spec: ModelSpec, source: Path) -> None:
    core, sample = get_openvino_core(), spec.create_sample_batch()
    try:
        graph = core.read_model(export)
        graph.reshape(list(sample.shape))
        maps = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(sample)[OUTPUTS[0]]
    except RuntimeError as error:
        reason = str(error).strip().rpartition("\n")[2] or summarize_exception(error)
        raise InputError(
            f"{source} does not run with a first output of 1 x 1 x {spec.height} x {spec.width}: {reason}"
        ) from None
    if not (maps.min() >= -1e-3 and maps.max() <= 1 + 1e-3):
        raise InputError(
            f"{source}: its first output runs from {maps.min():.3g} to {maps.max():.3g}, so it holds "
            "logits and not probabilities. Convert it as the type custom, with that output type"
        )
