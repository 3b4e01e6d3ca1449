"""Turning off TF32, in which a GPU runs float32 convolutions by default."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# The settings belong to the whole process.
_LOCK = threading.RLock()


@contextmanager
def disable_tf32() -> Iterator[None]:
    backends = (torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul)
    with _LOCK:
        previous_precisions = [backend.fp32_precision for backend in backends]
        for backend in backends:
            backend.fp32_precision = "ieee"
        try:
            yield
        finally:
            for backend, precision in zip(backends, previous_precisions):
                backend.fp32_precision = precision
