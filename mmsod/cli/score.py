import argparse
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from mmsod import __version__
from mmsod.cli.options import add_mask_options, add_per_image_option, check_not_an_input
from mmsod.data.names import index_files, read_list
from mmsod.errors import InputError
from mmsod.io.files import get_distinct_names, get_suffix
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.io.outputs import write_bytes
from mmsod.scoring import plots
from mmsod.scoring.benchmarks import Benchmark, find_benchmarks
from mmsod.scoring.bootstrap import compute_differences
from mmsod.scoring.offline_evaluation import pair_maps, score_methods
from mmsod.scoring.runs import average_runs, find_runs
from mmsod.scoring.scorer import ALL_SCORES, Scorer
from mmsod.scoring.tables import FORMATS, ImageScores, format_per_image_csv, format_score, to_json, to_text
from mmsod.tasks import SALIENCY, TASKS

_MAX_WORST_COUNT = 100
_FIGURES = (".png", ".jpg", ".pdf", ".svg")
_IMAGE_SUFFIXES = {"curves": _FIGURES, "compare": _FIGURES, "worst": (".png", ".jpg", ".pdf")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("maps", nargs="+", type=Path, metavar="MAPS", help="one directory per method")
    parser.add_argument(
        "--data-root",
        metavar="DIR",
        help="score each MAPS/<dataset>/ against the published dataset there (default: data)",
    )
    parser.add_argument(
        "--dataset",
        action="append",
        default=[],
        metavar="NAME=LABELS",
        help="score each MAPS/NAME/ against these labels. Repeat it for several datasets",
    )
    parser.add_argument(
        "--runs", action="store_true", help="each MAPS has a subdirectory for each run: give mean ± std"
    )
    add_mask_options(parser)
    parser.add_argument("--task", choices=TASKS, help="default: saliency, or each published dataset's own")
    parser.add_argument("--metrics", nargs="+", default=(), metavar="NAME", help=", ".join(ALL_SCORES))
    parser.add_argument("--no-scaling", action="store_true", help="do not min-max normalize saliency maps")
    parser.add_argument("--baseline", metavar="METHOD", help="give each difference from it a 95%% interval")
    for name in FORMATS:
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"write the table as {name}")
    parser.add_argument("--curves", type=Path, metavar="FIGURE", help="draw precision-recall curves")
    parser.add_argument(
        "--compare", type=Path, metavar="FIGURE", help="show image, ground truth and each method"
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIR",
        help="the images for --compare and --worst; with --dataset, in DIR/NAME/",
    )
    parser.add_argument("--worst", type=Path, metavar="FIGURE", help="show each method's worst cases")
    parser.add_argument("--worst-count", type=int, default=8, metavar="N", help="default: %(default)s")
    add_per_image_option(parser)


def run(args: argparse.Namespace) -> None:
    methods = dict(zip(get_distinct_names(args.maps), args.maps))
    if not 1 <= args.worst_count <= _MAX_WORST_COUNT:
        raise InputError(
            f"--worst-count must be in the range [1, {_MAX_WORST_COUNT}], got {args.worst_count}"
        )
    if args.runs and args.baseline:
        raise InputError(
            "--baseline resamples the images of single runs, so it cannot be combined with --runs"
        )
    runs = find_runs(methods) if args.runs else {}
    table_rows = list(methods)
    methods = {name: path for directories in runs.values() for name, path in directories.items()} or methods
    baseline = _find_baseline(args.baseline, methods)
    benchmarks = _find_benchmarks(args, methods)
    scorers = {
        name: partial(Scorer, args.task or benchmark.task, scaling=not args.no_scaling, metrics=args.metrics)
        for name, benchmark in benchmarks.items()
    }
    if args.curves and not any(create_scorer().has_curves for create_scorer in scorers.values()):
        raise InputError("--curves is for the saliency scores")
    _check_targets(args, benchmarks)

    results, intervals = {}, {}
    for name, benchmark in benchmarks.items():
        compared = baseline in benchmark.pairings
        results[name] = method_results = score_methods(
            benchmark.pairings, scorers[name], name or str(args.masks), compared, bool(args.per_image)
        )
        intervals[name] = compute_differences(method_results, baseline) if baseline and compared else {}
        for result in method_results.values():
            result.statistics.clear()

    by_dataset = {
        name: {method: method_results[method].scorer.scores() for method in method_results}
        for name, method_results in results.items()
    }
    if runs:
        by_dataset = {name: average_runs(runs, by_run, name) for name, by_run in by_dataset.items()}
    scores = _index_by_method(table_rows, by_dataset)
    if args.masks:
        print(f"{len(next(iter(benchmarks[''].pairings.values())))} masks in {args.masks}")
    print(to_text(scores))
    _print_records(results)
    if baseline:
        _print_intervals(intervals, baseline)
    for option, render in FORMATS.items():
        if target := getattr(args, option):
            write_bytes(target, render(scores).encode(errors="replace"))
    if args.per_image:
        _write_per_image_scores(args.per_image, results)
    if args.json:
        _write_record(args.json, methods, results, intervals, baseline)
    _draw_figures(args, results, benchmarks)


