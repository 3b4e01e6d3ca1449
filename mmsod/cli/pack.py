import argparse
from pathlib import Path

from mmsod.cli.options import add_overwrite_option, check_not_an_input, check_replaceable, parse_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=parse_model)
    parser.add_argument(
        "target", type=Path, metavar="OUT", help="a .safetensors file predicts without torch too"
    )
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    check_not_an_input(args.target, args.checkpoint)
    from mmsod.deploy.packing import is_packed_file, pack_checkpoint

    check_replaceable(args.target, is_packed_file, args.overwrite)
    pack_checkpoint(args.checkpoint, args.target)
    print(f"Wrote {args.target}: {args.target.stat().st_size / 1e6:.1f} MB")
