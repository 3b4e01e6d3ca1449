"""Run the GPU tests and both benchmarks, and write a report to attach to an issue. It needs no install:

    PYTHONPATH=. python benchmarks/gpu_check.py

With no DUTS-TR in data/, training is timed on generated images of the same size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from common import ROOT

from mmsod import __version__
from mmsod.data.layouts import find_dataset
from mmsod.data.synthetic import write_shapes
from mmsod.errors import MissingDataError
from mmsod.utils.hardware import get_cpu_name
from mmsod.utils.parallel import count_usable_cores

PARTS = ("tests", "inference", "training")


def describe_environment() -> str:
    gpu_names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return (
        f"mmsod {__version__}, Python {sys.version.split()[0]}, torch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}\n"
        f"GPUs: {', '.join(gpu_names)}\nCPU: {get_cpu_name()}, {count_usable_cores()} cores\n"
    )


def prepare_data_root(temp_directory: Path) -> Path:
    try:
        find_dataset("DUTS-TR", ROOT / "data")
    except MissingDataError:
        dataset_root = temp_directory / "DUTS-TR"
        write_shapes(dataset_root / "DUTS-TR-Image", dataset_root / "DUTS-TR-Mask", 1200, length=350)
        return temp_directory
    return ROOT / "data"


def get_command(part: str, temp_directory: Path, compiles: bool) -> list[str]:
    if part == "tests":
        process_count = min(count_usable_cores() // 2, 6)
        return [
            "-m",
            "pytest",
            "-q",
            "-rs",
            "--tb=short",
            "-m",
            "gpu",
            f"-n{process_count}",
            "tests/test_gpu.py",
        ]
    if part == "inference":
        return ["benchmarks/inference.py", "--device=cuda", "--seconds=0.5"]
    options = [
        "--device=cuda",
        f"--data-root={prepare_data_root(temp_directory)}",
        "--steps=80",
        "--workers=12",
    ]
    return ["benchmarks/training.py", *options, *["--compile"] * compiles]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--no-compile", action="store_true", help="skip the compiled training benchmark")
    parser.add_argument("--report", type=Path, default="work_dirs/gpu-report.txt")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA device")

    # The tests start processes in other directories, where a relative PYTHONPATH would find nothing.
    python_path = os.pathsep.join(filter(None, [str(ROOT.resolve()), os.environ.get("PYTHONPATH")]))
    args.report.parent.mkdir(parents=True, exist_ok=True)
    failure_count = 0
    with tempfile.TemporaryDirectory() as temp_directory, args.report.open("w", buffering=1) as report:

        def log(text: str) -> None:
            print(text, end="", flush=True)
            report.write(text.replace(str(Path.dataset_root()), "~"))

        log(describe_environment())
        for part in args.parts:
            start = time.monotonic()
            command = get_command(part, Path(temp_directory), not args.no_compile)
            log(f"\n$ python {' '.join(command)}\n")
            with subprocess.Popen(
                [sys.executable, *command],
                cwd=ROOT,
                env=dict(os.environ, PYTHONPATH=python_path),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as process:
                for line in process.stdout:
                    log(line)
            failure_count += process.returncode != 0
            log(f"{part}: exit code {process.returncode} after {time.monotonic() - start:.0f} s\n")
        log(f"\n{failure_count} of {len(args.parts)} parts failed\n")
    print(f"Wrote {args.report}")
    sys.exit(failure_count > 0)


if __name__ == "__main__":
    main()
