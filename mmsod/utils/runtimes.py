"""Importing the inference engines with their telemetry off."""

import functools
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from mmsod.utils import forks
from mmsod.utils.parallel import count_usable_cores


def import_openvino() -> ModuleType:
    """Its model converter, whose import sends a telemetry event, is imported only when a caller uses it."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if sys.modules.get(converter) is None:
            sys.modules.pop(converter, None)

    def get_converter_attribute(name: str) -> Any:
        if name != "convert_model":
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        return importlib.import_module(converter).convert_model

    vars(openvino).setdefault("__getattr__", get_converter_attribute)
    return openvino


@functools.cache
def get_openvino_core() -> Any:
    """One for the process: dropping a core unloads its plugins' libraries."""
    core = import_openvino().Core()
    forks.retain_after_fork(core)
    return core


def has_onnxruntime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def import_onnxruntime() -> ModuleType:
    """With its telemetry, which is on by default, turned off for this process."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def create_onnx_session(export: bytes, providers: tuple = ("CPUExecutionProvider",)) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = count_usable_cores()
    options.log_severity_level = 3
    # Spinning threads starve the decoding beside them, and the other workers of a pool.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(export, options, providers=list(providers))
