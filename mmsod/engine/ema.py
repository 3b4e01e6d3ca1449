"""Weight averaging that costs the host one call."""

import torch
from mmengine.model import MomentumAnnealingEMA
from mmseg.registry import MODELS
from torch import nn


@MODELS.register_module()
class FusedAnnealingEMA(MomentumAnnealingEMA):
    """MMEngine's average, with its step count on the host and one fused update for all tensors.

    Args:
        kwargs: Those of `MomentumAnnealingEMA`: `momentum`, `gamma`, `interval` and `update_buffers`.
    """

    def update_parameters(self, model: nn.Module) -> None:
        steps = int(self.steps)
        if steps == 0 or not self.update_buffers:
            return super().update_parameters(model)
        if steps % self.interval == 0:
            current = model.state_dict()
            keys = [key for key, tensor in self.avg_parameters.items() if tensor.is_floating_point()]
            momentum = max(self.momentum, self.gamma / (self.gamma + steps))
            averages = [self.avg_parameters[key] for key in keys]
            torch._foreach_lerp_(averages, [current[key] for key in keys], momentum)
        self.steps += 1
