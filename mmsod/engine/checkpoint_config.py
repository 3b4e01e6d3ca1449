"""When a checkpoint's own model and recipe hold over the config that it is used with."""

import copy
from pathlib import Path
from typing import Any

from mmengine import Config

from mmsod import __version__
from mmsod.checkpoint import check_type_names, get_config_name
from mmsod.config_resolution import (
    get_dataset_configs,
    get_test_pipeline,
    remove_default_values,
    remove_derived_values,
)
from mmsod.data.layouts import to_spec_list
from mmsod.paths import CONFIG_ROOT

_TRAINING_KEYS = (
    *("optim_wrapper", "param_scheduler", "custom_hooks", "holdout", "auto_scale_lr"),
    *("batch_size", "train_factors", "train_pipeline"),
)


def _get_config_directory(config: Config) -> Path:
    return Path(config.filename or ".").resolve().parent


def is_bundled(config: Config) -> bool:
    """These configs change whenever a bundled model does."""
    return _get_config_directory(config) == CONFIG_ROOT.resolve() / "bundled"


def may_have_changed(config: Config, meta: dict) -> bool:
    """Whether the checkpoint was trained under this config's name, and mmsod may have changed that since."""
    if "mmsod_config" not in meta or get_config_name(meta) != Path(config.filename or "").stem:
        return False
    is_shipped = _get_config_directory(config).parent == CONFIG_ROOT.resolve()
    return is_shipped or _get_recipe_release(meta) != __version__


def _get_recipe_release(meta: dict) -> str:
    return meta["mmsod_config"].get("recipe_release", meta["mmsod_version"])


def copy_model_config(config: Config, meta: dict, source: Path, overrides: dict[str, Any]) -> None:
    """Copy the checkpoint's network and test pipeline into `config`, then apply `overrides` again."""
    stored = copy.deepcopy(meta["mmsod_config"])
    pipeline = get_test_pipeline(stored)
    check_type_names([stored["model"], pipeline], source)
    changes = {"model": dict(stored["model"], _delete_=True), "test_pipeline": pipeline}
    for transform in pipeline:
        if transform["type"] == "ResizePhoto" and "resize" not in changes:
            changes["resize"] = dict(transform, scale=tuple(transform.pop("scale")), _delete_=True)
            transform.pop("resample", None)
    for dataset in get_dataset_configs(config, "test"):
        dataset["pipeline"] = None
    config.merge_from_dict(changes)
    config.merge_from_dict(overrides)


def _list_name_flags(dataset: dict) -> list[bool]:
    """For each entry of `sets`, whether it is a published dataset's name."""
    return [isinstance(spec, str) for spec in to_spec_list(dataset.get("sets", {}))]


def copy_training_config(config: Config, meta: dict, source: Path, overrides: dict[str, Any]) -> None:
    """Also copy how the checkpoint was being trained, but not the paths of its data."""
    copy_model_config(config, meta, source, {})
    # Values that equal their defaults are derived again, so that overrides of the settings reach them.
    stored = remove_default_values(meta["mmsod_config"])
    stored_datasets = get_dataset_configs(stored, "train")
    pipelines = [dataset.get("pipeline") for dataset in stored_datasets]
    check_type_names([pipelines, [stored.get(key) for key in _TRAINING_KEYS]], source)

    vars(config).update(vars(remove_derived_values(config)))
    for key in _TRAINING_KEYS:
        config[key] = stored.get(key)
    for dataset, stored_dataset in zip(get_dataset_configs(config, "train"), stored_datasets):
        dataset["pipeline"] = stored_dataset.get("pipeline")
        # Published datasets' names hold on any machine. A user's own pairs replace them all.
        if all(_list_name_flags(stored_dataset)) and any(_list_name_flags(dataset)):
            dataset["sets"] = stored_dataset["sets"]
    config.train_dataloader.batch_size = stored["train_dataloader"].get("batch_size")
    if meta["iter"] < stored["train_cfg"].get("max_iters", 0):
        config.train_cfg.max_iters = stored["train_cfg"]["max_iters"]
    config.recipe_release = _get_recipe_release(meta)
    config.merge_from_dict({})  # an override may address a derived value
    config.merge_from_dict(overrides)
