"""Detecting host-side behavior that a CUDA graph would freeze, which one correct replay cannot rule out."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from mmsod.utils.module_state import ModuleState

_DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_HOST_GENERATOR_TYPES = (random.Random, np.random.Generator, np.random.RandomState)


class NotCapturableError(RuntimeError):
    """The network's work depends on the host, so no CUDA graph of it is valid."""


class HostSyncDetector(TorchDispatchMode):
    """Lists the operations that read a value from `device`, or whose output shape depends on one."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.operations: list[str] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        output = operation(*args, **(kwargs or {}))
        reads_device = bool(args) and isinstance(args[0], Tensor) and args[0].device == self.device
        if reads_device and self._synchronizes(operation, args, output):
            self.operations.append(str(operation))
        return output

    def _synchronizes(self, operation: Any, args: tuple, output: Any) -> bool:
        if operation is torch.ops.aten.index.Tensor:  # tagged as dynamic even for integer indices
            return any(index is not None and index.dtype == torch.bool for index in args[1])
        if operation is torch.ops.aten._to_copy.default:
            return output.device != self.device
        return not _DATA_DEPENDENT_TAGS.isdisjoint(operation.tags)


def check_capturable(model: nn.Module, run_model: Callable[[], Any]) -> None:
    """Call `run_model` once, and raise `NotCapturableError` if its work depends on the host."""
    for module in model.modules():
        if any(isinstance(value, _HOST_GENERATOR_TYPES) for value in vars(module).values()):
            raise NotCapturableError(f"{type(module).__name__} has a random generator on the host")
    state = ModuleState(model)
    with HostSyncDetector(state.device) as detector:
        run_model()
    # Other threads use the global generators beside a model in evaluation mode.
    generator = state.find_used_host_generator() if model.training else None
    if generator:
        raise NotCapturableError(f"the network draws random numbers on the host, from {generator}")
    if attribute := state.attributes.find_changed():
        raise NotCapturableError(f"the network modifies {attribute}")
    if detector.operations:
        raise NotCapturableError(f"{detector.operations[0]} synchronizes with the host")
