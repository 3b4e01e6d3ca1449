"""PyTorch as an engine. On a GPU: half precision, a verified CUDA graph, and both resizes on the device."""

import copy
import functools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmsod.deploy.fold import fold_network
from mmsod.deploy.network import DeployedNetwork
from mmsod.errors import summarize_exception
from mmsod.inference.runtimes.base import Runtime, is_within_tolerance
from mmsod.inference.runtimes.device_resize import DeviceResizer
from mmsod.inference.runtimes.upsampling import is_refined
from mmsod.io.outputs import check_finite_map
from mmsod.utils import cuda_graphs
from mmsod.utils.capture_checks import check_capturable
from mmsod.utils.hardware import cpu_has_bfloat16
from mmsod.utils.tf32 import disable_tf32

_LOGGER = logging.getLogger(__name__)
_GPU_BATCH_SIZE = 8
# The largest difference allowed between a graph's logits and the eager ones, relative to their range.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2


class _Graph(NamedTuple):
    images: Tensor
    replay: Callable[[], None]
    logits: Tensor


class TorchRuntime(Runtime):
    def __init__(
        self, network: DeployedNetwork, force_float32: bool, throughput: bool, device: str = "cpu"
    ) -> None:
        super().__init__(network.spec)
        self._device = torch.device(device)
        self.resizes_on_device = on_gpu = self._device.type == "cuda"
        self.batch_size = _GPU_BATCH_SIZE if throughput and on_gpu else 1
        self._resizer = DeviceResizer(self.spec, self._device)
        self._lock = threading.Lock()
        self._stream = torch.cuda.Stream(self._device) if on_gpu else None
        self._graphs: dict[int, _Graph] = {}
        self._dtype: torch.dtype | None = None
        fold_network(network)
        with self._use_stream():
            self._network = network.to(self._device, memory_format=torch.channels_last)

        if on_gpu or not force_float32:  # an unusable GPU raises here, rather than at the first prediction
            self._select_precision([] if force_float32 else self._get_half_dtypes())
        if on_gpu:
            self.capture_graphs()
        precision = str(self._dtype or torch.float32).removeprefix("torch.")
        self.name = f"torch {device}{' graph' if self._graphs else ''} {precision}"

    def _get_half_dtypes(self) -> list[torch.dtype]:
        if self._device.type != "cuda":
            return [torch.bfloat16] * cpu_has_bfloat16()
        generation = torch.cuda.get_device_capability(self._device)[0]
        return [torch.float16] * (generation >= 7) + [torch.bfloat16] * (generation >= 8)

    def _select_precision(self, candidates: Sequence[torch.dtype]) -> None:
        sample = self.spec.create_sample_batch()
        float32_network, float32_logits = self._network, self(sample)
        for dtype in candidates:
            with self._use_stream():
                self._network, self._dtype = _cast_weights(float32_network, dtype), dtype
            if is_within_tolerance(self(sample), float32_logits):
                return
        self._network, self._dtype = float32_network, None

    def capture_graphs(self) -> None:
        """Capture one graph for a single image and one for a full batch, or log why there are none."""
        with self._use_stream():
            try:
                self._pool = cuda_graphs.GraphPool(self._device)
                self._graphs = {size: self._capture_graph(size) for size in sorted({1, self.batch_size})}
            except RuntimeError as error:
                reason = summarize_exception(error)
                _LOGGER.warning("Execution mode cuda_graph failed (%s); falling back to eager", reason)

    def _capture_graph(self, batch_size: int) -> _Graph:
        """Capture on black images, and verify on an image that is shifted for each index in the batch."""
        sample = torch.tensor(self.spec.create_sample_batch(), device=self._device)
        samples = torch.cat([sample.roll(16 * index, dims=2) for index in range(batch_size)])
        images = torch.zeros_like(samples)
        run_network = functools.partial(self._run_eagerly, images)
        check_capturable(self._network, run_network)
        expected = self._run_eagerly(samples)
        replay, logits = self._pool.capture(run_network)
        replay()
        images.copy_(samples)
        replay()
        error = float((logits - expected).abs().max())
        tolerance = _HALF_TOLERANCE if self._dtype else _FLOAT32_TOLERANCE
        if not error <= tolerance * float(expected.abs().max()):
            raise RuntimeError(f"the logits differ from the eager pass's by {error:.2g}")
        return _Graph(images, replay, logits)

    @contextmanager
    def _use_stream(self) -> Iterator[None]:
        with self._lock, torch.no_grad(), ExitStack() as stack:
            if self._stream:
                stack.enter_context(torch.cuda.device(self._device))
                stack.enter_context(torch.cuda.stream(self._stream))
            yield

    def _run_eagerly(self, batch: Tensor) -> Tensor:
        if self._dtype:
            with torch.autocast(self._device.type, self._dtype, cache_enabled=False):
                return self._network(batch)[1].float()
        with disable_tf32():
            return self._network(batch)[1]

    def _compute_logits(self, batch: Tensor) -> Tensor:
        """The result is valid until the next call."""
        sizes = [size for size in self._graphs if size >= len(batch)]
        if not sizes:
            return self._run_eagerly(batch)
        graph = self._graphs[min(sizes)]
        graph.images[: len(batch)].copy_(batch)
        graph.replay()
        return graph.logits[: len(batch)]

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with self._use_stream():
            return self._compute_logits(torch.tensor(batch, device=self._device)).cpu().numpy().copy()

    def compute_maps(self, images: Sequence[np.ndarray], refine: bool) -> list[np.ndarray]:
        if not self.resizes_on_device:
            return super().compute_maps(images, refine)
        inputs = [
            image if self._resizer.supports(image) else self.spec.resize_input(image) for image in images
        ]
        pixels = self.spec.width * self.spec.height
        on_host = [refine and is_refined(image, pixels) for image in images]
        with self._use_stream():
            batch = self._compute_logits(torch.stack([self._resizer.resize_image(image) for image in inputs]))
            results = [
                (logits if later else _upsample_map(logits, image)).to("cpu", copy=True).numpy()
                for logits, image, later in zip(batch, images, on_host)
            ]
        for result in results:
            check_finite_map(result)
        return [
            self.upsample_map(result, image, refine) if later else result
            for result, image, later in zip(results, images, on_host)
        ]


def _cast_weights(network: DeployedNetwork, dtype: torch.dtype) -> DeployedNetwork:
    """Return a copy with the weights that autocast would cast at every call already in `dtype`."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.to(dtype)
    return network


def _upsample_map(logits: Tensor, image: np.ndarray) -> Tensor:
    return F.interpolate(logits[None, None], image.shape[:2], mode="bilinear")[0, 0].sigmoid()
