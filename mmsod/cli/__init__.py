"""The `mmsod` command. Each sub-command is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mmsod import __version__
from mmsod.cli.messages import replace_parameter_names
from mmsod.errors import InputError, TrainingStopped, create_missing_package_error

COMMANDS = {
    "predict": "make maps, masks or cut-outs for images, directories and videos",
    "serve": "answer uploads over HTTP, with a page to try them on",
    "train": "train a config, on its dataset or on your own pairs",
    "test": "score a checkpoint on every benchmark that is present",
    "score": "score saved maps from any method",
    "check-data": "report every error in a dataset",
    "export": "write a checkpoint as one ONNX file",
    "benchmark": "measure a model on each of this machine's engines",
    "inspect": "save a network's intermediate maps, as files or as one figure",
    "convert": "import the authors' CPD or ITSD checkpoints, or another project's ONNX file",
    "pack": "compress a checkpoint for sharing: 8-bit weights, no optimizer, no paths",
    "mmseg": "run one of MMSegmentation's own scripts, with mmsod's components registered",
    "models": "list the bundled models, with their scores and terms",
    "configs": "list the shipped configs",
    "demo": "train a small model on generated data, and show the bundled models",
}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="mmsod", description="CPD and ITSD for MMSegmentation.")
    parser.add_argument("--version", action="version", version=f"mmsod {__version__}")
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="register custom components",
    )
    parser.add_argument("--debug", action="store_true", help="show the traceback of any error")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in arguments:  # importing only this module keeps start-up short
            module = importlib.import_module(f"mmsod.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    if args.debug:
        return _run_command(args)
    try:
        _run_command(args)
    except (InputError, TrainingStopped) as error:
        sys.exit(f"mmsod {args.command}: {replace_parameter_names(str(error))}")
    except OSError as error:
        if error.strerror is None:
            raise
        sys.exit(": ".join(map(str, filter(None, [f"mmsod {args.command}", error.filename, error.strerror]))))
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Unwind the stack as Ctrl-C does, so that temporary files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@_exit_on_sigterm()
def _run_command(args: argparse.Namespace) -> None:
    try:
        _import_custom_modules(args.imports)
        args.run(args)
    except ImportError as error:
        # MMEngine replaces the error of an optional package with an ImportError that has no name.
        original = error if isinstance(error, ModuleNotFoundError) else error.__context__
        if not isinstance(original, ModuleNotFoundError):
            raise
        raise create_missing_package_error((original.name or "").partition(".")[0]) from error


def _import_custom_modules(modules: Sequence[str]) -> None:
    if modules:
        importlib.import_module("mmsod.plugin")
        sys.path.append(os.getcwd())
    for name in modules:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"--import {name}: {error}") from error
