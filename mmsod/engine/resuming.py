"""Finding the run to resume, and refusing what is not the same run."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmengine.dist import is_main_process
from mmseg.registry import DATASETS

from mmsod.checkpoint import read_checkpoint, to_plain_data
from mmsod.config_resolution import get_dataset_configs, get_test_pipeline
from mmsod.engine import checkpoint_config
from mmsod.engine.dataset_inspection import compute_data_digest
from mmsod.engine.distributed import broadcast_from_rank_zero
from mmsod.engine.work_directory import list_step_checkpoints
from mmsod.errors import ConfigError, InputError
from mmsod.utils.config_tree import find_first_difference, list_dicts

_LENGTH_KEYS = ("end", "T_max", "milestones", "total_steps")


class ResumePoint(NamedTuple):
    path: Path
    meta: dict


def find_run(cfg: Config, overrides: dict[str, Any]) -> ResumePoint | None:
    """Return the work directory's last checkpoint, and copy into `cfg` what that run must keep."""
    latest = list_step_checkpoints(cfg.work_dir)[-1:] if is_main_process() else []
    found = broadcast_from_rank_zero([(path, read_checkpoint(path)["meta"]) for path in latest])
    if not found:
        return None
    path, meta = found[0]
    if "iter" not in meta:
        raise InputError(
            f"{path} has no training state to resume. Start from it with `load_from` and another `work_dir`"
        )
    if checkpoint_config.may_have_changed(cfg, meta):
        checkpoint_config.copy_training_config(cfg, meta, path, overrides)
    stored_config = meta.get("mmsod_config", {})
    cfg.split_version = stored_config.get("split_version", 1)
    if not stored_config.get("resume", True):  # releases up to 0.2 overwrote `load_from` on resuming
        cfg.load_from = stored_config.get("load_from")
    return ResumePoint(path, meta)


def _get_legacy_run_identity(meta: dict) -> dict:
    """Release 0.1 stored only where the data was. If it is still there, it can be compared."""
    dataset = meta.get("mmsod_config", {}).get("train_dataloader", {}).get("dataset", {})
    if dataset.get("type") != "PairDataset":
        return {}
    try:
        return dict(data=compute_data_digest(DATASETS.build(dict(dataset, pipeline=[], split_version=1))))
    except InputError:
        return {}


def check_same_data(now: dict, meta: dict, source: Path) -> None:
    before = meta.get("run") or _get_legacy_run_identity(meta)
    if before.get("data", now["data"]) != now["data"]:
        raise create_run_mismatch_error(source, "it was trained on other images or masks")
    if before.get("batch", now["batch"]) != now["batch"]:
        raise create_run_mismatch_error(source, f"a step had {before['batch']} images, not {now['batch']}")


def check_same_recipe(config: Config, meta: dict, source: Path) -> None:
    if "mmsod_config" not in meta:
        return
    before, now = (
        _get_run_settings(meta["mmsod_config"]),
        _get_run_settings(to_plain_data(config.to_dict())),
    )
    for setting in before:
        if difference := find_first_difference(before[setting], now[setting], setting):
            raise create_run_mismatch_error(source, difference)


def create_run_mismatch_error(source: Path, difference: str) -> ConfigError:
    return ConfigError(
        f"{source} is from another run: {difference}. Resume with that run's config and data, or start a "
        f"new run from it with `load_from` {source} and another `work_dir`"
    )


def _get_run_settings(config: dict) -> dict[str, Any]:
    """Not its length, its paths, its logging or how it is tuned for a machine."""
    config = copy.deepcopy(config)
    for scheduler in list_dicts(config.get("param_scheduler")):
        for key in _LENGTH_KEYS:
            scheduler.pop(key, None)
    evaluator = config.get("val_evaluator") or config.get("test_evaluator")
    transforms = [
        transform
        for dataset in get_dataset_configs(config, "train")
        for transform in dataset.get("pipeline", [])
    ]
    saving = (config.get("default_hooks") or {}).get("checkpoint") or {}
    return {
        "the metric": " and ".join(str(metric.get("type")) for metric in list_dicts(evaluator)),
        "model": dict(config["model"], pretrained=None),
        "train_pipeline": [dict(transform, scenes=None) for transform in transforms],
        "test_pipeline": get_test_pipeline(config),
        "optim_wrapper": dict(config["optim_wrapper"], type=None, loss_scale=None),
        "param_scheduler": config.get("param_scheduler"),
        "`auto_scale_lr.enable`": bool((config.get("auto_scale_lr") or {}).get("enable")),
        "save_best": saving.get("save_best", "auto"),
    }
