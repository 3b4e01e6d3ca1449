import argparse
import dataclasses
from pathlib import Path

from mmsod.cli.options import CONFIG_HELP, add_overwrite_option, check_not_an_input, check_replaceable
from mmsod.config import load_config
from mmsod.errors import InputError
from mmsod.io.files import atomic_path, get_suffix
from mmsod.io.spec import is_export_file

_CUSTOM_OPTIONS = ("size", "mean", "std", "output_type")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG_OR_TYPE",
        help=f"{CONFIG_HELP}; for an ONNX input: u2net, isnet, birefnet or custom",
    )
    parser.add_argument("source", type=Path, metavar="INPUT", help="the authors' .pth file, or an .onnx file")
    parser.add_argument("target", type=Path, metavar="OUTPUT")
    add_overwrite_option(parser)
    add = parser.add_argument_group("for the type custom").add_argument
    add("--size", nargs=2, type=int, metavar=("WIDTH", "HEIGHT"), help="unless the graph fixes it")
    add("--mean", nargs=3, type=float, help="of R, G and B from 0 to 1 (default: ImageNet's)")
    add("--std", nargs=3, type=float, help="likewise")
    add("--output-type", choices=["logits", "probabilities"], help="of the graph's first output")


def run(args: argparse.Namespace) -> None:
    check_not_an_input(args.target, args.source)
    if args.config != "custom" and any(getattr(args, name) for name in _CUSTOM_OPTIONS):
        raise InputError("--size, --mean, --std and --output-type are for the type custom")
    if get_suffix(args.source) == ".onnx":
        _wrap_onnx_file(args)
    else:
        _convert_checkpoint(args)
    print(f"Wrote {args.target}")


def _convert_checkpoint(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    from mmsod.deploy.convert import convert_checkpoint, is_converted_file

    check_replaceable(args.target, is_converted_file, args.overwrite)
    convert_checkpoint(config, args.source, args.target)


def _wrap_onnx_file(args: argparse.Namespace) -> None:
    from mmsod.inference.wrapping import INTERFACES, Interface, wrap_model

    if args.config not in (*INTERFACES, "custom"):
        raise InputError(f"an ONNX file's type is {', '.join(INTERFACES)} or custom, got {args.config!r}")
    if get_suffix(args.target) != ".onnx":
        raise InputError(f"{args.target}: an export's name ends in .onnx")
    if args.config == "custom" and not args.output_type:
        raise InputError("the type custom needs --output-type")
    if min([*(args.size or ()), *(args.std or ()), 1]) <= 0:
        raise InputError("--size and --std must be positive")
    check_replaceable(args.target, is_export_file, args.overwrite)

    interface = INTERFACES.get(args.config, Interface(args.size, outputs_logits=args.output_type == "logits"))
    interface = dataclasses.replace(
        interface, mean=args.mean or interface.mean, std=args.std or interface.std
    )
    export = wrap_model(args.source, interface)
    with atomic_path(args.target, durable=True) as temp_path:
        temp_path.write_bytes(export)
