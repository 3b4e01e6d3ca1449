"""ONNX Runtime: for exports on a GPU, and wherever OpenVINO cannot run."""

from typing import Any

import numpy as np

from mmsod.errors import InputError
from mmsod.inference.runtimes.base import Runtime
from mmsod.inference.runtimes.int8_range import prevent_saturation
from mmsod.io.spec import INPUT, OUTPUTS, ModelSpec
from mmsod.utils.runtimes import create_onnx_session, import_onnxruntime

_CUDA = "CUDAExecutionProvider"


class OnnxRuntime(Runtime):
    def __init__(self, export: bytes, spec: ModelSpec, device: str) -> None:
        super().__init__(spec)
        has_cuda = _CUDA in import_onnxruntime().get_available_providers()
        if device.startswith("cuda") and not has_cuda:
            raise InputError(
                "an export runs on a GPU only with onnxruntime-gpu. Install it, or give a checkpoint"
            )
        providers: list[Any] = ["CPUExecutionProvider"]
        if has_cuda and device != "cpu":
            providers.insert(0, (_CUDA, dict(device_id=int(device.partition(":")[2] or 0), use_tf32=0)))
        self._session = create_onnx_session(prevent_saturation(export, spec), tuple(providers))
        self.name = f"onnxruntime {'int8' if spec.int8 else 'float32'}"

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run([OUTPUTS[1]], {INPUT: batch})[0]
