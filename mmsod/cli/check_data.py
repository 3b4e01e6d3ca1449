import argparse
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

import cv2
import numpy as np

from mmsod.cli.messages import replace_parameter_names
from mmsod.cli.options import (
    CONFIG_HELP,
    add_data_options,
    add_overwrite_option,
    check_not_an_input,
    check_replaceable,
    get_custom_dataset_spec,
    load_data_config,
    parse_model,
)
from mmsod.config_resolution import get_dataset_configs, remove_derived_values
from mmsod.data.audit import Audit, audit_pairs, draw_target_images, find_duplicates
from mmsod.data.layouts import DatasetSpec, find_dataset, get_dataset_name, to_spec_list
from mmsod.data.pairs import describe_backgrounds, sample_evenly, split_pairs
from mmsod.errors import InputError, MissingDataError, format_error_list
from mmsod.io.files import get_suffix
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.outputs import write_png
from mmsod.io.provenance import is_unedited_output

_SHEET_PAIR_COUNT, _SUSPECT_COUNT = 12, 16


class _DatasetEntry(NamedTuple):
    role: str
    spec: DatasetSpec
    options: dict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", help=f"{CONFIG_HELP}; or a directory of images, followed by MASKS"
    )
    parser.add_argument("mask_directory", nargs="?", type=Path, metavar="MASKS")
    add_data_options(parser)
    parser.add_argument(
        "--model", type=parse_model, metavar="M", help="rank the labels by disagreement with it"
    )
    add_overwrite_option(parser)
    parser.add_argument(
        "--sheet", type=Path, default="work_dirs/check-data.png", metavar="PNG", help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> None:
    if get_suffix(args.sheet) != ".png":
        raise InputError(f"{args.sheet}: --sheet writes a .png file")
    audits = {}
    for role, spec, options in _list_datasets(args):
        label = f"{role} {get_dataset_name(spec)}".strip()
        try:
            pairs, errors, absent = find_dataset(spec, options.get("data_root", "data"))
        except MissingDataError as error:
            if options.get("skip_missing"):
                print(f"{label}: not found, skipped")
                continue
            pairs, errors, absent = [], [str(error)], 0
        if options.get("part") and pairs:
            pairs = split_pairs(pairs, options.get("holdout", 0.1))[options["part"]]
        check_not_an_input(args.sheet, *(path for pair in pairs for path in (pair.image, pair.mask)))
        check_replaceable(args.sheet, is_unedited_output, args.overwrite)
        audit = audits[label] = audit_pairs(pairs, label)
        audit.errors[:0] = errors
        _print_audit(label, audit, absent)

    for train in (label for label in audits if label.startswith("train")):
        for test in (label for label in audits if label.startswith("test")):
            _print_section(
                f"images in both {train} and {test}",
                _format_duplicates(audits[train], audits[test]),
                always=True,
            )
    if args.model:
        _report_suspect_labels(audits, args.model, args.sheet)
    else:
        _save_sheet(audits, args.sheet)
    if count := sum(len(audit.errors) for audit in audits.values()):
        raise InputError(f"{count} error(s) to fix")
    print("No errors that stop training or testing")


def _list_datasets(args: argparse.Namespace) -> list[_DatasetEntry]:
    if args.mask_directory:
        args.images, args.masks = Path(args.config), args.mask_directory
    if pairs := get_custom_dataset_spec(args):
        return [_DatasetEntry("", dict(pairs, name="pairs"), {})]
    if not args.config:
        raise InputError("give a config, or a directory of images and a directory of masks")
    config = remove_derived_values(load_data_config(args))  # whole datasets, with no holdout
    datasets = [
        (role, dataset) for role in ("train", "test") for dataset in get_dataset_configs(config, role)
    ]
    if not all("sets" in dataset for _, dataset in datasets):
        raise InputError(f"{args.config} does not use PairDataset: give its two directories instead")
    return [
        _DatasetEntry(role, spec, dataset)
        for role, dataset in datasets
        for spec in to_spec_list(dataset.sets)
    ]


def _print_audit(label: str, audit: Audit, absent: int) -> None:
    print(
        f"{label}: {len(audit.pairs)} usable pairs"
        + (f", {absent} listed images absent" if absent else "")
        + describe_backgrounds(audit.pairs)
    )
    if audit.pairs:
        low, median, high = np.percentile(audit.foreground_fractions, [5, 50, 95])
        mean = np.mean(audit.foreground_fractions)
        print(f"  foreground: mean {mean:.1%}, median {median:.1%}, nine in ten from {low:.1%} to {high:.1%}")
        for type_name, fraction in (("empty", 0), ("full", 1)):
            masks = [
                pair.mask
                for pair, actual in zip(audit.pairs, audit.foreground_fractions)
                if actual == fraction
            ]
            _print_section(f"  {type_name} masks", masks, always=True)
        _print_section("  repeated images", _format_duplicates(audit, audit))
    _print_section("  ERRORS", audit.errors, limit=len(audit.errors))


def _format_duplicates(first: Audit, second: Audit) -> list[str]:
    return [f"{one.image} = {other.image}" for one, other in find_duplicates(first, second)]


def _print_section(title: str, lines: list[str], limit: int = 10, always: bool = False) -> None:
    if lines or always:
        print(f"{title}: {len(lines)}")
    if lines:
        print(indent(replace_parameter_names(format_error_list(lines, limit)), "  "))


def _report_suspect_labels(audits: dict[str, Audit], model: Path, sheet_path: Path) -> None:
    from mmsod.inference.label_audit import audit_labels
    from mmsod.inference.predictor import Predictor

    pairs = list(
        {(pair.image, pair.mask): pair for audit in audits.values() for pair in audit.pairs}.values()
    )
    if not pairs:
        return
    predictor = Predictor(model, refine=False, throughput=True)
    print("Labels that disagree most with the model:")
    groups = []
    for rank, (pair, iou, reason, _) in enumerate(audit_labels(pairs, predictor)[:_SUSPECT_COUNT], start=1):
        caption = f"{pair.name}: IoU {iou:.2f}" + (f", likely {reason}" if reason else "")
        print(f"{rank:4}. {caption}")
        image, label, _ = draw_target_images(pair)
        groups.append(
            (caption, [image, label, cv2.resize(predictor(pair.image).map_bytes, label.shape[::-1])])
        )
    write_png(sheet_path, np.asarray(draw_contact_sheet(groups, "Image, label and prediction")))
    print(f"Contact sheet: {sheet_path}")


def _save_sheet(audits: dict[str, Audit], path: Path) -> None:
    usable = {label: audit.pairs for label, audit in audits.items() if audit.pairs}
    groups = [
        (f"{label}: {pair.name}", draw_target_images(pair))
        for label, pairs in usable.items()
        for pair in sample_evenly(pairs, max(2, _SHEET_PAIR_COUNT // len(usable)))
    ]
    if groups:
        write_png(path, np.asarray(draw_contact_sheet(groups, "Image, mask and contour target")))
        print(f"Contact sheet: {path}")
