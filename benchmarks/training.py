"""Training through tools/train.py, data loading included, beside the authors' way."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from common import PAPER_NETWORKS, ROOT, print_header, print_mean_ratio, print_row, run_command

# Steps that are not timed. On a GPU, cuDNN chooses its kernels and the workers get ahead.
WARM_UP = {"cpu": 2, "cuda": 20}
# Logging every step would take as long as a GPU's step does.
LOG_INTERVAL = {"cpu": 1, "cuda": 20}


class Measurement(NamedTuple):
    step_rate: float
    total_rate: float
    peak_mb: float


def get_input_length(name: str) -> int:
    return 352 if name.startswith("cpd") else 288


def train_baseline(args: argparse.Namespace) -> None:
    """In a process of its own. It logs as MMEngine does, for `read_rates` to read."""
    import torch
    from baseline import AuthorsPairs, build_authors_network

    from mmsod.data.layouts import find_dataset
    from mmsod.models.targets import CONTOUR, MASK, StackedSamples

    (name,), itsd = args.configs, args.configs[0].startswith("itsd")
    dataset = AuthorsPairs(find_dataset("DUTS-TR", args.data_root).pairs, get_input_length(name), itsd)
    batches = iter(torch.utils.data.DataLoader(dataset, args.batch, shuffle=True, num_workers=args.workers))
    with build_authors_network(name) as model, open(Path(args.baseline_into, "scalars.json"), "w") as log:
        parameters = list(model.to(args.device).train().parameters())
        optimizer = (
            torch.optim.SGD(parameters, 1e-4, 0.9, weight_decay=5e-4)
            if itsd
            else torch.optim.Adam(parameters, 1e-4)
        )
        for step in range(1, WARM_UP[args.device] + args.steps + 1):
            start = time.perf_counter()
            images, *targets = (tensor.to(args.device) for tensor in next(batches))
            data_time = time.perf_counter() - start
            samples = StackedSamples(dict(zip((MASK, CONTOUR), targets)))
            optimizer.zero_grad()
            loss = sum(model.loss(images, samples).values())
            loss.backward()
            if not itsd:
                torch.nn.utils.clip_grad_value_(parameters, 0.5)
            optimizer.step()
            print(
                json.dumps(
                    dict(step=step, loss=loss.item(), time=time.perf_counter() - start, data_time=data_time)
                ),
                file=log,
            )


def read_rates(log_directory: str, batch: int, device: str) -> tuple[float, float]:
    """Images a second: of the step alone, and with waiting for data."""
    lines = next(Path(log_directory).rglob("scalars.json")).read_text().splitlines()
    rows = [row for row in map(json.loads, lines) if row["step"] > WARM_UP[device]]
    step, whole = [row["time"] - row["data_time"] for row in rows], [row["time"] for row in rows]
    return batch / statistics.median(step), batch / statistics.mean(whole)


def measure_baseline(name: str, args: argparse.Namespace) -> Measurement:
    options = [
        f"--{key.replace('_', '-')}={getattr(args, key)}"
        for key in ("device", "data_root", "batch", "steps", "workers")
    ]
    with tempfile.TemporaryDirectory() as log_directory:
        run = run_command(sys.executable, __file__, name, *options, "--baseline-into", log_directory)
        return Measurement(*read_rates(log_directory, args.batch, args.device), run.peak_mb)


def measure_mmsod(name: str, args: argparse.Namespace, compiles: bool) -> Measurement:
    settings = {
        "model.pretrained": None,
        "optim_wrapper.optimizer.lr": 1e-4,
        "train_cfg.max_iters": WARM_UP[args.device] + args.steps,
        "train_dataloader.batch_size": args.batch,
        "train_factors": [1],
        "default_hooks.logger.interval": LOG_INTERVAL[args.device],
        "default_hooks.checkpoint": None,
        "log_processor.window_size": LOG_INTERVAL[args.device],
        "tuning.compile": compiles,
    }
    command = [sys.executable, ROOT / "tools/train.py", name, "--data-root", args.data_root, "--cfg-options"]
    command += [f"{key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as work_directory:
        run = run_command(*command, "--work-dir", work_directory)
        for line in next(Path(work_directory).glob("*/*.log")).read_text().splitlines():
            if "falling back" in line:
                print(line)
        return Measurement(*read_rates(work_directory, args.batch, args.device), run.peak_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=PAPER_NETWORKS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--data-root", default="data")
    parser.add_argument("--batch", type=int, help="default: 4 on a CPU, and the paper's on a GPU")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2, help="the baseline's; mmsod chooses its own")
    parser.add_argument("--compile", action="store_true", help="also measure the compiled step")
    parser.add_argument("--baseline-into", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.baseline_into:
        return train_baseline(args)
    if args.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""

    print_header("Images/s", "Mode", "Step alone", "With data", "Ratio", "Peak MB")
    ratios: dict[str, list[float]] = {"default": [], "compiled": []} if args.compile else {"default": []}
    requested_batch_size = args.batch
    for name in args.configs:
        paper_batch_size = 10 if name.startswith("cpd") else 8
        args.batch = requested_batch_size or (paper_batch_size if args.device == "cuda" else 4)
        baseline = measure_baseline(name, args)
        print_row(name, "baseline", baseline.step_rate, baseline.total_rate, "", baseline.peak_mb)
        for mode, mode_ratios in ratios.items():
            tuned = measure_mmsod(name, args, compiles=mode == "compiled")
            mode_ratios.append(tuned.total_rate / baseline.total_rate)
            print_row(name, mode, tuned.step_rate, tuned.total_rate, mode_ratios[-1], tuned.peak_mb)
    for mode, mode_ratios in ratios.items():
        print_mean_ratio(f"{mode.capitalize()} over baseline", mode_ratios)


if __name__ == "__main__":
    main()
