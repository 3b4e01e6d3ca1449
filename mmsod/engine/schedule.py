"""A learning-rate schedule that scales with the run's length."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.optim import _ParamScheduler
from mmseg.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class PiecewiseLR(_ParamScheduler):
    """Interpolates linearly between (fraction of the run, factor) points. A repeated fraction is a jump.

    Changing `train_cfg.max_iters` alone therefore keeps the schedule's shape, on resuming too.

    Args:
        points: Pairs of a fraction of the run, from 0 to 1, and the factor on the learning rate there.
        kwargs: Those of MMEngine's schedulers, such as `by_epoch`, `begin` and `end`.
    """

    def __init__(self, optimizer: Any, points: Sequence[tuple[float, float]], **kwargs: Any) -> None:
        self.fractions, self.factors = (list(column) for column in zip(*points))
        super().__init__(optimizer, "lr", **kwargs)

    def _get_value(self) -> list[float]:
        factor = float(np.interp(self.last_step / (self.end - self.begin), self.fractions, self.factors))
        return [base * factor for base in self.base_values]

    def load_state_dict(self, state_dict: dict) -> None:
        self._global_step = state_dict["_global_step"] - 1
        self.last_step = max(self._global_step - self.begin, -1)
        self.step()
