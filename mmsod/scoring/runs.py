"""Several training runs of one method, as a mean and a standard deviation."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmsod.errors import InputError
from mmsod.io.files import list_subdirectories


class MeanScore(float):
    """The mean of the runs' scores, with their sample standard deviation."""

    std: float

    def __new__(cls, scores: Sequence[float]) -> "MeanScore":
        mean = super().__new__(cls, statistics.fmean(scores))
        mean.std = statistics.stdev(scores)
        return mean


def find_runs(methods: Mapping[str, Path]) -> dict[str, dict[str, Path]]:
    """Return each method's subdirectories, named `method/run`."""
    runs = {
        method: {f"{method}/{path.name}": path for path in list_subdirectories(directory)}
        for method, directory in methods.items()
    }
    for method, directory in methods.items():
        if len(runs[method]) < 2:
            raise InputError(
                f"{directory} needs a subdirectory for each of two or more runs, got {len(runs[method])}"
            )
    return runs


def average_runs(
    runs: Mapping[str, Mapping[str, Path]], scores: Mapping[str, Mapping[str, float]], dataset: str
) -> dict[str, dict[str, float]]:
    """From one dataset's scores by run to its scores by method. A method has all its runs there, or none."""
    averages: dict[str, dict[str, float]] = {}
    for method, directories in runs.items():
        rows = [scores[run] for run in directories if run in scores]
        missing_directories = [directory for run, directory in directories.items() if run not in scores]
        if rows and missing_directories:
            raise InputError(
                f"{missing_directories[0]} lacks maps of {dataset} that the other runs of {method} have"
            )
        if rows:
            averages[method] = {metric: MeanScore([row[metric] for row in rows]) for metric in rows[0]}
    return averages
