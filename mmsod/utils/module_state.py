"""The state that a forward pass can read or change, apart from its inputs and the weights."""

import pickle
import random

import numpy as np
import torch
from torch import nn


class ScalarAttributes:
    """The modules' Python numbers and flags. A CUDA graph holds them as constants."""

    def __init__(self, model: nn.Module) -> None:
        self._entries = [
            (module, name, value)
            for module in model.modules()
            for name, value in vars(module).items()
            if isinstance(value, int | float)
        ]

    def find_changed(self) -> str | None:
        """Return the name of an attribute that has been assigned another value, if there is one."""
        for module, name, value in self._entries:
            current = module.__dict__[name]
            if current is not value and current != value:
                return f"{type(module).__name__}.{name}"
        return None

    def restore(self) -> None:
        for module, name, value in self._entries:
            module.__dict__[name] = value


class ModuleState:
    """A snapshot of a model's buffers and scalar attributes, and of the global random generators."""

    def __init__(self, model: nn.Module) -> None:
        self.device = next(model.parameters()).device
        self.buffers = {name: (buffer, buffer.clone()) for name, buffer in model.named_buffers()}
        self.attributes = ScalarAttributes(model)
        self._python_state, self._numpy_state = random.getstate(), np.random.get_state()
        self._cpu_state = torch.get_rng_state()
        self._cuda_state = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None

    def find_used_host_generator(self) -> str | None:
        """Return the name of a generator outside the device that has advanced since the snapshot."""
        if random.getstate() != self._python_state:
            return "random"
        if pickle.dumps(np.random.get_state()) != pickle.dumps(self._numpy_state):
            return "numpy.random"
        if self._cuda_state is not None and not torch.equal(torch.get_rng_state(), self._cpu_state):
            return "torch's CPU generator"
        return None

    @torch.no_grad()
    def restore(self) -> None:
        for buffer, saved in self.buffers.values():
            buffer.copy_(saved)
        self.attributes.restore()
        random.setstate(self._python_state)
        np.random.set_state(self._numpy_state)
        torch.set_rng_state(self._cpu_state)
        if self._cuda_state is not None:
            torch.cuda.set_rng_state(self._cuda_state, self.device)
