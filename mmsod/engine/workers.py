"""Data loader worker processes: their number, their start-up, and how batches and errors leave them."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine.device import get_device
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import worker as torch_worker

from mmsod.engine.distributed import count_local_ranks
from mmsod.errors import InputError
from mmsod.utils.allocator import reuse_freed_memory
from mmsod.utils.parallel import count_usable_cores

# srun passes SIGUSR1 on to its tasks, where SIGTERM makes it kill them.
STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
)
_SHARED_BYTES_PER_WORKER = 2**28


def get_worker_count(training: bool) -> int:
    """A GPU takes what a dozen cores can decode. On a CPU, workers compete with the network."""
    cores = max(count_usable_cores() // count_local_ranks(), 1)
    if get_device() == "cpu":
        return min(cores, 2)
    return max(min(cores - 1, 12 if training else 4), 1)


def has_shared_memory_for(workers: int) -> bool:
    if not Path("/dev/shm").is_dir():
        return True
    return shutil.disk_usage("/dev/shm").free > _SHARED_BYTES_PER_WORKER * workers * count_local_ranks()


class PipedBatch:
    """Leaves a worker through its pipe instead of through shared memory, and arrives as the plain batch."""

    def __init__(self, collate: Callable, samples: list) -> None:
        self.pickled = pickle.dumps(collate(samples))

    def __reduce__(self) -> tuple:
        return pickle.loads, (self.pickled,)


def start_parent_watchdog(start: Callable[[int], None] | None, worker: int) -> None:
    """If the parent is killed, a worker would wait for ever to write a batch into its full pipe."""

    def watch_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch_parent, args=[multiprocessing.parent_process()], daemon=True).start()
    if start:
        start(worker)


def start_training_worker(seed_worker: Callable[[int], None] | None, worker: int) -> None:
    # Ctrl-C and Slurm signal every process. A worker that died then would stop the step being saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    reuse_freed_memory()
    if seed_worker:
        seed_worker(worker)


class _InputErrorWrapper(ExceptionWrapper):
    """torch re-raises a worker's error with its traceback as the message. An `InputError` keeps its own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        error = sys.exception()
        self.input_error = error if isinstance(error, InputError) else None

    def reraise(self) -> None:
        if self.input_error is None:
            return super().reraise()
        self.input_error.add_note(self.exc_msg)
        raise self.input_error


def preserve_input_errors(initialize: Callable[[int], None] | None, worker: int) -> None:
    torch_worker.ExceptionWrapper = _InputErrorWrapper
    if initialize:
        initialize(worker)
