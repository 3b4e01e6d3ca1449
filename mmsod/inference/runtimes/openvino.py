"""OpenVINO: the default on a CPU."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mmsod.inference.cache import ModelCache
from mmsod.inference.runtimes.base import Runtime, is_within_tolerance
from mmsod.inference.runtimes.int8_range import prevent_saturation
from mmsod.inference.runtimes.toeplitz import apply_toeplitz
from mmsod.inference.runtimes.winograd import apply_winograd
from mmsod.io.provenance import compute_digest
from mmsod.io.spec import OUTPUTS, ModelSpec
from mmsod.utils.hardware import cpu_has_avx2, cpu_has_bfloat16, cpu_has_vnni, get_cpu_name
from mmsod.utils.parallel import count_usable_cores
from mmsod.utils.runtimes import get_openvino_core, import_openvino

_PRECISION_NAMES = {"bf16": "bfloat16", "f32": "float32"}
# Two threads that first pass an array to OpenVINO at the same moment deadlock on the GIL.
_BINDINGS = threading.Lock()


class OpenVinoRuntime(Runtime):
    """Compiled for one image at a time, and kept in `cache`.

    With `throughput`, concurrent calls each get their own cores instead of taking turns on all of them.
    """

    def __init__(
        self,
        export: Callable[[], bytes],
        spec: ModelSpec,
        cache: ModelCache,
        force_float32: bool,
        throughput: bool,
    ) -> None:
        super().__init__(spec)
        self._options: dict[str, Any] = {
            "PERFORMANCE_HINT": "THROUGHPUT" if throughput else "LATENCY",
            "INFERENCE_NUM_THREADS": count_usable_cores(),
            # Pinned threads would all land on the same cores when several processes predict.
            "ENABLE_CPU_PINNING": False,
        }
        if throughput and count_usable_cores() <= 8:
            self._options["NUM_STREAMS"] = str(count_usable_cores())
        use_bfloat16 = cpu_has_bfloat16() and not force_float32
        self._uses_winograd = cpu_has_avx2()
        key = compute_digest(
            import_openvino().get_version(),
            get_cpu_name(),
            count_usable_cores(),
            cpu_has_vnni(),
            use_bfloat16,
            self._uses_winograd,
            throughput,
        )
        found = self._load_cached(cache, key)
        self._model, precision = found or self._compile_model(export(), use_bfloat16)
        if not found:
            stream = io.BytesIO()
            self._model.export_model(stream)
            cache.write(f"{key}.{precision}.blob", stream.getbuffer())
        self.name = f"openvino {'int8' if spec.int8 else _PRECISION_NAMES[precision]}"
        self._idle: list[Any] = []

    def _get_options(self, precision: str) -> dict[str, Any]:
        return {**self._options, "INFERENCE_PRECISION_HINT": precision}

    def _load_cached(self, cache: ModelCache, key: str) -> tuple[Any, str] | None:
        for precision in _PRECISION_NAMES:
            if blob := cache.read(f"{key}.{precision}.blob"):
                with suppress(RuntimeError):  # a damaged file is compiled again
                    return get_openvino_core().import_model(
                        blob, "CPU", self._get_options(precision)
                    ), precision
        return None

    def _compile_model(self, export: bytes, use_bfloat16: bool) -> tuple[Any, str]:
        graph = get_openvino_core().read_model(prevent_saturation(export, self.spec))
        graph.reshape([1, self.spec.height, self.spec.width, 3])
        graph = import_openvino().Model([graph.output(OUTPUTS[1]).get_node()], graph.get_parameters())
        apply_toeplitz(graph)
        if use_bfloat16:
            candidate, reference = self._compile_graph(graph, "bf16"), self._compile_graph(graph, "f32")
            sample = self.spec.create_sample_batch()
            with _BINDINGS:
                if is_within_tolerance(candidate(sample)[0], reference(sample)[0]):
                    return candidate, "bf16"
        if self._uses_winograd:
            apply_winograd(graph)
        return self._compile_graph(graph, "f32"), "f32"

    def _compile_graph(self, graph: Any, precision: str) -> Any:
        return get_openvino_core().compile_model(graph, "CPU", self._get_options(precision))

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with _BINDINGS:
            request = self._idle.pop() if self._idle else self._model.create_infer_request()
            request.start_async(batch)
        request.wait()
        with _BINDINGS:
            logits = request.get_output_tensor().data.copy()
            self._idle.append(request)
        return logits
