"""The data pipeline on one core beside the authors' way, and the cost of starting on long lists."""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import cv2
import torch
from baseline import AuthorsPairs
from common import ROOT, link_copies, print_header, print_row, run_command
from mmengine.registry import init_default_scope
from torch.utils.data import DataLoader
from training import get_input_length

from mmsod.config import load_config
from mmsod.data.layouts import find_dataset
from mmsod.engine.loaders import build_loader
from mmsod.utils.allocator import reuse_freed_memory


def measure_worker_rate(loader: DataLoader, tuned: bool, batches: int = 200) -> float:
    """Images a CPU second, in a forked process that sets up its allocator as mmsod's workers do."""
    rate = multiprocessing.Value("d")

    def work() -> None:
        if tuned:
            reuse_freed_memory()
        start = time.process_time()
        count = sum(loader.batch_size for _ in itertools.islice(loader, batches))
        rate.value = count / (time.process_time() - start)

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    return rate.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data")
    args = parser.parse_args()
    pairs = find_dataset("DUTS-TR", args.data_root).pairs
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    init_default_scope("mmseg")

    print_header("Images/s of one worker", "Authors' way", "mmsod", "Ratio")
    for name in ("cpd_r50_duts", "itsd_r50_duts"):
        settings = {"train_dataloader.num_workers": 0, "train_dataloader.dataset.data_root": args.data_root}
        ours = build_loader(load_config(name, settings).train_dataloader, True, 0, False)
        theirs = DataLoader(
            AuthorsPairs(pairs, get_input_length(name), "itsd" in name), ours.batch_size, shuffle=True
        )
        plain, tuned = measure_worker_rate(theirs, tuned=False), measure_worker_rate(ours, tuned=True)
        print_row(name, plain, tuned, tuned / plain)

    print_header("Pairs", "Seconds to start, take one step and validate", "Peak MB")
    for count in (100, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as directory:
            images = link_copies([Path(pair.image) for pair in pairs], Path(directory, "images"), count)
            masks = link_copies([Path(pair.mask) for pair in pairs], Path(directory, "masks"), count)
            command = [
                sys.executable,
                ROOT / "tools/train.py",
                "cpd_tiny_demo",
                "--images",
                images,
                "--masks",
                masks,
            ]
            settings = ["train_cfg.max_iters=1", f"holdout={10 / count}"]
            print_row(count, *run_command(*command, "--work-dir", directory, "--cfg-options", *settings))


if __name__ == "__main__":
    main()
