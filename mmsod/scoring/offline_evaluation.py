"""Scoring several methods' saved maps against one set of labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from mmsod.data.labels import Pair, describe_rule, find_labels
from mmsod.data.names import index_files, read_list
from mmsod.errors import InputError, MultiClassMaskError, format_error_list
from mmsod.io.files import get_suffix
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.io.maps import read_map
from mmsod.scoring.ground_truth import GroundTruth
from mmsod.scoring.scorer import Scorer, Statistics
from mmsod.utils.parallel import map_in_processes, map_in_threads

# Threads share the interpreter, but processes take half a second to start.
_MIN_MAPS_FOR_PROCESSES = 2000


class Case(NamedTuple):
    error_score: float
    caption: str
    pair: Pair


class _Measurement(NamedTuple):
    statistics: Statistics
    peak: int
    mask_is_empty: bool
    scores: dict[str, float] | None


@dataclass
class MethodResult:
    scorer: Scorer
    pairs: Sequence[Pair]
    captions: list[str] = field(default_factory=list)
    image_scores: list[dict[str, float]] = field(default_factory=list)  # if asked for
    error_scores: list[float] = field(default_factory=list)
    statistics: list[Statistics] = field(default_factory=list)  # each image's, if asked for
    peak: int = 0
    empty_maps: int = 0
    empty_masks: int = 0

    def add(self, measured: _Measurement, keep_statistics: bool) -> None:
        self.scorer.add_statistics(measured.statistics)
        error_score, caption = self.scorer.compute_error_score(measured.statistics)
        self.error_scores.append(error_score)
        self.captions.append(caption)
        if measured.scores:
            self.image_scores.append(measured.scores)
        self.peak = max(self.peak, measured.peak)
        self.empty_maps += measured.peak == 0
        self.empty_masks += measured.mask_is_empty
        if keep_statistics:
            self.statistics.append({key: np.float32(value) for key, value in measured.statistics.items()})

    def get_worst_cases(self, count: int) -> list[Case]:
        return sorted(
            map(Case, self.error_scores, self.captions, self.pairs), key=lambda case: -case.error_score
        )[:count]

    def to_record(self) -> dict[str, Any]:
        """How the scores were made."""
        return dict(
            mask_rule=describe_rule(self.pairs[-1]),
            scaling=self.scorer.scales_maps,
            maps=self.scorer.count,
            empty_maps=self.empty_maps,
            empty_masks=self.empty_masks,
        )


def pair_maps(
    maps: Path, masks: Path, list_file: Path | None, graded: bool, classes: Sequence[str] = ()
) -> list[Pair]:
    """Every label needs its map. Maps without a label are not part of the benchmark."""
    map_files, errors = index_files(maps, IMAGE_SUFFIXES)
    labels, label_errors, _ = find_labels(masks, map_files, graded, classes)
    names = read_list(list_file) if list_file else sorted(labels)
    if list_file and get_suffix(list_file) == ".mat":  # EG1800's lists name images that no copy has
        names = [name for name in names if name in labels or name in map_files]
    errors += label_errors
    for name in names:
        if name not in labels:
            errors.append(f"{list_file}: lists {name!r}, which has no mask")
        elif name not in map_files:
            errors.append(
                f"no map for {labels[name].mask}" + (f" ({name})" if labels[name].annotation else "")
            )
    if errors:
        raise InputError(f"{maps}: {len(errors)} error(s):\n{format_error_list(errors, limit=100)}")
    if not names:
        raise InputError(f"{list_file or masks}: no masks found")
    return [labels[name]._replace(image=map_files[name]) for name in names]


def score_methods(
    pairings: Mapping[str, Sequence[Pair]],
    create_scorer: Callable[[], Scorer],
    label: str,
    keep_statistics: bool = False,
    keep_scores: bool = False,
) -> dict[str, MethodResult]:
    """Each method has the same labels in the same order, and each label is read once for all."""
    results = {method: MethodResult(create_scorer(), pairs) for method, pairs in pairings.items()}
    groups = list(zip(*pairings.values(), strict=True))
    errors: dict[str, InputError] = {}
    outcomes = tqdm(
        _measure_all(create_scorer(), groups, keep_scores),
        label,
        len(groups),
        leave=False,
        delay=2,
        mininterval=0.5,
    )
    for outcome in outcomes:
        for measured, result in zip(outcome, results.values()):
            if isinstance(measured, InputError):
                errors[str(measured)] = measured
            else:
                result.add(measured, keep_statistics)
    if errors:
        hint = "\nIf gray regions are degrees of one class, as in PASCAL-S, add `graded=True`."
        raise InputError(
            f"{label}: {len(errors)} error(s):\n{format_error_list(list(errors))}"
            + (hint if any(isinstance(error, MultiClassMaskError) for error in errors.values()) else "")
        )
    for method, result in results.items():
        # Min-max normalization corrects such maps, but the scores that threshold at 0.5 skip it.
        if result.peak == 1 and not result.scorer.normalizes_for_every_score:
            raise InputError(
                f"{method}: its maps hold only 0 and 1, which reads as all background. Save 0 to 255"
            )
    return results


def _measure_all(scorer: Scorer, groups: list[tuple[Pair, ...]], keep_scores: bool) -> Iterator[list]:
    many = len(groups) * len(groups[0]) >= _MIN_MAPS_FOR_PROCESSES
    return (map_in_processes if many else map_in_threads)(
        partial(_measure_group, scorer, keep_scores), groups
    )


def _measure_group(
    scorer: Scorer, keep_scores: bool, group: Sequence[Pair]
) -> list[_Measurement | InputError]:
    """One image's maps. An error stands for a file that cannot be read."""
    outcomes: list[_Measurement | InputError] = []
    ground_truths: dict[Any, GroundTruth] = {}
    for pair in group:
        try:
            probability_map = read_map(pair.image)
            size = probability_map.shape if pair.annotation and not pair.annotation.size else None
            if size not in ground_truths:
                ground_truths[size] = GroundTruth(pair.read_mask(size))
            ground_truth = ground_truths[size]
            statistics = scorer.measure(probability_map, ground_truth)
            scores = scorer.summarize(statistics) if keep_scores else None
            outcomes.append(
                _Measurement(statistics, int(probability_map.max()), not ground_truth.area, scores)
            )
        except InputError as error:
            outcomes.append(error)
    return outcomes
