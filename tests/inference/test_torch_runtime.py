"""The GPU code of the torch engine, on the CPU with stubs."""

import contextlib
import itertools
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmsod import Predictor
from mmsod.deploy.network import load_network
from mmsod.inference.runtimes.device_resize import create_resampling_matrix
from mmsod.inference.runtimes.pytorch import TorchRuntime
from mmsod.utils.cuda_graphs import GraphPool
from mmsod.utils.tf32 import disable_tf32
from tests import fake_graphs

CPU = torch.device("cpu")


@given(st.integers(1, 400), st.integers(1, 120), st.sampled_from(Image.Resampling))
def test_resampling_matrix_matches_pillow(length, new_length, resample):
    expected = Image.fromarray(np.eye(length, dtype=np.float32)).resize((new_length, length), resample)
    np.testing.assert_array_equal(create_resampling_matrix(length, new_length, resample.name, CPU), expected)


def test_resampling_matrix_needs_no_quadratic_host_memory():
    tracemalloc.start()
    create_resampling_matrix(2000, 448, "lanczos", CPU)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2000 * 2000


def capture_stale_graph(function, reset=None):
    return lambda: None, function()


def fail_capture(function, reset=None):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("capture", "reason"),
    [(capture_stale_graph, "the logits differ"), (fail_capture, "operation not permitted")],
)
def test_faulty_graph_is_logged_and_not_used(capture, reason, checkpoint, monkeypatch, caplog):
    fake_graphs.install(monkeypatch, capture)
    runtime = TorchRuntime(load_network(checkpoint), force_float32=True, throughput=False)
    expected = runtime(runtime.spec.create_sample_batch())
    runtime.capture_graphs()
    assert f"cuda_graph failed ({reason}" in caplog.text
    np.testing.assert_array_equal(runtime(runtime.spec.create_sample_batch()), expected)


def test_auto_device_falls_back_and_explicit_cuda_raises(checkpoint, monkeypatch, caplog):
    def raise_missing_kernel(*arguments):
        raise RuntimeError(
            "CUDA error: no kernel image is available\nCUDA kernel errors might be asynchronous"
        )

    monkeypatch.setattr("mmsod.inference.runtimes.factory.count_gpus", lambda: 1)
    monkeypatch.setattr("torch.cuda.Stream", raise_missing_kernel)
    assert Predictor(checkpoint).runtime.name.startswith("openvino")
    assert caplog.messages == [
        "The GPU is unusable (CUDA error: no kernel image is available); falling back to the CPU"
    ]
    with pytest.raises(RuntimeError, match="no kernel image"):
        Predictor(checkpoint, device="cuda")


def test_each_pool_captures_on_a_stream_of_its_own(monkeypatch):
    streams = [SimpleNamespace(id=index, device=CPU, wait_stream=lambda other: None) for index in range(3)]
    allocation_order = itertools.cycle([streams[1], streams[1], streams[2]])
    capture_streams = []

    def enter_capture(graph, pool=None, stream=None, **options):
        capture_streams.append(stream)
        return contextlib.nullcontext()

    stubs = dict(
        Stream=lambda device: next(allocation_order),
        current_stream=lambda device: streams[0],
        stream=contextlib.nullcontext,
        graph=enter_capture,
        graph_pool_handle=object,
        CUDAGraph=lambda: SimpleNamespace(replay=None),
    )
    for name, stub in stubs.items():
        monkeypatch.setattr(torch.cuda, name, stub)
    first, second = GraphPool(CPU), GraphPool(CPU)
    for pool in (first, second, first):
        pool.capture(lambda: None)
    assert capture_streams == [streams[1], streams[2], streams[1]]


def test_disable_tf32_restores_the_callers_setting():
    matmul = torch.backends.cuda.matmul
    previous, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with disable_tf32():
            assert matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = previous
