"""Ordered work on all cores: on threads for steps that release the GIL, or else in processes."""

import functools
import math
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from mmsod.utils.allocator import reuse_freed_memory


@functools.cache
def count_usable_cores() -> int:
    """Those that this process may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, read_cpu_quota(Path("/sys/fs/cgroup")) or cores)


def limit_torch_threads() -> None:
    """torch counts the machine's cores, even where a container's quota allows far fewer."""
    import torch

    if torch.get_num_threads() > count_usable_cores():
        torch.set_num_threads(count_usable_cores())


def read_cpu_quota(cgroup: Path) -> int | None:
    """In whole cores. Version 2 of control groups has one file for it, and version 1 has two."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no quota is written 'max' or -1
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    get_memory_fraction: Callable[[Item], float] = lambda item: 0,
) -> Iterator[Result]:
    """Like `Executor.map`, but it reads only a few items ahead, so that memory stays flat.

    `get_memory_fraction` gives an item's fraction of the memory. The fractions of pending items add up
    to at most 1, unless there is only one.
    """
    threads = threads or min(count_usable_cores(), 16)
    pending: deque[Future[Result]] = deque()
    memory_fractions: deque[float] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            memory_fractions.append(get_memory_fraction(item))
            while pending and (len(pending) > 2 * threads or sum(memory_fractions) > 1):
                memory_fractions.popleft()
                yield pending.popleft().result()
            pending.append(pool.submit(function, item))
        while pending:
            yield pending.popleft().result()


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """For many small items. `function` must be importable."""
    chunks = (items[start : start + 16] for start in range(0, len(items), 16))
    workers = min(count_usable_cores(), 32)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _initialize_process) as pool:
        for results in map_in_threads(
            lambda chunk: pool.submit(_map_chunk, function, chunk).result(), chunks, 2 * workers
        ):
            yield from results


def _initialize_process() -> None:
    import cv2

    cv2.setNumThreads(0)
    reuse_freed_memory()


def _map_chunk[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [function(item) for item in items]
