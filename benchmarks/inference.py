"""`Predictor` from array to map at batch 1, beside the baseline. Weights are random.

On a CPU the baseline is the bare network. On a GPU, where resizing takes as long, it also goes from array
to map.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from baseline import build_authors_network, compute_authors_maps, run_authors_forward
from common import PAPER_NETWORKS, print_header, print_mean_ratio, print_row

from mmsod import Predictor
from mmsod.checkpoint import create_checkpoint_meta
from mmsod.config import load_config
from mmsod.deploy.export import export_network
from mmsod.deploy.int8 import write_int8
from mmsod.deploy.loading import build_model
from mmsod.deploy.network import load_network
from mmsod.inference.timing import measure_median_seconds
from mmsod.io.images import resize_image
from mmsod.io.outputs import write_png
from mmsod.io.spec import read_sample_image


def write_random_checkpoint(name: str, directory: str) -> Path:
    config, path = load_config(name, {"model.pretrained": None}), Path(directory, f"{name}.pth")
    torch.manual_seed(0)
    model = build_model(config.model)
    model.init_weights()
    torch.save(dict(meta=create_checkpoint_meta(config), state_dict=model.state_dict()), path)
    return path


@torch.inference_mode()
def time_baseline(name: str, images: list[np.ndarray], length: int, device: str, seconds: float) -> float:
    """For each image."""
    with build_authors_network(name) as model:
        model = model.to(device)
        if device == "cpu":
            return measure_median_seconds(
                partial(run_authors_forward, model, torch.randn(1, 3, length, length)), seconds
            )
        return measure_median_seconds(partial(compute_authors_maps, model, images, length), seconds) / len(
            images
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=PAPER_NETWORKS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["auto", "float32"], default="auto")
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()
    image, on_gpu = resize_image(read_sample_image(), (300, 400)), args.device == "cuda"

    second = "Batched" if on_gpu else "Int8"
    print_header("ms an image", "Baseline", "Default", "Ratio", second, "Ratio", "Default path")
    ratios = []
    for name in args.configs:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["MMSOD_CACHE"] = directory
            checkpoint = write_random_checkpoint(name, directory)
            predictor = Predictor(checkpoint, precision=args.precision, device=args.device)
            if on_gpu:
                other = partial(
                    Predictor(checkpoint, precision=args.precision, throughput=True, device="cuda"),
                    [image] * 64,
                )
            else:
                float32_path, int8, sample = (
                    Path(directory, file) for file in ("float32.onnx", "int8.onnx", "image.png")
                )
                float32_path.write_bytes(export_network(load_network(checkpoint))[0])
                write_png(sample, image)
                write_int8(float32_path, int8, [str(sample)])
                other = partial(Predictor(int8, precision=args.precision), image)
            measure = partial(
                time_baseline, name, length=predictor.spec.width, device=args.device, seconds=args.seconds
            )
            baseline = 1000 * measure([image])
            batched_baseline = 1000 * measure([image] * 32) if on_gpu else baseline
            default = 1000 * measure_median_seconds(partial(predictor, image), args.seconds)
            faster = 1000 * measure_median_seconds(other, args.seconds) / (64 if on_gpu else 1)
        ratios.append((baseline / default, batched_baseline / faster))
        print_row(name, baseline, default, ratios[-1][0], faster, ratios[-1][1], predictor.runtime.name)
    for label, column in zip(("Default", second), zip(*ratios)):
        print_mean_ratio(label, column)


if __name__ == "__main__":
    main()
