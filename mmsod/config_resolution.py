"""Derive the values that MMEngine and MMSeg read from a config's top-level settings.

A config can inherit a value, but cannot refer to one that a later file changes. So a recipe states settings
such as `batch_size` once, and leaves empty the keys that depend on them. `resolve_config` fills those keys
and records them under `derived_keys`. A key that is not in that record is explicit, and is never replaced.
"""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from typing import Any

from mmsod.errors import ConfigError
from mmsod.tasks import TASKS, get_config_task
from mmsod.utils.config_tree import iterate_dicts, list_dicts

RECORD_KEY = "derived_keys"
_PER_VIEW_TRANSFORMS = ("LoadMask", "LoadAnnotations", "PackPair", "PackSegInputs")
# A setting takes effect only through derived keys that match its pattern.
_DERIVED_KEY_PATTERNS = dict(
    batch_size="train_dataloader.batch_size",
    holdout="train_dataloader.*.holdout",
    resize="*_dataloader.*.scale*",
    task="test_evaluator*.type",
    test_pipeline="test_dataloader.*.pipeline",
    train_factors="train_dataloader.*.scales",
    train_pipeline="train_dataloader.*.pipeline",
)

# A dict in the config, a key of it, and the value that the settings give that key.
type Default = tuple[Any, str, Any]


def get_source_datasets(dataset: dict) -> list[Any]:
    """Return the configs of the datasets that read files, below any wrappers."""
    children = dataset.get("datasets") or ([dataset["dataset"]] if "dataset" in dataset else None)
    return [source for child in children for source in get_source_datasets(child)] if children else [dataset]


def get_dataset_configs(config: Any, stage: str) -> list[Any]:
    """`stage` is 'train', 'val' or 'test'."""
    loader = config.get(f"{stage}_dataloader")
    dataset = loader.get("dataset") if isinstance(loader, dict) else None
    return get_source_datasets(dataset) if isinstance(dataset, dict) else []


def get_test_pipeline(config: Any) -> list[dict]:
    """Return the test dataset's pipeline, or the top-level one of a packed file, which has no dataset."""
    datasets = get_dataset_configs(config, "test")
    return (datasets[0].get("pipeline") if datasets else None) or config.get("test_pipeline") or []


def resolve_config[T](config: T) -> T:
    """Return a copy of a config or dict in which every empty key that depends on a setting is filled."""
    resolved: Any = remove_derived_values(config)
    _adapt_sampler_to_loop(resolved)
    filled = []
    for parent, key, value in _iterate_defaults(resolved):
        if parent.get(key) is None:
            parent[key] = copy.deepcopy(value)
            filled.append((parent, key, _compute_digest(parent[key])))
    # One dict can be at several paths, such as a dataset that is concatenated with itself.
    parents = _index_dicts(resolved)
    resolved[RECORD_KEY] = {
        prefix + key: digest
        for parent, key, digest in filled
        for prefix in parents
        if parents[prefix] is parent
    }
    return resolved


def remove_derived_values[T](config: T) -> T:
    """Return a copy with only the explicit values. A derived value that was edited since is explicit."""
    explicit: Any = copy.deepcopy(config)
    record = explicit.pop(RECORD_KEY, None) or {}
    parents = _index_dicts(explicit)
    # Innermost first, since a derived value can contain keys that were filled after it.
    for path in sorted(record, key=len, reverse=True):
        key = path.rpartition(".")[2]
        parent = parents.get(path.removesuffix(key), {})
        if key in parent and _compute_digest(parent[key]) == record[path]:
            parent.pop(key)
    return explicit


def remove_default_values[T](config: T) -> T:
    """Return a copy without the values that equal their defaults. A stored config may have no record."""
    minimal: Any = copy.deepcopy(config)
    minimal.pop(RECORD_KEY, None)
    defaults = [*_iterate_pipelines(minimal), *_iterate_sizes(minimal), *_iterate_batch_size(minimal)]
    redundant = [
        (parent, key)
        for parent, key, value in defaults
        if _compute_digest(parent.get(key)) == _compute_digest(value)
    ]
    for parent, key in redundant:
        parent.pop(key, None)
    return minimal


def mark_explicit(config: Any, options: dict[str, Any], prefix: str = "") -> None:
    """Remove the assigned paths from the record, so that even a value equal to the derived one is kept."""
    record = config.get(RECORD_KEY) or {}
    for key, value in options.items():
        if isinstance(value, dict) and not value.get("_delete_"):  # it is merged key by key
            mark_explicit(config, value, f"{prefix}{key}.")
            continue
        for derived_path in [path for path in record if f"{path}.".startswith(f"{prefix}{key}.")]:
            record.pop(derived_path)


