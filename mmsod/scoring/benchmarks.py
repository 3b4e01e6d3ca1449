"""Finding each method's maps for each published dataset."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mmsod.data.labels import Pair
from mmsod.data.layouts import find_dataset
from mmsod.data.names import index_files
from mmsod.errors import InputError, MissingDataError, format_error_list
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.tasks import TASKS

# What authors call the datasets' directories besides their own names, in lower case and without punctuation.
_OTHER_NAMES = {
    "DUTS-TE": ("duts", "dutstest"),
    "DUT-OMRON": ("duto", "omron", "dutomron", "dut"),
    "PASCAL-S": ("pascal",),
    "HKU-IS": ("hku",),
    "SBU": ("sbutest",),
    "ISTD": ("istdtest",),
}


class Benchmark(NamedTuple):
    task: str
    images: dict[str, str]
    pairings: dict[str, list[Pair]]


def find_benchmarks(
    methods: Mapping[str, Path], data_root: str, log: Callable[[str], None]
) -> dict[str, Benchmark]:
    """The datasets for which any method has every map. `log` reports each directory that cannot be scored."""
    benchmarks = {}
    for task in TASKS.values():
        for name in task.datasets:
            directories = {
                method: found
                for method, method_root in methods.items()
                if (found := _find_map_directory(name, method_root))
            }
            labels = _find_labels(name, data_root, log) if directories else []
            pairings = {
                method: pairs
                for method, directory in directories.items()
                if (pairs := _pair_with_maps(labels, directory, log))
            }
            if pairings:
                benchmarks[name] = Benchmark(task.name, {pair.name: pair.image for pair in labels}, pairings)
    if not benchmarks:
        raise InputError(
            f"no METHOD/<dataset>/ directory, such as {next(iter(methods.values()))}/ECSSD, holds "
            f"all of a dataset in {data_root}. To score against your own labels, give `masks`"
        )
    return benchmarks


def _normalize_name(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _find_map_directory(dataset_name: str, method: Path) -> Path | None:
    names = (_normalize_name(dataset_name), *_OTHER_NAMES.get(dataset_name, ()))
    directories = sorted(
        path for path in method.iterdir() if path.is_dir() and _normalize_name(path.name) in names
    )
    if len(directories) > 1:
        raise InputError(f"{' and '.join(map(str, directories))} could each be {dataset_name}. Keep one")
    return directories[0] if directories else None


def _find_labels(dataset_name: str, data_root: str, log: Callable[[str], None]) -> list[Pair]:
    try:
        pairs, errors, _ = find_dataset(dataset_name, data_root)
    except MissingDataError:
        log(f"{dataset_name} is not in {data_root}, so it is left out")
        return []
    if errors:
        raise InputError(f"{len(errors)} error(s) in {dataset_name}:\n{format_error_list(errors)}")
    return pairs


def _pair_with_maps(labels: list[Pair], directory: Path, log: Callable[[str], None]) -> list[Pair]:
    maps, errors = index_files(directory, IMAGE_SUFFIXES)
    if errors:
        raise InputError(f"{len(errors)} error(s) in {directory}:\n{format_error_list(errors)}")
    if missing := [pair.name for pair in labels if pair.name not in maps]:
        log(
            f"{directory} lacks {len(missing)} of {len(labels)} maps, such as {missing[0]}, so it is left out"
        )
        return []
    return [pair._replace(image=maps[pair.name]) for pair in labels]
