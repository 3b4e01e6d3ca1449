"""Scores as text. Row names are users' directory names, so each format escapes them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mmsod.scoring.runs import MeanScore
from mmsod.tasks import LOWER_IS_BETTER, TASKS

# By method and metric, or by method, dataset and metric.
Scores = Mapping[str, Mapping]
_TWO_DECIMALS = ("BER", "shadow_error", "non_shadow_error", "ms")
_LATEX_NAMES = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}


class Column(NamedTuple):
    dataset_name: str
    metric: str

    def __str__(self) -> str:
        return f"{self.dataset_name} {self.metric}".lstrip()


class ImageScores(NamedTuple):
    method: str
    dataset: str
    image: str
    scores: Mapping[str, float]


def _index_by_column(scores: Scores) -> tuple[list[Column], dict[str, dict[Column, float]]]:
    rows: dict[str, dict[Column, float]] = {}
    for method, entries in scores.items():
        by_dataset = (
            entries if all(isinstance(value, Mapping) for value in entries.values()) else {"": entries}
        )
        rows[method] = {
            Column(name, metric): value for name in by_dataset for metric, value in by_dataset[name].items()
        }
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    order = [name for task in TASKS.values() for name in task.datasets] + [
        column.dataset_name for column in columns
    ]
    return sorted(columns, key=lambda column: order.index(column.dataset_name)), rows


def format_score(metric: str, value: float, sign: str = "") -> str:
    text = f"{value:{sign}.{2 if metric in _TWO_DECIMALS else 4}f}"
    return f"{text} ± {format_score(metric, value.std)}" if isinstance(value, MeanScore) else text


def _format_cells(
    scores: Scores, escape: Callable[[str], str], highlights: tuple[str, ...]
) -> tuple[list[Column], list[list[str]]]:
    """One row per method. `highlights` format each column's best and, with datasets, its second best."""
    columns, rows = _index_by_column(scores)
    cells = [[escape(re.sub(r"[\x00-\x1f\x7f]", " ", method))] for method in rows]
    for column in columns:
        values = [row[column] for row in rows.values() if column in row]
        ranking = sorted(set(values), reverse=column.metric not in LOWER_IS_BETTER)
        highlight_count = min(2 if column.dataset_name else 1, len(values) - 1, len(highlights))
        for row, entries in zip(rows.values(), cells):
            text = format_score(column.metric, row[column]) if column in row else "-"
            rank = ranking.index(row[column]) if column in row else highlight_count
            entries.append(highlights[rank].format(text) if rank < highlight_count else text)
    return columns, cells


def to_text(scores: Scores) -> str:
    has_datasets = any(column.dataset_name for column in _index_by_column(scores)[0])
    columns, cells = _format_cells(scores, str, ("*{}", "+{}") if has_datasets else ())
    rows = [["", *(column.metric for column in columns)], *cells]
    if has_datasets:
        rows.insert(0, ["", *(column.dataset_name for column in columns)])
    name_width, *widths = (max(map(len, column)) for column in zip(*rows))
    lines = ["  ".join([name.ljust(name_width), *map(str.rjust, values, widths)]) for name, *values in rows]
    return "\n".join([*lines, "* best, + second best"] if has_datasets and len(cells) > 1 else lines)


def to_json(scores: Mapping) -> str:
    return json.dumps(_expand_means(scores), indent=2) + "\n"


def _expand_means(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _expand_means(item) for key, item in value.items()}
    return dict(mean=float(value), std=value.std) if isinstance(value, MeanScore) else value


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run a text cell that starts like a formula, so that gets a leading apostrophe."""

    def escape(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(escape, row) for row in rows)
    return text.getvalue()


def format_per_image_csv(rows: Sequence[ImageScores]) -> str:
    metrics = list(dict.fromkeys(metric for row in rows for metric in row.scores))
    body = (
        [row.method, row.dataset, row.image, *(row.scores.get(metric, "") for metric in metrics)]
        for row in rows
    )
    return format_csv([["method", "dataset", "image", *metrics], *body])


def to_csv(scores: Scores) -> str:
    columns, rows = _index_by_column(scores)
    has_runs = any(isinstance(value, MeanScore) for row in rows.values() for value in row.values())
    table: list[list] = [["method"], *([name] for name in rows)]
    for column in columns:
        table[0] += [str(column), f"{column} std"] if has_runs else [str(column)]
        for cells, row in zip(table[1:], rows.values()):
            value = row.get(column, "")
            cells += [value, getattr(value, "std", "")] if has_runs else [value]
    return format_csv(table)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!])", r"\\\1", text)


def to_markdown(scores: Scores) -> str:
    columns, rows = _format_cells(scores, _escape_markdown, ("**{}**", "*{}*"))
    header = ["Method", *(_escape_markdown(str(column)) for column in columns)]
    rule = ["---", *["---:"] * len(columns)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _escape_latex(text: str) -> str:
    def escape(match: re.Match) -> str:
        sign = match[0]
        if sign in "[*":  # after the previous row's line break these would be its arguments
            return f"{{{sign}}}"
        return rf"\text{_LATEX_NAMES[sign]}{{}}" if sign in _LATEX_NAMES else f"\\{sign}"

    return re.sub(r"[\\~^<>|&%$#_{}\[*]", escape, text)


def to_latex(scores: Scores) -> str:
    columns, rows = _format_cells(scores, _escape_latex, (r"\textbf{{{}}}", r"\underline{{{}}}"))
    headers = [["Method", *(_escape_latex(column.metric) for column in columns)]]
    if columns[0].dataset_name:
        spans = Counter(column.dataset_name for column in columns)
        headers.insert(
            0,
            ["", *(rf"\multicolumn{{{span}}}{{c}}{{{_escape_latex(name)}}}" for name, span in spans.items())],
        )

    def format_lines(table: list[list[str]]) -> list[str]:
        return [" & ".join(row).replace("±", r"$\pm$") + r" \\" for row in table]

    begin = rf"\begin{{tabular}}{{l{'r' * len(columns)}}}"
    return "\n".join(
        [
            begin,
            r"\hline",
            *format_lines(headers),
            r"\hline",
            *format_lines(rows),
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


FORMATS = {"json": to_json, "csv": to_csv, "markdown": to_markdown, "latex": to_latex}