def find_unused_settings(config: Any, settings: Iterable[str]) -> list[str]:
    """Return those top-level settings from which a resolved config derives nothing."""
    record = config.get(RECORD_KEY) or {}
    return [
        setting
        for setting, pattern in _DERIVED_KEY_PATTERNS.items()
        if setting in settings and config.get(setting) and not any(fnmatch(path, pattern) for path in record)
    ]


def check_holdout(config: Any) -> None:
    """Raise if a resolved config has a `holdout` that could not be applied."""
    if (
        config.get("holdout")
        and not _has_validation_dataset(config)
        and (reason := _describe_unsplittable(config))
    ):
        raise ConfigError(reason)


def _has_validation_dataset(config: Any) -> bool:
    return any("type" in dataset for dataset in get_dataset_configs(config, "val"))


def _describe_unsplittable(config: Any) -> str | None:
    for dataset in get_dataset_configs(config, "train"):
        if dataset.get("type") != "PairDataset":
            return f"holdout cannot split a {dataset.get('type')}. Set it to 0, and add a val_dataloader"
        if dataset.get("part") and any(test.get("part") for test in get_dataset_configs(config, "test")):
            return "this config already splits its dataset with `part`, so holdout must be 0"
    return None


def _index_dicts(config: Any) -> dict[str, Any]:
    """Return each dict in the config by the prefix of its keys' dotted paths."""
    return {"".join(f"{key}." for key in path): node for path, node in iterate_dicts(config)}


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(repr(_canonicalize(value)).encode()).hexdigest()[:8]


def _canonicalize(value: Any) -> Any:
    """Remove the differences that storing a config introduces: key order, tuples and keys set to None."""
    if isinstance(value, dict):
        return {key: _canonicalize(value[key]) for key in sorted(value, key=str) if value[key] is not None}
    return [_canonicalize(item) for item in value] if isinstance(value, list | tuple) else value


def _iterate_defaults(config: Any) -> Iterator[Default]:
    """Each rule runs after the earlier rules' values have been filled in, and may read them."""
    yield from _iterate_pipelines(config)
    yield from _iterate_sizes(config)
    yield from _iterate_batch_size(config)
    yield from _iterate_metric_type(config)
    yield from _iterate_holdout(config)
    yield from _iterate_validation(config)
    yield from _iterate_contour_width(config)
    yield from _iterate_split_version(config)
    yield from _iterate_tta_pipeline(config)


def _iterate_pipelines(config: Any) -> Iterator[Default]:
    for stage, setting in dict(train="train_pipeline", val="test_pipeline", test="test_pipeline").items():
        for dataset in get_dataset_configs(config, stage):
            # A validation dataset with no type is filled by the holdout rule.
            if config.get(setting) and (stage != "val" or "type" in dataset):
                yield dataset, "pipeline", config[setting]


def _iterate_sizes(config: Any) -> Iterator[Default]:
    resize = config.get("resize")
    if not (isinstance(resize, dict) and "scale" in resize):
        return
    scale = resize["scale"]
    width, height = (scale, scale) if isinstance(scale, int) else scale
    factors = config.get("train_factors") or [1]
    keys = ("train_pipeline", "test_pipeline", "train_dataloader", "val_dataloader", "test_dataloader")
    for transform in list_dicts([config.get(key) for key in keys]):
        if transform.get("type") == "ResizePair":
            scales = [(round(width * factor), round(height * factor)) for factor in factors]
            yield transform, "scales", scales
        elif transform.get("type") == "ResizePhoto":
            # A transform with another, explicit size keeps the default filter.
            if "resample" in resize and transform.get("scale") in (None, (width, height)):
                yield transform, "resample", resize["resample"]
            yield transform, "scale", (width, height)


def _iterate_batch_size(config: Any) -> Iterator[Default]:
    if config.get("batch_size") and isinstance(config.get("train_dataloader"), dict):
        yield config["train_dataloader"], "batch_size", config["batch_size"]


def _iterate_metric_type(config: Any) -> Iterator[Default]:
    if isinstance(config.get("test_evaluator"), dict):
        yield config["test_evaluator"], "type", get_config_task(config).metric


