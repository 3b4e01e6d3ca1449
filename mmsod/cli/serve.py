import argparse
from pathlib import Path

from mmsod.bundled_models import DEFAULT_MODEL
from mmsod.cli.options import MODEL_HELP, add_engine_options
from mmsod.errors import InputError
from mmsod.inference.predictor import Predictor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        dest="models",
        metavar="M",
        help=f"{MODEL_HELP}. Repeat it to serve several",
    )
    add_engine_options(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s, this machine alone")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    from mmsod.serve.app import build_app
    from mmsod.serve.server import run_server

    models = args.models or [DEFAULT_MODEL]
    names = [Path(model).stem for model in models]
    if repeated_names := [name for name in names if names.count(name) > 1]:
        raise InputError(f"several models are named {repeated_names[0]!r}. Rename one of the files")
    predictors = {
        name: Predictor(model, args.engine, args.precision, throughput=True, device=args.device)
        for name, model in zip(names, models)
    }
    run_server(build_app(predictors), args.host, args.port)
