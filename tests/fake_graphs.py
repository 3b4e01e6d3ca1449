"""A stub for CUDA graphs on the CPU. As with a real graph, a replay sees only its static tensors."""

import torch
from torch.utils._pytree import tree_flatten

from mmsod.utils.capture_checks import HostSyncDetector


def capture(function, reset=lambda: None):
    for _ in range(2):
        reset()
        outputs = function()

    def replay():
        reset()
        for static, fresh in zip(tree_flatten(outputs)[0], tree_flatten(function())[0]):
            if static is not None:
                static.copy_(fresh)

    return replay, outputs


def install(monkeypatch, capture=capture):
    class StubPool:
        def __init__(self, device):
            self.capture = capture

    monkeypatch.setattr("mmsod.utils.cuda_graphs.GraphPool", StubPool)
    monkeypatch.setattr("mmsod.engine.step.supports_cuda_graphs", lambda: True)


class NoHostSync(HostSyncDetector):
    """Fails on an operation that synchronizes with the host, or that starts from a host array."""

    def __init__(self):
        super().__init__(torch.device("cpu"))

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = super().__torch_dispatch__(operation, types, args, kwargs)
        is_from_host = operation is torch.ops.aten.lift_fresh.default and args[0].ndim > 0
        assert not self.operations and not is_from_host, operation
        return output
