"""The whole `mmsod predict` command: directories, a long video, a 24-megapixel image, and start-up."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from common import MMSOD, link_copies, print_header, print_row, run_command
from PIL import Image

from mmsod import Predictor
from mmsod.io.images import read_image, resize_image
from mmsod.io.outputs import write_png
from mmsod.io.provenance import ProvenanceTag
from mmsod.io.spec import read_sample_image
from mmsod.io.video_writer import write_video
from mmsod.io.videos import Frame
from mmsod.utils.parallel import count_usable_cores, map_in_threads


def rate(work: Callable, items: Sequence) -> float:
    start = time.perf_counter()
    return sum(1 for _ in map_in_threads(work, items, 2 * count_usable_cores())) / (
        time.perf_counter() - start
    )


def write_portrait_video(count: int) -> Iterator[Frame]:
    """At 720p and 30 frames a second, with a camera's noise."""
    person = np.pad(resize_image(read_sample_image(), (614, 720)), ((0, 0), (393, 393), (0, 0)), "edge")
    noises = np.random.default_rng(0).integers(0, 6, (7, 720, 1280, 3), np.uint8)
    for number in range(count):
        left = round(60 + 60 * np.sin(number / 20))
        yield Frame(
            cv2.add(person[:, left : left + 1280], noises[number % 7]), Fraction(number, 30), Fraction(1, 30)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="saliency")
    parser.add_argument("--count", type=int, default=1000)
    args = parser.parse_args()
    images = sorted(args.images.glob("*.jpg"))
    predictor, _ = Predictor(args.model, throughput=True), Predictor(args.model)

    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)

        def predict(source: Path, *options: str) -> tuple[float, float]:
            return run_command(
                *MMSOD,
                "predict",
                source,
                "--model",
                args.model,
                "--out",
                directory / "out",
                "--overwrite",
                *options,
            )

        Predictor("portrait", throughput=True)
        print_header("Input", "Seconds", "Peak MB")
        print_row(
            "`import mmsod.plugin`",
            *min(run_command(sys.executable, "-c", "import mmsod.plugin") for _ in range(3)),
        )
        print_row("One image", *min(predict(images[0]) for _ in range(3)))
        for count in (100, args.count):
            whole = predict(link_copies(images, directory / str(count), count))
            print_row(f"{count} images", *whole)
        for count in (100, 500):
            write_video(directory / "clip.mp4", write_portrait_video(count), ProvenanceTag())
            video = predict(directory / "clip.mp4", "--background=blur", "--model=portrait")
            print_row(f"{count} frames of 1280x720, `portrait` on a blur", *video)
        Image.open(images[0]).resize((6000, 4000)).save(directory / "large.jpg", quality=92)
        for output in ("map", "cutout"):
            print_row(f"24 megapixels, {output}", *predict(directory / "large.jpg", f"--output={output}"))

        network = rate(predictor.runtime, [predictor.spec.create_sample_batch()] * (args.count // 5))
        probability_map = predictor(images[0]).map_bytes
        files = rate(
            lambda path: (read_image(path), write_png(directory / "alone.png", probability_map)), images[:500]
        )
    print(f"\nImages/s alone: network {network:.1f}, decoding and writing {files:.0f}.")
    command = args.count / whole[0]
    print(f"The command: {command:.1f}, or {command / min(network, files):.0%} of the slower, with start-up.")


if __name__ == "__main__":
    main()