def _find_baseline(argument: str | None, methods: Mapping[str, Path]) -> str | None:
    matches = [
        name
        for name, directory in methods.items()
        if argument and (argument == name or Path(argument) == directory)
    ]
    if argument and not matches:
        raise InputError(f"--baseline is one of {', '.join(methods)}, got {argument!r}")
    return matches[0] if matches else None


def _find_benchmarks(args: argparse.Namespace, methods: Mapping[str, Path]) -> dict[str, Benchmark]:
    if args.masks:
        if args.data_root or args.dataset:
            raise InputError(
                "give --masks for one dataset, or --data-root and --dataset for several, not both"
            )
        return {"": _pair_with_labels(args, methods, args.masks, args.list, args.images)}
    if (not args.dataset and (args.graded or args.classes or args.images)) or (
        args.list and not args.compare
    ):
        raise InputError(
            "--graded, --classes and --images go with --masks or --dataset, "
            "and --list with --masks or --compare"
        )
    benchmarks = {}
    if args.data_root or not args.dataset:
        benchmarks = find_benchmarks(methods, args.data_root or "data", partial(print, file=sys.stderr))
    for argument in args.dataset:
        name, _, labels = argument.partition("=")
        if not (name and labels and name.isprintable()):
            raise InputError(f"--dataset takes NAME=LABELS, got {argument!r}")
        if name.casefold() in map(str.casefold, benchmarks):
            raise InputError(f"the dataset {name!r} is named twice")
        directories = {method: path / name for method, path in methods.items() if (path / name).is_dir()}
        if not directories:
            raise InputError(f"no method has a directory of maps for {name}, such as {args.maps[0] / name}")
        benchmarks[name] = _pair_with_labels(
            args, directories, Path(labels), None, args.images and args.images / name
        )
    return benchmarks


def _pair_with_labels(
    args: argparse.Namespace,
    methods: Mapping[str, Path],
    labels: Path,
    list_file: Path | None,
    image_directory: Path | None,
) -> Benchmark:
    pairings = {
        name: pair_maps(directory, labels, list_file, args.graded, args.classes)
        for name, directory in methods.items()
    }
    if len({tuple(pair.mask for pair in pairs) for pairs in pairings.values()}) > 1:
        raise InputError("these methods' maps match different masks, so their scores cannot be compared")
    images = index_files(image_directory, IMAGE_SUFFIXES)[0] if image_directory else {}
    missing_names = [pair.name for pair in next(iter(pairings.values())) if pair.name not in images]
    if image_directory and missing_names:
        raise InputError(f"{image_directory} has no image named {missing_names[0]!r}")
    return Benchmark(SALIENCY.name, images, pairings)


