"""The tasks, each stated once."""

from dataclasses import dataclass
from typing import Any

from mmsod.errors import InputError


@dataclass(frozen=True)
class Task:
    """
    Attributes:
        name: As `--task` takes it.
        metric: The registered type that a config's evaluator names.
        scores: What is reported. The first one chooses the best checkpoint.
        errors: The scores for which lower is better.
        datasets: The published test sets that are scored this way.
        has_subject: Whether the foreground is a thing that can be cut out along its own edge.
    """

    name: str
    metric: str
    scores: tuple[str, ...]
    errors: tuple[str, ...]
    datasets: tuple[str, ...]
    has_subject: bool = True


SALIENCY = Task(
    "saliency",
    "SaliencyMetric",
    scores=(
        *("maxF", "maxF_per_image", "meanF", "adaptiveF"),
        *("MAE", "S", "maxE", "meanE", "adaptiveE", "weightedF"),
    ),
    errors=("MAE",),
    datasets=(
        *("ECSSD", "DUTS-TE", "HKU-IS", "HKU-IS-test", "PASCAL-S", "DUT-OMRON", "SOD"),
        *("CAMO", "COD10K", "NC4K", "DIS-VD", "DIS-TE1", "DIS-TE2", "DIS-TE3", "DIS-TE4"),
    ),
)
SHADOW = Task(
    "shadow",
    "ShadowMetric",
    scores=("BER", "shadow_error", "non_shadow_error"),
    errors=("BER", "shadow_error", "non_shadow_error"),
    datasets=("SBU", "ISTD", "UCF"),
    has_subject=False,
)
PORTRAIT = Task("portrait", "PortraitMetric", scores=("IoU",), errors=(), datasets=("EG1800",))

TASKS = {task.name: task for task in (SALIENCY, SHADOW, PORTRAIT)}
LOWER_IS_BETTER = frozenset(score for task in TASKS.values() for score in task.errors)


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"unknown task {name!r}. Choose from {', '.join(TASKS)}")
    return TASKS[name]


def find_config_task(config: Any) -> Task | None:
    """Return the task of a config's metric, else its `task`. Files of release 0.2 state only the metric."""
    evaluator = config.get("test_evaluator") or {}
    metrics = evaluator if isinstance(evaluator, list | tuple) else [evaluator]
    tasks_by_metric = {task.metric: task for task in TASKS.values()}
    for metric in metrics:
        if metric.get("type") in tasks_by_metric:
            return tasks_by_metric[metric["type"]]
    return get_task(config["task"]) if config.get("task") else None


def get_config_task(config: Any) -> Task:
    return find_config_task(config) or SALIENCY
