"""The training loop: it resumes at once, repeats exactly, and stops safely."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import barrier
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import LOOPS
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmsod.datasets.sampler import ResumableSampler, derive_seed
from mmsod.engine.async_losses import ReportQueue
from mmsod.engine.step import build_step
from mmsod.engine.workers import STOP_SIGNALS, start_training_worker
from mmsod.errors import InputError, TrainingStopped

# How many steps the host may run ahead of the device.
STEPS_AHEAD = {"cuda": 2}


@LOOPS.register_module()
class ResumableTrainLoop(IterBasedTrainLoop):
    """All randomness follows from the seed and the step, so a checkpoint needs no generator state.

    Args:
        max_iters: The number of steps.
        kwargs: Those of MMEngine's `IterBasedTrainLoop`: `val_interval`, `dynamic_intervals`, and
            `val_begin`, which at 0 also scores the starting weights.
    """

    def __init__(self, runner: Runner, dataloader: DataLoader | dict, max_iters: int, **kwargs: Any) -> None:
        loader = runner.build_dataloader(dataloader, seed=runner.seed)
        if not isinstance(loader.sampler, ResumableSampler):
            raise InputError(
                "ResumableTrainLoop cannot seek in this sampler or batch_sampler. "
                "Use ResumableSampler alone, or IterBasedTrainLoop"
            )
        loader.worker_init_fn = partial(start_training_worker, loader.worker_init_fn)
        # The base class starts iterating at once, before the step to resume from is known.
        super().__init__(runner, DataLoader(loader.dataset), max_iters, **kwargs)
        self.dataloader = loader
        self._reports, self._steps_ahead = ReportQueue(), STEPS_AHEAD.get(get_device(), 0)
        self._signalled, self._last_step = False, max_iters

    def run(self) -> nn.Module:
        runner = self.runner
        runner.call_hook("before_train")
        # Step 0 gives the score for fine-tuning to beat. A later step's checkpoint precedes its validation,
        # which a killed run may not have finished.
        if self._is_validation_due():
            runner.val_loop.run()
        if self.iter < self.max_iters:
            runner.call_hook("before_train_epoch")
            self._run_steps()
            runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _run_steps(self) -> None:
        runner = self.runner
        self.dataloader.sampler.seek(self.iter, self.dataloader.batch_size, runner.seed)
        self._step = build_step(runner)
        runner.model.train()
        with self._catch_signals(), self._open_batches() as batches:
            while self.iter < self.max_iters and not self.stop_training:
                self.run_iter(next(batches))
                self._stop_if_signalled()
                if self._is_validation_due():
                    self.synchronize()
                    runner.call_hook("save_progress")
                    runner.val_loop.run()
                    runner.model.train()

    def _is_validation_due(self) -> bool:
        self._decide_current_val_interval()
        is_scheduled = self.iter % self.val_interval == 0 or self.iter == self.max_iters
        return is_scheduled and self.iter >= self.val_begin and self.runner.val_loop is not None

    def run_iter(self, data_batch: Any) -> None:
        runner, step = self.runner, self.iter + 1
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=data_batch)
        torch.manual_seed(derive_seed(int(runner.seed), "step", self.iter, runner.rank))
        self._reports.push_report(step, self._step(data_batch), self._signalled)

        *earlier, latest = self._pop_losses(0 if step == self._last_step else self._steps_ahead) or [None]
        self._log_losses(earlier)
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=data_batch, outputs=latest)
        self._iter = step

    def synchronize(self) -> None:
        """Wait for the steps so far, and stop if one diverged. This comes before anything is saved."""
        self._log_losses(self._pop_losses(0))

    def _pop_losses(self, max_pending: int) -> list:
        reports = self._reports.pop_reports(max_pending)
        for report in reports:
            if report.diverged:
                raise TrainingStopped(
                    f"the loss is not finite at step {report.step}. Earlier checkpoints are untouched: "
                    "try `resume=True` with `tuning=None`, or a new run at a lower learning rate"
                )
            if report.signalled:  # by then every rank has read this report, whoever read it early
                self._last_step = min(self._last_step, report.step + self._steps_ahead)
        return [report.losses for report in reports]

    def _log_losses(self, steps: list[dict[str, Tensor]]) -> None:
        for losses in steps:
            self.runner.message_hub.update_scalars({f"train/{name}": value for name, value in losses.items()})

    def _stop_if_signalled(self) -> None:
        if self._last_step <= self.iter < self.max_iters:
            self.runner.call_hook("save_progress")
            barrier()  # launchers kill every rank once one has ended
            raise TrainingStopped(f"interrupted, and saved at step {self.iter}. Continue with `resume=True`")

    @contextmanager
    def _open_batches(self) -> Iterator[Iterator]:
        batches = iter(self.dataloader)
        try:
            yield batches
        finally:
            # Workers ignore the SIGTERM with which Python would end them at exit.
            if self.dataloader.num_workers:
                batches._shutdown_workers()

    @contextmanager
    def _catch_signals(self) -> Iterator[None]:
        def handle_signal(number: int, frame: Any) -> None:
            self._signalled = True

        catchable = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        handlers = {number: signal.signal(number, handle_signal) for number in catchable}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
