"""The optimizer wrapper for bfloat16, and the optimizer state that a fused step needs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import get_device
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import nn
from torch.optim import Optimizer


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """Autocast on the CPU too, which `AmpOptimWrapper` rejects. bfloat16 needs no loss scaling.

    Args:
        kwargs: Those of MMEngine's `OptimWrapper`, such as `clip_grad` and `accumulative_counts`.
    """

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(get_device(), torch.bfloat16):
            yield


def prepare_optimizer(optimizer: Optimizer) -> None:
    _merge_param_groups(optimizer)
    _start_momentum_at_zero(optimizer)


def _start_momentum_at_zero(optimizer: Optimizer) -> None:
    """Fused SGD leaves its momentum unset, as whatever that memory held, if a loss scaler skips step one."""
    for group in optimizer.param_groups:
        if isinstance(optimizer, torch.optim.SGD) and group.get("fused") and group["momentum"]:
            for parameter in group["params"]:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


def _merge_param_groups(optimizer: Optimizer) -> None:
    """`paramwise_cfg` gives each tensor its own group, but a fused step only fuses within a group."""
    merged: dict[str, dict] = {}
    for group in optimizer.param_groups:
        settings = {**group, "params": []}
        merged.setdefault(repr(sorted(settings.items())), settings)["params"] += group["params"]
    optimizer.param_groups[:] = merged.values()


def adapt_optimizer_state(wrapper: OptimWrapper, saved: dict) -> None:
    """Give a saved state this run's flags and memory layout. A fused step ignores strides."""
    if not isinstance(wrapper, AmpOptimWrapper):
        saved.pop("loss_scaler", None)
    for group, saved_group in zip(wrapper.optimizer.param_groups, saved["param_groups"]):
        saved_group.update({flag: group[flag] for flag in ("fused", "foreach") if flag in group})
        for parameter, index in zip(group["params"], saved_group["params"]):
            state = saved["state"].get(index, {})
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.ndim == 4:
                    state[name] = torch.empty_like(parameter).copy_(value)
