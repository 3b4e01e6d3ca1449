"""Packed models as safetensors files, which open with or without torch.

A large tensor is stored as int8 under its key, with one float32 scale per output channel under
`<key>:scale`. The metadata entry `mmsod` is JSON with the format version and the model's config. The
entry `:graph` holds an ONNX export whose weights are empty, each with its key as its doc string.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mmsod.errors import ModelFileError
from mmsod.io.files import atomic_path, get_suffix

FORMAT_VERSION = 1
_SCALE, _GRAPH = ":scale", ":graph"


class Packed(NamedTuple):
    meta: dict[str, Any]
    weights: dict[str, np.ndarray]
    graph: bytes


def is_safetensors(path: Path) -> bool:
    return get_suffix(path) == ".safetensors"


def write_packed(path: Path, meta: dict, tensors: Mapping[str, Any], graph: bytes) -> None:
    """Each of `tensors` is an array, or a pair of int8 values and scales."""
    entries = {_GRAPH: np.frombuffer(graph, np.uint8)}
    for key, value in tensors.items():
        if isinstance(value, tuple):
            entries[key], entries[key + _SCALE] = map(np.asarray, value)
        else:
            entries[key] = np.asarray(value)
    with atomic_path(path, durable=True) as temp_path:
        temp_path.write_bytes(
            save(entries, metadata={"mmsod": json.dumps(dict(meta, format_version=FORMAT_VERSION))})
        )


def read_packed(path: Path) -> Packed:
    try:
        with safe_open(path, "numpy") as file:
            meta = json.loads((file.metadata() or {})["mmsod"])
            entries = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError):
        raise ModelFileError(f"{path}: not written by `mmsod pack`, or damaged") from None
    if meta["format_version"] > FORMAT_VERSION:
        raise ModelFileError(f"{path}: packed format {meta['format_version']} needs a newer mmsod")
    weights = {key: value for key, value in entries.items() if ":" not in key}
    for key in weights:
        if key + _SCALE in entries:
            weights[key] = weights[key] * entries[key + _SCALE]
    return Packed(meta, weights, entries[_GRAPH].tobytes())


def to_onnx(packed: Packed) -> bytes:
    """The ONNX file, with its weights filled in."""
    import onnx

    model = onnx.load_from_string(packed.graph)
    for tensor in model.graph.initializer:
        if tensor.doc_string in packed.weights:
            tensor.raw_data = packed.weights[tensor.doc_string].tobytes()
    return model.SerializeToString()
