"""What the benchmarks share."""

import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from mmsod.utils.hardware import get_cpu_name
from mmsod.utils.parallel import count_usable_cores

ROOT = Path(__file__).parent.parent
PAPER_NETWORKS = ("cpd_vgg16_duts", "cpd_r50_duts", "itsd_vgg16_duts", "itsd_r50_duts")
MMSOD = (sys.executable, "-m", "mmsod")

logging.disable(logging.INFO)  # MMEngine would list every initialized tensor


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def run_command(*arguments: object) -> Run:
    """Wall time, and the main process's peak resident memory."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    while True:
        peak = max(peak, process.memory_info().rss)
        try:
            errors = process.communicate(timeout=0.02)[1]
            break
        except subprocess.TimeoutExpired:
            continue
    if process.returncode:
        sys.exit(errors)
    return Run(time.perf_counter() - start, peak / 1e6)


def print_header(*columns: str) -> None:
    print(f"\n{get_cpu_name()}, {count_usable_cores()} cores\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells: object) -> None:
    texts = [
        format(cell, ".3g" if cell < 100 else ".0f") if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def print_mean_ratio(label: str, ratios: Iterable[float]) -> None:
    print(f"{label}: {statistics.geometric_mean(ratios):.2f}x (geometric mean)")


def link_copies(files: Sequence[Path], directory: Path, count: int) -> Path:
    """A directory of `count` links that cycle through the files."""
    directory.mkdir(parents=True)
    for index in range(count):
        source = files[index % len(files)]
        (directory / f"{index:06d}{source.suffix}").symlink_to(source.resolve())
    return directory
