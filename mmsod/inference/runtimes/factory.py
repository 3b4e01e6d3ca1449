"""Choosing and opening the engine for a model file."""

import functools
import importlib.util
import logging
import re
import shutil
import sys
from pathlib import Path

from mmsod.errors import (
    InputError,
    create_missing_package_error,
    create_onnxruntime_error,
    summarize_exception,
)
from mmsod.inference.cache import ModelCache
from mmsod.inference.runtimes.base import Runtime
from mmsod.inference.runtimes.onnx_runtime import OnnxRuntime
from mmsod.inference.runtimes.openvino import OpenVinoRuntime
from mmsod.io.files import get_suffix
from mmsod.io.packed import is_safetensors, read_packed, to_onnx
from mmsod.io.spec import ModelSpec, check_input_size
from mmsod.utils import forks
from mmsod.utils.parallel import limit_torch_threads
from mmsod.utils.runtimes import has_onnxruntime

type InputSize = tuple[int, int] | None

ENGINES = ("auto", "openvino", "onnxruntime", "torch")
PRECISIONS = ("auto", "float32")
_LOGGER = logging.getLogger(__name__)


def is_export(model: Path) -> bool:
    return get_suffix(model) == ".onnx"


def has_torch() -> bool:
    return importlib.util.find_spec("mmseg") is not None


def count_gpus() -> int:
    if not (shutil.which("nvidia-smi") and has_torch()):  # spares other machines the import
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def open_runtime(
    model: Path, engine: str, precision: str, throughput: bool, device: str, input_size: InputSize = None
) -> Runtime:
    check_input_size(input_size)
    if input_size and is_export(model):
        raise InputError(f"{model}: an export has a fixed input size. Export its checkpoint at the new one")
    _check_choices(engine, precision, device)
    if not model.is_file():
        raise InputError(f"{model}: no such model file")
    force_float32 = precision == "float32"
    requested_engine = engine
    if engine == "auto":
        engine = _select_engine(model, device)
    if engine == "torch":
        try:
            return _open_torch(model, force_float32, throughput, device, input_size)
        except RuntimeError as error:  # torch's type for a full GPU, and for one that it has no kernels for
            if device != "auto" or not count_gpus():
                raise
            _LOGGER.warning("The GPU is unusable (%s); falling back to the CPU", summarize_exception(error))
        return open_runtime(model, requested_engine, precision, throughput, "cpu", input_size)

    if engine == "onnxruntime" and not has_onnxruntime():
        raise create_onnxruntime_error("the onnxruntime engine")
    if forks.is_inherited("openvino"):
        check_fork_support()

    with ModelCache(model, input_size) as cache:
        export = functools.cache(lambda: _get_export(model, cache, input_size))
        stored = cache.read("spec.json")
        spec = (
            ModelSpec.from_json(stored.decode(), model) if stored else ModelSpec.from_export(export(), model)
        )
        if engine == "onnxruntime" or forks.is_inherited("openvino"):
            runtime: Runtime = OnnxRuntime(export(), spec, device)
        else:
            runtime = OpenVinoRuntime(export, spec, cache, force_float32, throughput)
        if not stored:
            cache.write("spec.json", spec.to_json().encode())
        return runtime


def check_fork_support() -> None:
    if not has_onnxruntime():
        raise create_onnxruntime_error("predicting in a forked (rather than spawned) child process")


def _check_choices(engine: str, precision: str, device: str) -> None:
    if engine not in ENGINES or precision not in PRECISIONS:
        raise InputError(
            f"engine is one of {', '.join(ENGINES)}, and precision one of {', '.join(PRECISIONS)}"
        )
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"device is auto, cpu, cuda or cuda:N, got {device!r}")
    if engine == "openvino" and device.startswith("cuda"):
        raise InputError("the openvino engine runs on the CPU only")


def _select_engine(model: Path, device: str) -> str:
    if device.startswith("cuda"):
        return "onnxruntime" if is_export(model) else "torch"
    return "torch" if device == "auto" and not is_export(model) and count_gpus() else "openvino"


def _open_torch(
    model: Path, force_float32: bool, throughput: bool, device: str, input_size: InputSize
) -> Runtime:
    if is_export(model):
        raise InputError(f"{model}: the torch engine needs a checkpoint, not an export")
    _prepare_torch()
    if device == "auto":
        device = "cuda" if count_gpus() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= count_gpus():
        raise InputError(f"device {device} is not there: torch finds {count_gpus()} GPU(s)")
    from mmsod.deploy.network import load_network
    from mmsod.inference.runtimes.pytorch import TorchRuntime

    limit_torch_threads()
    return TorchRuntime(load_network(model, input_size=input_size), force_float32, throughput, device)


def _prepare_torch() -> None:
    if not has_torch():
        raise create_missing_package_error("torch")
    import torch

    if forks.is_inherited("torch"):  # the parent's thread pool would hang this child
        torch.set_num_threads(1)


def _get_export(model: Path, cache: ModelCache, input_size: InputSize) -> bytes:
    if is_export(model):
        return model.read_bytes()
    if is_safetensors(model) and not input_size:
        return to_onnx(read_packed(model))
    if stored := cache.read("model.onnx"):
        return stored
    _prepare_torch()
    print(f"Compiling {model} for this machine.", file=sys.stderr)
    from mmsod.deploy.export import export_network
    from mmsod.deploy.network import load_network

    export = export_network(load_network(model, input_size=input_size))[0]
    if cache.write("model.onnx", export):
        print("Later runs start at once.", file=sys.stderr)
    else:
        print(
            f"The cache {cache.root} is full or read-only. Set MMSOD_CACHE to compile once only.",
            file=sys.stderr,
        )
    return export
