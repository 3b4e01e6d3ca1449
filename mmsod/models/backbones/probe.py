"""Learning a backbone's structure from one dry run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmsod.errors import ConfigError


class Call(NamedTuple):
    name: str
    module: nn.Module
    output: Any


def create_probe_image() -> Tensor:
    return torch.randn(1, 3, 96, 96, generator=torch.Generator().manual_seed(0))


def check_input_channels(backbone: nn.Module) -> None:
    """Raise unless some convolution takes an RGB image. A backbone without convolutions is accepted."""
    channels = [module.in_channels for module in backbone.modules() if isinstance(module, nn.Conv2d)]
    if channels and 3 not in channels:
        raise ConfigError(
            f"images are read as RGB, so the backbone's in_channels must be 3, got {channels[0]}"
        )


@contextmanager
def dry_run(*modules: nn.Module) -> Iterator[None]:
    """No gradients, no dropout and no change to batch-norm statistics."""
    modes = [module.training for module in modules]
    for module in modules:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in zip(modules, modes):
            module.train(mode)


def trace_calls(backbone: nn.Module, inputs: Tensor) -> tuple[Sequence[Tensor], list[Call]]:
    """The backbone's levels, and its submodules' calls in the order in which they finish."""
    calls: list[Call] = []

    def record_call(name: str, module: nn.Module, arguments: tuple, output: Any) -> None:
        calls.append(Call(name, module, output))

    with ExitStack() as hooks, dry_run(backbone):
        for name, module in backbone.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(record_call, name)))
        return backbone(inputs), calls
