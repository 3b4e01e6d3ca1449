"""Measuring a model on each way of running it."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from mmsod.inference.predictor import Predictor
from mmsod.inference.runtimes.factory import has_torch, is_export
from mmsod.io.spec import read_sample_image
from mmsod.utils.runtimes import has_onnxruntime


class Timing(NamedTuple):
    path: str
    latency_ms: float
    images_per_second: float
    memory_mb: float


def measure_median_seconds(action: Callable[[], object], seconds: float = 2, min_calls: int = 3) -> float:
    """After two warm-up calls."""
    action(), action()
    times: list[float] = []
    while len(times) < min_calls or sum(times) < seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_paths(model: Path, seconds: float) -> Iterator[Timing]:
    """Each in a process of its own, so that its memory is its own."""
    engines = (
        ["openvino"]
        + ["onnxruntime"] * has_onnxruntime()
        + ["torch"] * (has_torch() and not is_export(model))
    )
    for engine in engines:
        for precision in ("auto", "float32"):
            if engine == "openvino":
                _run_in_new_process(_compile_model, model, engine, precision)
            timing = _run_in_new_process(_time_path, model, engine, precision, seconds)
            yield timing
            if not timing.path.endswith("float16"):
                break


def _run_in_new_process(function: Callable, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _compile_model(model: Path, engine: str, precision: str) -> None:
    for throughput in (False, True):
        Predictor(model, engine, precision, throughput=throughput)


def _time_path(model: Path, engine: str, precision: str, seconds: float) -> Timing:
    image = read_sample_image()
    predictor = Predictor(model, engine, precision)
    latency = measure_median_seconds(lambda: predictor(image), seconds)
    memory = psutil.Process().memory_info().rss
    predictor = Predictor(model, engine, precision, throughput=True)
    count = max(8, round(seconds / latency))
    predictor([image] * 4)
    start = time.perf_counter()
    for _ in predictor.stream([image] * count):
        pass
    return Timing(predictor.runtime.name, 1000 * latency, count / (time.perf_counter() - start), memory / 1e6)
