"""One ONNX file that holds the network, its normalization, its sigmoid and its input size."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import onnx
import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from mmsod.deploy.fold import fold_network
from mmsod.deploy.network import DeployedNetwork
from mmsod.errors import InputError, create_onnxruntime_error
from mmsod.io.outputs import check_finite_map
from mmsod.io.spec import INPUT, OUTPUTS
from mmsod.utils import forks
from mmsod.utils.runtimes import create_onnx_session, get_openvino_core, has_onnxruntime

TOLERANCE = 1e-3


def export_network(network: DeployedNetwork, keep_tensors: bool = False) -> tuple[bytes, float]:
    """The export, and its map's largest difference from PyTorch's. It is rejected if that is too large.

    With `keep_tensors`, its weights are the model's own, and the engine is left to fold them.
    """
    if forks.is_inherited("openvino") and not has_onnxruntime():
        raise create_onnxruntime_error("exporting in a forked (rather than spawned) child process")
    sample = network.spec.create_sample_batch()
    # Checked at another batch size than it is exported with.
    images = np.concatenate([sample, sample[:, ::-1]])
    with torch.no_grad():
        expected = network(torch.from_numpy(images))[0].numpy()
    check_finite_map(expected)
    folded = copy.deepcopy(network)
    fold_network(folded, batch_norms=not keep_tensors)
    graph = _export_graph(folded, torch.from_numpy(sample.repeat(3, axis=0)), keep_tensors)
    export = network.spec.serialize_export(graph)
    difference = float(np.abs(_compute_map(export, images) - expected).max())
    if not difference <= TOLERANCE:
        raise InputError(
            f"the export's map differs from PyTorch's by {difference:.2g}, so it was not written"
        )
    return export, difference


def _export_graph(network: DeployedNetwork, images: torch.Tensor, keep_tensors: bool) -> onnx.ModelProto:
    """`images` needs two or more, or the exporter would specialize the batch size."""
    program = torch.onnx.export(
        network,
        (images,),
        input_names=[INPUT],
        output_names=list(OUTPUTS),
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=18,
        optimize=False,
        verbose=False,
    )
    _protect_epsilons(program.model.graph)
    with _hide_initializers(program.model.graph) if keep_tensors else nullcontext():
        program.optimize()
    # The metadata holds stack traces, and with them the user's paths.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def _protect_epsilons(graph: onnx_ir.Graph) -> None:
    """The optimizer removes an Add of up to 1e-8 as a no-op, which then divides by zero. It leaves a Sum."""

    def is_epsilon(value: onnx_ir.Value | None) -> bool:
        if value is None:
            return False
        producer = value.producer()
        if producer and producer.op_type in ("Cast", "CastLike"):
            return is_epsilon(producer.inputs[0])
        tensor = onnx_ir.convenience.get_const_tensor(value)
        return tensor is not None and tensor.size == 1 and 0 < abs(tensor.numpy().item()) < 1e-7

    for node in graph:
        if node.op_type == "Add" and any(map(is_epsilon, node.inputs)):
            node.op_type = "Sum"


@contextmanager
def _hide_initializers(graph: onnx_ir.Graph) -> Iterator[None]:
    """Present the weights as inputs, so that the optimizer cannot fold them into other tensors."""
    tensors = {value: value.const_value for value in graph.initializers.values()}
    graph.initializers.clear()
    for value in tensors:
        value.const_value = None
    graph.inputs.extend(tensors)
    yield
    for value, tensor in tensors.items():
        graph.inputs.remove(value)
        if value.uses():
            value.const_value = tensor
            graph.register_initializer(value)


def _compute_map(export: bytes, images: np.ndarray) -> np.ndarray:
    """In ONNX Runtime if it is installed, since OpenVINO hangs in a forked process."""
    if has_onnxruntime():
        return create_onnx_session(export).run([OUTPUTS[0]], {INPUT: images})[0]
    core = get_openvino_core()
    model = core.compile_model(core.read_model(export), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return model(images)[OUTPUTS[0]]
