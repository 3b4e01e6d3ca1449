"""Curves, worst cases and the qualitative comparison, as images."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmsod.errors import InputError
from mmsod.io.files import atomic_path
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.images import read_image
from mmsod.io.maps import read_map
from mmsod.scoring.offline_evaluation import MethodResult
from mmsod.scoring.saliency import compute_f_measure

# By dataset and method. A single dataset has the empty name.
Results = Mapping[str, Mapping[str, MethodResult]]
_COMPARED_IMAGES, MAX_COMPARED = 6, 40
_PANELS_PER_ROW = 3


def _save_figure(figure: Any, path: Path) -> None:
    import matplotlib

    # Publishers reject matplotlib's default Type 3 fonts.
    with atomic_path(path) as temp_path, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(temp_path)


def _get_line_style(index: int) -> dict[str, str]:
    """Dashes as well as colors, for print in gray."""
    return dict(color=f"C{index % 10}", linestyle=("-", "--", "-.", ":")[(index + index // 10) % 4])


def _escape_label(name: str) -> str:
    return name.encode(errors="replace").decode().replace("$", r"\$")


def save_curves(results: Results, path: Path) -> None:
    """Precision and recall, one panel per dataset. A single dataset's F curves go beside it."""
    from matplotlib.figure import Figure

    results = {
        name: by_method
        for name, by_method in results.items()
        if next(iter(by_method.values())).scorer.has_curves
    }
    methods = list(dict.fromkeys(method for by_method in results.values() for method in by_method))
    with_f = "" in results
    columns = 2 if with_f else min(len(results), _PANELS_PER_ROW)
    rows = -(-len(results) // _PANELS_PER_ROW)
    figure = Figure(figsize=(3.4 * columns, 3 * rows + 0.4), dpi=300, layout="constrained")
    lines = {}
    for index, (dataset_name, by_method) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        for method, result in by_method.items():
            means = result.scorer.get_means()
            (lines[method],) = axes.plot(
                means["recall"], means["precision"], **_get_line_style(methods.index(method))
            )
        axes.set(title=dataset_name, xlabel="Recall", ylabel="Precision", xlim=(0, 1))
    if with_f:
        axes = figure.add_subplot(rows, columns, 2)
        for method, result in results[""].items():
            means = result.scorer.get_means()
            axes.plot(
                compute_f_measure(means["precision"], means["recall"]),
                **_get_line_style(methods.index(method)),
            )
        axes.set(xlabel="Threshold", ylabel="F-measure", xlim=(0, 255))
    for axes in figure.axes:
        axes.set_ylim(top=1)
        axes.grid(alpha=0.3)
    labels = [f" {_escape_label(method)}" for method in lines]  # matplotlib hides labels that start with _
    figure.legend(lines.values(), labels, loc="outside lower center", ncols=2 * columns, frameon=False)
    _save_figure(figure, path)


def save_worst(results: Results, images: Mapping[str, Mapping[str, str]], count: int, path: Path) -> None:
    groups = []
    for dataset_name, by_method in results.items():
        for method, result in by_method.items():
            for _, caption, pair in result.get_worst_cases(count):
                mask = pair.read_mask() * np.uint8(255)
                probability_map = cv2.resize(read_map(pair.image), mask.shape[::-1])
                missed, extra = cv2.subtract(mask, probability_map), cv2.subtract(probability_map, mask)
                errors = 255 - cv2.merge([missed, cv2.add(missed // 2, extra), extra])
                sources = [read_image(images[dataset_name][pair.name])] if dataset_name in images else []
                tiles = [*sources, mask, probability_map, errors]
                groups.append((f"{method}: {dataset_name} {pair.name}, {caption}", tiles))
    title = f"Worst cases: {'image, ' if images else ''}mask, map, and errors (blue missed, red extra)"
    with atomic_path(path) as temp_path:
        draw_contact_sheet(groups, title).save(temp_path)


def select_compared_images(results: Results, listed: Collection[str] | None) -> list[tuple[str, int]]:
    """Datasets and indices: the `listed` names, or else the images on which the methods differ most."""
    first_results = {name: next(iter(by_method.values())) for name, by_method in results.items()}
    if listed is not None:
        return _locate_listed_images(first_results, listed)
    max_methods = max(map(len, results.values()))
    spreads = []
    for dataset_name, by_method in results.items():
        error_score = np.array([result.error_scores for result in by_method.values()])
        spread = error_score.std(axis=0) if len(by_method) > 1 else error_score[0]
        if len(by_method) == max_methods:
            spreads += [(value, dataset_name, index) for index, value in enumerate(spread)]
    return [(name, index) for _, name, index in sorted(spreads, reverse=True)[:_COMPARED_IMAGES]]


def _locate_listed_images(
    first_results: Mapping[str, MethodResult], listed: Collection[str]
) -> list[tuple[str, int]]:
    if not 0 < len(listed) <= MAX_COMPARED:
        raise InputError(f"a comparison has 1 to {MAX_COMPARED} images, but `list_file` names {len(listed)}")
    locations: dict[str, list[tuple[str, int]]] = {}
    for dataset_name, result in first_results.items():
        for index, pair in enumerate(result.pairs):
            for name in (pair.name, f"{dataset_name}/{pair.name}"):
                locations.setdefault(name, []).append((dataset_name, index))
    for name in listed:
        if len(locations.get(name, ())) != 1:
            where = (
                "several datasets: write it as DATASET/NAME"
                if name in locations
                else "no dataset that was scored"
            )
            raise InputError(f"`list_file` names {name!r}, which is in {where}")
    return [locations[name][0] for name in listed]


def save_comparison(
    results: Results, images: Mapping[str, Mapping[str, str]], selected: list[tuple[str, int]], path: Path
) -> None:
    """One row per image: the image if there is one, the ground truth, and each method's map."""
    from matplotlib.figure import Figure

    methods = list(dict.fromkeys(method for by_method in results.values() for method in by_method))
    rows = []
    for dataset_name, index in selected:
        by_method = results[dataset_name]
        label = next(iter(by_method.values())).pairs[index]
        row: list[Any] = [read_image(images[dataset_name][label.name])] if images else []
        row.append(label.read_mask() * np.uint8(255))
        rows.append(
            row
            + [
                read_map(by_method[method].pairs[index].image) if method in by_method else None
                for method in methods
            ]
        )

    titles = ["Image"] * bool(images) + ["Ground truth", *methods]
    heights = [min(row[0].shape[0] / row[0].shape[1], 1.5) for row in rows]
    figure = Figure(figsize=(1.3 * len(titles), 1.3 * sum(heights) + 0.3), dpi=300, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)
    grid = figure.subplots(len(rows), len(titles), squeeze=False, height_ratios=heights)
    for row, row_axes in zip(rows, grid):
        for pixels, axes in zip(row, row_axes):
            axes.set_axis_off()
            if pixels is not None:
                axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, aspect="auto")
    for title, axes in zip(titles, grid[0]):
        axes.set_title(_escape_label(title), fontsize=8)
    _save_figure(figure, path)
