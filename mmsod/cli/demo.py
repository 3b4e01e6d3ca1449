import argparse
import tempfile
from pathlib import Path

import numpy as np

from mmsod.bundled_models import BUNDLED_MODELS
from mmsod.cli import main
from mmsod.data.synthetic import write_shapes
from mmsod.inference.predictor import Predictor
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.outputs import write_png
from mmsod.io.spec import read_sample_image

_CONFIG = "cpd_tiny_demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="work_dirs/demo", metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    out = args.out
    if out.exists() and any(out.iterdir()):  # keep what is there
        out = Path(tempfile.mkdtemp(prefix="run-", dir=out))

    def write_split(split: str, count: int, seed: int) -> list[str]:
        images, masks = out / split / "images", out / split / "masks"
        write_shapes(images, masks, count, seed)
        return [f"--images={images}", f"--masks={masks}", f"--work-dir={out}"]

    main(
        [
            "train",
            _CONFIG,
            *write_split("train", 400, 0),
            "--cfg-options",
            f"train_cfg.max_iters={args.steps}",
        ]
    )
    checkpoint = str(out / "best.pth")
    main(["test", _CONFIG, checkpoint, *write_split("test", 24, 1), f"--show-dir={out / 'pictures'}"])
    write_png(out / "bundled.png", _draw_bundled_predictions())
    print(f"\nThe model just trained is {checkpoint}, and its predictions are in {out / 'pictures'}.")
    print(f"{out / 'bundled.png'} shows the bundled models. Try them: mmsod predict photo.jpg --out out")


def _draw_bundled_predictions() -> np.ndarray:
    """On a public-domain portrait."""
    image, groups = read_sample_image(), []
    for name in BUNDLED_MODELS:
        result = Predictor(name)(image)
        if result.has_subject:
            images = [result.composite("#00b140"), result.composite("blur")]
        else:
            images = [result.overlay]
        groups.append((f"--model {name}", [image, result.map_bytes, *images]))
    return np.asarray(draw_contact_sheet(groups, "Image, map, and what is made from it", columns=1))
