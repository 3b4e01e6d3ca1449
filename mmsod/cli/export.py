import argparse
import tempfile
from pathlib import Path

from mmsod.cli.options import (
    add_config_options,
    add_input_size_option,
    add_mask_options,
    add_overwrite_option,
    check_not_an_input,
    check_replaceable,
    parse_model,
)
from mmsod.config import load_config
from mmsod.data.names import get_sample_name, read_list
from mmsod.data.pairs import Pair, pair_directories, sample_evenly
from mmsod.errors import InputError, create_onnxruntime_error, format_error_list
from mmsod.inference.predictor import Predictor
from mmsod.io.files import atomic_path, get_suffix, list_files
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.io.spec import check_input_size, is_export_file
from mmsod.scoring.tables import to_text
from mmsod.utils.runtimes import has_onnxruntime

_CALIBRATION_IMAGES, _REPORT_IMAGES = 64, 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=parse_model)
    parser.add_argument("target", type=Path, metavar="OUT.onnx")
    parser.add_argument(
        "--config", help="use this instead of the checkpoint's own, for CPD-A or another size"
    )
    add_config_options(parser)
    add_input_size_option(parser)
    parser.add_argument("--int8", action="store_true", help="quantize, and report what that changes")
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="images like those it will see, for --int8"
    )
    add_mask_options(parser)
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    if get_suffix(args.target) != ".onnx":
        raise InputError(f"{args.target}: an export's name ends in .onnx")
    if args.int8 != bool(args.images):
        raise InputError("--int8 and --images DIR go together")
    if args.cfg_options and not args.config:
        raise InputError("--cfg-options needs --config")
    if args.int8 and not has_onnxruntime():
        raise create_onnxruntime_error("--int8")
    check_input_size(args.input_size)
    check_not_an_input(args.target, args.checkpoint)
    check_replaceable(args.target, is_export_file, args.overwrite)
    pairs = _find_calibration_pairs(args) if args.int8 else []
    from mmsod.deploy.export import export_network
    from mmsod.deploy.network import load_network

    network = load_network(
        args.checkpoint, load_config(args.config, args.cfg_options) if args.config else None, args.input_size
    )
    with tempfile.TemporaryDirectory() as directory:
        float32_path = Path(directory, "float32.onnx") if args.int8 else args.target
        export, difference = export_network(network)
        with atomic_path(float32_path, durable=True) as temp_path:
            temp_path.write_bytes(export)
        print(f"The float32 map is within {difference:.1g} of PyTorch's")
        if args.int8:
            _quantize_export(float32_path, args.target, pairs)
    spec = Predictor(args.target).spec  # compiling it now makes its first use here start at once
    print(f"Wrote {args.target}: {args.target.stat().st_size / 1e6:.1f} MB, input {spec.width}x{spec.height}")


def _find_calibration_pairs(args: argparse.Namespace) -> list[Pair]:
    if args.masks:
        pairs, errors, _ = pair_directories(
            args.images, args.masks, args.list, args.graded, classes=args.classes
        )
        if errors:
            raise InputError(f"{len(errors)} error(s):\n{format_error_list(errors)}")
    else:
        listed = set(read_list(args.list)) if args.list else None
        names = list_files(args.images, IMAGE_SUFFIXES)
        pairs = [
            Pair(name, str(args.images / name), "")
            for name in names
            if listed is None or get_sample_name(name) in listed
        ]
    if len(pairs) < 2:
        raise InputError(f"{args.images}: --int8 needs at least two images, and does better with a hundred")
    return pairs


def _quantize_export(float32_path: Path, target: Path, pairs: list[Pair]) -> None:
    from mmsod.deploy.int8 import write_int8
    from mmsod.inference.comparison import compare_exports

    calibration, held_out = (
        sample_evenly(pairs[::2], _CALIBRATION_IMAGES),
        sample_evenly(pairs[1::2], _REPORT_IMAGES),
    )
    with atomic_path(target, durable=True) as temp_path:
        write_int8(float32_path, temp_path, [pair.image for pair in calibration])
        report = compare_exports(float32_path, temp_path, held_out)
    ground_truth = "your masks" if held_out[0].mask or held_out[0].annotation else "float32's own masks"
    print(f"Calibrated on {len(calibration)} images. On {len(held_out)} others, against {ground_truth}:")
    print(to_text(report))
    *_, default, int8 = report.values()
    if int8["ms"] > default["ms"]:
        print("Int8 is not faster for this model on this machine: prefer an export without --int8.")
