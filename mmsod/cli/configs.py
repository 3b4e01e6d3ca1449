import argparse

from mmsod.errors import create_missing_package_error
from mmsod.paths import list_shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="print files rather than names")


def run(args: argparse.Namespace) -> None:
    configs = list_shipped_configs()
    if not configs:  # the small install
        raise create_missing_package_error("mmseg")
    print("\n".join(map(str, configs.values() if args.paths else configs)))
