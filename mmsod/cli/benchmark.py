import argparse

from mmsod.bundled_models import DEFAULT_MODEL
from mmsod.cli.options import MODEL_HELP, parse_model
from mmsod.inference.predictor import Predictor
from mmsod.inference.timing import time_paths
from mmsod.utils.hardware import get_cpu_name
from mmsod.utils.parallel import count_usable_cores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=parse_model, default=DEFAULT_MODEL, help=MODEL_HELP)
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each figure")


def run(args: argparse.Namespace) -> None:
    default = Predictor(args.model)
    spec = default.spec
    print(f"{spec.parameters:,} parameters, {spec.gmacs:.2f} GMACs at {spec.width}x{spec.height}")
    print(f"{get_cpu_name()}, {count_usable_cores()} cores; from a 512x600 array to its map\n")
    print(f"{'Path':<30}{'Latency, ms':>12}{'Images/s':>10}{'Memory, MB':>12}")
    for path, latency, rate, memory in time_paths(args.model, args.seconds):
        label = f"{path} (default)" if path == default.runtime.name else path
        print(f"{label:<30}{latency:>12.1f}{rate:>10.1f}{memory:>12.0f}", flush=True)
