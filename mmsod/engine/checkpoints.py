"""When checkpoints are written and removed, and what goes into them."""

import time
from pathlib import Path
from typing import Any

from mmengine.dist import broadcast, master_only
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmseg.registry import HOOKS

from mmsod.checkpoint import create_checkpoint_meta, read_checkpoint, to_plain_data
from mmsod.engine.loop import ResumableTrainLoop
from mmsod.engine.work_directory import BEST_NAME, is_from_run, list_step_checkpoints
from mmsod.errors import InputError, TrainingStopped
from mmsod.io.files import atomic_path
from mmsod.tasks import LOWER_IS_BETTER


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Writes `iter_N.pth` and `best.pth`. Unlike MMEngine's, it removes nothing before the new file is whole.

    Args:
        interval: Steps between checkpoints. One is also written before validating, and at the end.
        by_epoch: Count `interval` in passes over the data. An epoch-based loop saves only between them.
        minutes: The longest time between checkpoints.
        max_keep_ckpts: How many of the latest to keep, or -1 for all.
        save_best: The validation score that chooses `best.pth`: its name, 'auto' for the first, or None.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = 2000,
        minutes: float = 15,
        max_keep_ckpts: int = 3,
        save_best: str | None = "auto",
        by_epoch: bool = False,
    ) -> None:
        self.interval, self.by_epoch, self.minutes = interval, by_epoch, minutes
        self.max_keep_ckpts, self.save_best = max_keep_ckpts, save_best

    @master_only
    def before_train(self, runner: Runner) -> None:
        self._saved_step, self._saved_at = runner.iter, time.monotonic()
        self._in_epochs = isinstance(runner.train_loop, EpochBasedTrainLoop)
        loader = runner.train_dataloader
        steps_per_epoch = (
            len(loader) if self._in_epochs else len(loader.dataset) / runner.run_identity["batch"]
        )
        self._steps_between = (
            max(round(self.interval * steps_per_epoch), 1) if self.by_epoch else self.interval
        )
        self._ownership: dict[Path, bool] = {}
        best = Path(runner.work_dir, BEST_NAME)
        meta = {}
        if best.exists() and runner.iter > 0:
            if not self._is_from_this_run(best, runner):
                raise InputError(f"{best} is not from this run, which would replace it. Move it elsewhere")
            meta = read_checkpoint(best)["meta"]
        self._best_scores, self._best_step = meta.get("scores", {}), meta.get("iter")
        self._start_scores = meta.get("start_scores") or (self._best_scores if self._best_step == 0 else {})

    def _is_from_this_run(self, path: Path, runner: Runner) -> bool:
        if path not in self._ownership:
            self._ownership[path] = is_from_run(path, runner.seed, runner.run_identity)
        return self._ownership[path]

    def _is_due(self, step: int) -> bool:
        overdue = time.monotonic() - self._saved_at > 60 * self.minutes
        passed_interval = (
            self.interval > 0 and step // self._steps_between > self._saved_step // self._steps_between
        )
        return overdue or passed_interval

    @master_only
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not self._in_epochs and (self._is_due(runner.iter + 1) or self.is_last_train_iter(runner)):
            self._save_checkpoint(runner, runner.iter + 1)

    @master_only
    def after_train_epoch(self, runner: Runner) -> None:
        if self._in_epochs and (self._is_due(runner.iter) or self.is_last_train_epoch(runner)):
            self._save_checkpoint(runner, runner.iter)

    @master_only
    def save_progress(self, runner: Runner) -> None:
        """The loop calls this between steps."""
        self._save_checkpoint(runner, runner.iter)

    @master_only
    def after_train(self, runner: Runner) -> None:
        self._save_checkpoint(runner, runner.iter)
        runner.logger.info(self._format_summary(Path(runner.work_dir)))

    def _format_summary(self, directory: Path) -> str:
        if not self._best_scores:
            saved = list_step_checkpoints(directory)
            return f"Use {saved[-1]}. Nothing was held out to score it on" if saved else "Nothing was saved"
        name = self._get_best_metric(self._best_scores)
        best = f"{directory / BEST_NAME}: {name} {self._best_scores[name]:.4f}"
        if self._best_step == 0:
            return f"No step improved on the start, so use the starting weights. They are {best}"
        start = f", against {self._start_scores[name]:.4f} at the start" if self._start_scores else ""
        return f"Use {best} at step {self._best_step}{start}"

    def _get_best_metric(self, scores: dict[str, float]) -> str:
        name = next(iter(scores)) if self.save_best in ("auto", None) else str(self.save_best)
        if name not in scores:
            raise InputError(f"save_best is {name!r}, but the scores are {', '.join(scores)}")
        return name

    def _save_checkpoint(self, runner: Runner, step: int) -> None:
        if step == self._saved_step:
            return
        path = Path(
            runner.work_dir, f"epoch_{runner.epoch + 1}.pth" if self._in_epochs else f"iter_{step}.pth"
        )
        runner.save_checkpoint(runner.work_dir, path.name, meta=dict(iter=step), by_epoch=self._in_epochs)
        with atomic_path(path.with_name("last_checkpoint")) as temp_path:
            temp_path.write_text(str(path))
        self._ownership[path] = True
        if self.max_keep_ckpts > 0:
            for old in list_step_checkpoints(runner.work_dir)[: -self.max_keep_ckpts]:
                if self._is_from_this_run(old, runner):
                    old.unlink()
        self._saved_step, self._saved_at = step, time.monotonic()
        runner.logger.info(f"Saved {path}")

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self.save_best or not hasattr(self, "_best_scores"):
            return
        name = self._get_best_metric(metrics)
        if runner.iter == 0:
            self._start_scores = dict(metrics)
        sign = -1 if name.rpartition("/")[2] in LOWER_IS_BETTER else 1
        if name not in self._best_scores or sign * metrics[name] > sign * self._best_scores[name]:
            meta = dict(iter=runner.iter, scores=metrics, start_scores=self._start_scores)
            runner.save_checkpoint(
                runner.work_dir,
                BEST_NAME,
                save_optimizer=False,
                save_param_scheduler=False,
                meta=meta,
                by_epoch=False,
            )
            self._best_scores, self._best_step = dict(metrics), runner.iter
            runner.logger.info(f"Saved best.pth: {name} {metrics[name]:.4f} at step {runner.iter}")


class CheckpointContentHook(Hook):
    """Whichever hook saves, the checkpoint is finite, plain data in mmsod's format."""

    priority = "LOWEST"

    def before_val_epoch(self, runner: Runner) -> None:
        """Validate what rank 0 would save: without SyncBN, each rank has its own statistics."""
        if runner.distributed:
            for buffer in runner.model.buffers():
                broadcast(buffer)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if isinstance(runner.train_loop, ResumableTrainLoop):
            runner.train_loop.synchronize()
        if not all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()):
            raise TrainingStopped(
                f"the weights are not finite at step {checkpoint['meta']['iter']}. "
                "Earlier checkpoints are untouched"
            )
        checkpoint["meta"] = {
            **to_plain_data(checkpoint["meta"]),
            **create_checkpoint_meta(runner.cfg),
            "run": runner.run_identity,
        }
        # The log's history is pickled objects, and is in the log files anyway.
        info = to_plain_data(checkpoint["message_hub"]["runtime_info"])
        checkpoint["message_hub"] = dict(
            log_scalars={}, runtime_info=info, resumed_keys=dict.fromkeys(info, True)
        )