def _check_targets(args: argparse.Namespace, benchmarks: Mapping[str, Benchmark]) -> None:
    inputs = {str(args.list)}
    for benchmark in benchmarks.values():
        inputs.update(benchmark.images.values())
        inputs.update(
            path
            for pairs in benchmark.pairings.values()
            for pair in pairs
            for path in (pair.image, pair.mask)
        )
    for option in (*FORMATS, *_IMAGE_SUFFIXES, "per_image"):
        if target := getattr(args, option):
            if option in _IMAGE_SUFFIXES and get_suffix(target) not in _IMAGE_SUFFIXES[option]:
                raise InputError(f"{target}: --{option} writes {', '.join(_IMAGE_SUFFIXES[option])} files")
            check_not_an_input(target, *inputs)
            target.parent.mkdir(parents=True, exist_ok=True)
    meta_path = args.json and args.json.with_suffix(".meta.json")
    if meta_path and meta_path.exists() and b'"mmsod_version"' not in meta_path.read_bytes():
        raise InputError(
            f"--json also writes {meta_path}, which exists and is not mmsod's. Choose another name"
        )


def _index_by_method(methods: Iterable[str], by_dataset: Mapping[str, Mapping]) -> dict:
    """`{method: {dataset: value}}`, or `{method: value}` for a single dataset."""
    if "" in by_dataset:
        return dict(by_dataset[""])
    return {
        method: {
            name: method_results[method]
            for name, method_results in by_dataset.items()
            if method in method_results
        }
        for method in methods
    }


def _print_records(results: plots.Results) -> None:
    print()
    for name, method_results in results.items():
        record = next(iter(method_results.values())).to_record()
        empty = ", ".join(f"{method} {result.empty_maps}" for method, result in method_results.items())
        scaled = "min-max scaled" if record["scaling"] else "not scaled"
        print(
            f"{name}{': ' if name else ''}{record['maps']} maps, {scaled}. "
            f"Foreground: {record['mask_rule']}.\n"
            f"  Empty masks: {record['empty_masks']}. Empty maps: {empty}."
        )


def _print_intervals(intervals: Mapping[str, Mapping], baseline: str) -> None:
    print(f"\nDifferences from {baseline}, with 95% intervals from a paired bootstrap:")
    for dataset_name, by_method in intervals.items():
        for method, by_metric in by_method.items():
            for metric, difference in by_metric.items():
                value, low, high = (format_score(metric, number, "+") for number in difference)
                verdict = ", within noise" if difference.low <= 0 <= difference.high else ""
                label = " ".join(filter(None, (method, dataset_name, metric)))
                print(f"  {label}: {value} [{low}, {high}]{verdict}")


def _write_per_image_scores(path: Path, results: plots.Results) -> None:
    rows = [
        ImageScores(method, dataset, pair.name, scores)
        for dataset, by_method in results.items()
        for method, result in by_method.items()
        for pair, scores in zip(result.pairs, result.image_scores, strict=True)
    ]
    write_bytes(path, format_per_image_csv(rows).encode(errors="replace"))


def _write_record(
    scores: Path,
    methods: Mapping[str, Path],
    results: plots.Results,
    intervals: Mapping,
    baseline: str | None,
) -> None:
    records = {
        name: {method: result.to_record() for method, result in method_results.items()}
        for name, method_results in results.items()
    }
    for name, by_method in intervals.items():
        for method, by_metric in by_method.items():
            records[name][method]["differences"] = {
                metric: found._asdict() for metric, found in by_metric.items()
            }
    meta = dict(mmsod_version=__version__, baseline=baseline, methods=_index_by_method(methods, records))
    write_bytes(scores.with_suffix(".meta.json"), to_json(meta).encode())


def _draw_figures(
    args: argparse.Namespace, results: plots.Results, benchmarks: Mapping[str, Benchmark]
) -> None:
    images = {name: benchmark.images for name, benchmark in benchmarks.items() if benchmark.images}
    if args.curves:
        plots.save_curves(results, args.curves)
    if args.worst:
        plots.save_worst(results, images, args.worst_count, args.worst)
    if args.compare:
        listed = read_list(args.list) if args.list else None
        if args.masks and len(listed or ()) > plots.MAX_COMPARED:  # such a list only chooses what is scored
            listed = None
        selected = plots.select_compared_images(results, listed)
        plots.save_comparison(results, images, selected, args.compare)