def _iterate_holdout(config: Any) -> Iterator[Default]:
    """Validate on the fraction `holdout` of the training datasets, unless there is a validation dataset."""
    datasets = get_dataset_configs(config, "train")
    if (
        not (config.get("holdout") and datasets)
        or _has_validation_dataset(config)
        or _describe_unsplittable(config)
    ):
        return
    splits: list[dict] = []
    for dataset in datasets:
        yield dataset, "part", "train"
        yield dataset, "holdout", config["holdout"]
        split = dict(dataset, part="val", pipeline=get_test_pipeline(config), test_mode=True)
        split.pop("indices", None)
        if split not in splits:
            splits.append(split)
    yield config, "val_dataloader", {}
    yield config["val_dataloader"], "dataset", {}
    # Key by key, so that an override of one key leaves the others derived.
    for key, value in (
        splits[0] if len(splits) == 1 else dict(type="ConcatDataset", datasets=splits)
    ).items():
        yield config["val_dataloader"]["dataset"], key, value


def _iterate_validation(config: Any) -> Iterator[Default]:
    """The test loader and evaluator supply what a validation dataset's config does not state."""
    if not _has_validation_dataset(config):
        return
    if "sampler" not in config["val_dataloader"]:  # a loader with a sampler is complete
        for key, value in (config.get("test_dataloader") or {}).items():
            yield config["val_dataloader"], key, value
    if config.get("test_evaluator"):
        yield config, "val_evaluator", _create_pooled_evaluator(config["test_evaluator"])
    yield config, "val_cfg", dict(type="ValLoop")


def _create_pooled_evaluator(evaluator: Any) -> Any:
    """Validation reports one score over all datasets, and saves no maps."""
    if isinstance(evaluator, list | tuple):
        return [_create_pooled_evaluator(metric) for metric in evaluator]
    is_binary_metric = any(evaluator["type"] == task.metric for task in TASKS.values())
    return dict(evaluator, by_set=False, output_dir=None) if is_binary_metric else evaluator


def _iterate_contour_width(config: Any) -> Iterator[Default]:
    """Contours are scored at the width that they are trained at."""
    widths = [
        transform["width"]
        for transform in list_dicts(get_dataset_configs(config, "train"))
        if transform.get("type") == "ContourTarget" and "width" in transform
    ]
    for metric in list_dicts([config.get("test_evaluator"), config.get("val_evaluator")]):
        if widths and metric.get("target") == "contour":
            yield metric, "contour_width", widths[0]


def _iterate_split_version(config: Any) -> Iterator[Default]:
    """A resumed run sets `split_version`, to keep the split that it began with."""
    for dataset in get_dataset_configs(config, "train") + get_dataset_configs(config, "val"):
        if dataset.get("part") and config.get("split_version"):
            yield dataset, "split_version", config["split_version"]


def _iterate_tta_pipeline(config: Any) -> Iterator[Default]:
    """The test dataset's pipeline, with each of `tta_views` applied before the labels are loaded."""
    datasets = get_dataset_configs(config, "test")
    if not (config.get("tta_views") and datasets and datasets[0].get("pipeline")):
        return
    transforms = datasets[0]["pipeline"]
    shared = [transform for transform in transforms if transform["type"] not in _PER_VIEW_TRANSFORMS]
    per_view = [[transform] for transform in transforms if transform["type"] in _PER_VIEW_TRANSFORMS]
    augmentation = dict(type="TestTimeAug", transforms=[config["tta_views"], *per_view])
    yield config, "tta_pipeline", [*shared, augmentation]


def _adapt_sampler_to_loop(config: Any) -> None:
    """An epoch-based loop needs a finite sampler, and `ResumableTrainLoop` needs one that can seek."""
    loop, loader = config.get("train_cfg"), config.get("train_dataloader")
    if not (loop and isinstance(loader, dict) and loader.get("sampler")):
        return
    sampler = loader["sampler"]
    if loop.get("type") == "EpochBasedTrainLoop" or loop.get("by_epoch"):
        loop.pop("max_iters", None)  # inherited from a recipe
        if sampler["type"] in ("ResumableSampler", "InfiniteSampler"):
            sampler["type"] = "DefaultSampler"
    elif loop.get("type") == "ResumableTrainLoop" and sampler["type"] in (
        "DefaultSampler",
        "InfiniteSampler",
    ):
        sampler["type"] = "ResumableSampler"
        sampler.pop("round_up", None)
