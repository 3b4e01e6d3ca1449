"""What the terminal shows of a run, and config mistakes in a sentence."""

import dataclasses
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine import Config
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import OPTIMIZERS

from mmsod.errors import ConfigError

# Hundreds of lines that would bury the progress and the scores. The log file keeps them.
_LOG_FILE_ONLY = re.compile(
    r'\n-----|Config:|Hooks will be|paramwise_options|Distributed training is not used|"FileClient"'
    r'|"HardDiskBackend"|\S+ is skipped since its requires_grad|The prefix is not set'
    r"|The dataset metainfo from the resumed|Failed to search registry"
)
_TYPO = re.compile(
    r"\S+ is not in the \S+ registry|\S+ got an unexpected keyword argument '\w+'"
    r"|\S+ missing \d+ required positional arguments?: .*"
    r"|`cfg` or `default_args` must contain the key \"type\""
)


def should_log_to_terminal(record: logging.LogRecord) -> bool:
    return not _LOG_FILE_ONLY.match(str(record.msg))


@contextmanager
def translate_config_errors(config: Config) -> Iterator[None]:
    """An unknown type or key, which MMEngine reports from deep inside a build, becomes a `ConfigError`."""
    source = config.filename or "the config"
    optimizer = (config.get("optim_wrapper") or {}).get("optimizer", {}).get("type")
    if isinstance(optimizer, str) and OPTIMIZERS.get(optimizer) is None:
        raise ConfigError(f"{source}: {optimizer} is no registered optimizer. Check its spelling")
    try:
        yield
    except (KeyError, TypeError) as error:
        typo = _TYPO.search(str(error.args[0]) if error.args else "")
        if not typo:
            raise
        raise ConfigError(
            f"{source}: {typo[0]}. Check the spelling, list your own modules in custom_imports, and give "
            "_delete_=True to a component that replaces one of another type"
        ) from error


class RunSummaryHook(Hook):
    """Logs the run's settings and records its config, after all checks have passed."""

    def before_train(self, runner: Runner) -> None:
        if runner.iter >= runner.max_iters:
            runner.logger.info(
                f"No steps are left: this run has done its {runner.iter}. Raise train_cfg.max_iters to go on"
            )
            return
        runner.record_config()
        runner.record_holdout()
        if runner.is_resume_requested and runner.iter == 0:
            runner.logger.info(f"Nothing to resume in {runner.work_dir}: starting at step 0")
        batch = runner.train_dataloader.batch_size or 0
        is_scaled = (runner.auto_scale_lr or {}).get("enable")
        rate = "scaled with that batch" if is_scaled else "as configured (auto_scale_lr.enable scales it)"
        tuning = dataclasses.replace(runner.tuning, precision=runner.tuning.get_autocast_dtype() or "float32")
        runner.logger.info(
            f"Training on {runner.world_size} {get_device()} device(s) x {batch} = "
            f"{runner.world_size * batch} images per step, for {runner.max_iters} steps. "
            f"The learning rate is {rate}. {tuning}"
        )
