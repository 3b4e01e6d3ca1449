"""Small copies of a checkpoint for sharing: 8-bit weights, and only what prediction needs."""

from pathlib import Path

import onnx
import torch

from mmsod.checkpoint import (
    FORMAT_VERSION,
    get_config_name,
    get_stored_config,
    is_packable,
    load_weights,
    pack_weights,
    read_checkpoint,
    unpack_weights,
)
from mmsod.config_resolution import get_test_pipeline
from mmsod.deploy.export import export_network
from mmsod.deploy.loading import load_model
from mmsod.deploy.network import DeployedNetwork
from mmsod.io.files import atomic_path
from mmsod.io.packed import is_safetensors, read_packed, write_packed
from mmsod.tasks import get_config_task
from mmsod.utils.config_tree import list_dicts
from mmsod.utils.unpickling import safe_load


def pack_checkpoint(source: Path, target: Path) -> None:
    checkpoint = read_checkpoint(source)
    config = get_stored_config(checkpoint, source)
    task = get_config_task(config)
    # Nothing else, and so none of the user's paths.
    needed = dict(
        model=_remove_initial_weights(config["model"]),
        test_pipeline=get_test_pipeline(config),
        task=task.name,
        test_evaluator=dict(type=task.metric),
    )
    meta = dict(
        mmsod_version=checkpoint["meta"]["mmsod_version"],
        mmsod_config=needed,
        config_name=get_config_name(checkpoint["meta"]),
    )
    packed = pack_weights(checkpoint["state_dict"])
    if is_safetensors(target):
        return write_packed(target, meta, packed, _export_weightless_graph(source, unpack_weights(packed)))
    with atomic_path(target) as temp_path, temp_path.open("wb") as file:
        torch.save(dict(meta=dict(meta, format_version=FORMAT_VERSION), packed_state_dict=packed), file)


def is_packed_file(path: Path) -> bool:
    try:
        return bool(read_packed(path)) if is_safetensors(path) else "packed_state_dict" in safe_load(path)
    except Exception:  # a file of any other type, for which each reader raises its own errors
        return False


def _remove_initial_weights(model: dict) -> dict:
    for component in list_dicts(model):
        if isinstance(component.get("init_cfg"), dict) and component["init_cfg"].get("type") == "Pretrained":
            del component["init_cfg"]
        for key in {"pretrained", "checkpoint_path"} & component.keys():
            component[key] = None
    return model


def _export_weightless_graph(source: Path, weights: dict[str, torch.Tensor]) -> bytes:
    model, config = load_model(source)
    load_weights(model, weights, source)
    graph = onnx.load_from_string(export_network(DeployedNetwork(model, config), keep_tensors=True)[0])
    keys = {tensor.numpy().tobytes(): key for key, tensor in weights.items()}
    for initializer in graph.graph.initializer:
        if initializer.raw_data in keys:
            initializer.doc_string, initializer.raw_data = keys[initializer.raw_data], b""
    _check_weightless(graph, weights)
    return graph.SerializeToString()


def _check_weightless(graph: onnx.ModelProto, weights: dict[str, torch.Tensor]) -> None:
    """A weight that the exporter has folded would be stored a second time, in float32."""
    for initializer in graph.graph.initializer:
        key = initializer.name.removeprefix("model.")
        is_weight = key in weights and is_packable(weights[key])
        # `fold` resamples a ViT's position embedding to the input size.
        if is_weight and initializer.raw_data and not key.endswith("pos_embed"):
            raise RuntimeError(f"the exporter modified the weight {key}, so it cannot be stored in 8 bits")
