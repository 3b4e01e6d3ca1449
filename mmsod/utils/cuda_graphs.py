"""Capturing a function's GPU work once, to replay it with a single launch."""

import threading
import weakref
from collections.abc import Callable

import torch

_WARM_UP_CALLS = 3
_TORCH_STREAM_COUNT = 32
# Only one capture can be underway in a process.
_CAPTURE_LOCK = threading.Lock()
_LIVE_POOLS: "weakref.WeakSet[GraphPool]" = weakref.WeakSet()


class GraphPool:
    """The stream and memory of one owner's graphs, of which only one is replayed and read at a time.

    cuBLAS keeps one workspace for each stream, so graphs of different owners must not share a capture stream:
    https://github.com/pytorch/pytorch/issues/87894
    """

    def __init__(self, device: torch.device) -> None:
        with _CAPTURE_LOCK:
            self._stream = _get_unused_stream(device)
            _LIVE_POOLS.add(self)
        self._memory = torch.cuda.graph_pool_handle()

    def capture[Outputs](
        self, function: Callable[[], Outputs], reset: Callable[[], None] = lambda: None
    ) -> tuple[Callable[[], None], Outputs]:
        """Return a callable that replays `function`, and the outputs that each replay overwrites.

        `function` must read its inputs from static tensors. `reset` runs before each call of it.
        """
        caller_stream = torch.cuda.current_stream(self._stream.device)
        graph = torch.cuda.CUDAGraph()
        # This context also restores the caller's stream after a failed capture, which torch does not.
        with _CAPTURE_LOCK, torch.cuda.stream(self._stream):
            self._stream.wait_stream(caller_stream)
            try:
                for _ in range(_WARM_UP_CALLS):  # lets cuDNN select its kernels
                    reset()
                    function()
            finally:
                caller_stream.wait_stream(self._stream)
            reset()
            # Other threads pin memory or replay meanwhile, which the default mode treats as an error.
            with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                outputs = function()
        return graph.replay, outputs


def _get_unused_stream(device: torch.device) -> torch.cuda.Stream:
    """torch allocates streams round-robin from a fixed set, so a new one can be in use already."""
    used_streams = [pool._stream for pool in _LIVE_POOLS]
    for _ in range(_TORCH_STREAM_COUNT):
        if (stream := torch.cuda.Stream(device)) not in used_streams:
            return stream
    raise RuntimeError(f"all {_TORCH_STREAM_COUNT} streams of {device} belong to other CUDA graphs")
