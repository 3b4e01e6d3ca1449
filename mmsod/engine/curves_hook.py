"""Keeping `curves.png` up to date in the work directory."""

import json
import subprocess
import sys
import time
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmsod.io.provenance import is_unedited_output
from mmsod.scoring import training_curves

_MAX_POINT_COUNT = 300
_REDRAW_INTERVAL = 30  # seconds


class CurvesHook(Hook):
    """Records the curves' points. While training runs, another process draws them."""

    priority = "BELOW_NORMAL"
    _history_path: Path | None = None
    _process: subprocess.Popen | None = None

    @master_only
    def before_train(self, runner: Runner) -> None:
        self._history_path = Path(runner.log_dir, training_curves.HISTORY_NAME)
        self._interval = max(runner.max_iters // _MAX_POINT_COUNT, 1)
        self._last_draw_time = time.monotonic()
        self._append_row(start=runner.iter)

    @master_only
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        step = runner.iter + 1
        if step % self._interval == 0:
            losses = {
                key.removeprefix("train/"): float(values.mean(self._interval))
                for key, values in runner.message_hub.log_scalars.items()
                if key.startswith("train/") and "loss" in key
            }
            learning_rate = max(max(rates) for rates in runner.optim_wrapper.get_lr().values())
            self._append_row(step=step, loss=losses, lr=dict(lr=float(learning_rate)))
        is_idle = self._process is None or self._process.poll() is not None
        if is_idle and time.monotonic() - self._last_draw_time > _REDRAW_INTERVAL:
            command = [
                sys.executable,
                "-m",
                training_curves.__name__,
                runner.work_dir,
                _get_output_path(runner),
            ]
            self._process, self._last_draw_time = subprocess.Popen(command), time.monotonic()

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        scores = {
            name: float(value)
            for name, value in metrics.items()
            if isinstance(value, Real) and "time" not in name
        }
        self._append_row(step=runner.iter, val=scores)

    @master_only
    def after_train(self, runner: Runner) -> None:
        if self._process:
            self._process.wait()
        training_curves.draw_curves(Path(runner.work_dir), _get_output_path(runner))

    def _append_row(self, **row: Any) -> None:
        if self._history_path:
            with self._history_path.open("a") as file:
                print(json.dumps(row), file=file)


def _get_output_path(runner: Runner) -> Path:
    """In the log's directory, if the work directory has another file of that name."""
    path = Path(runner.work_dir, "curves.png")
    return path if not path.exists() or is_unedited_output(path) else Path(runner.log_dir, path.name)
