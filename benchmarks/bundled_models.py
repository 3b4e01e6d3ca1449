"""Every figure of the bundled models' cards, from their packed files: on clean, degraded and reframed images.

The scenes for `portrait` are ECSSD images in which a detector (DETR) found no person: a model-labelled list.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import print_header, print_row

from mmsod import Predictor
from mmsod.bundled_models import BUNDLED_MODELS
from mmsod.data.layouts import find_dataset
from mmsod.data.names import read_list
from mmsod.data.pairs import Pair, sample_evenly
from mmsod.datasets.transforms.degradation import (
    apply_gaussian_blur,
    apply_jpeg_compression,
    downsample_image,
)
from mmsod.datasets.transforms.paste import crop_to_shape, paste_standing
from mmsod.datasets.transforms.plain_background import composite_subject
from mmsod.inference.timing import measure_median_seconds
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.images import read_image
from mmsod.io.outputs import write_png
from mmsod.scoring import Scorer
from mmsod.utils.parallel import map_in_threads

Sample = tuple[np.ndarray, np.ndarray]
SCENE_WIDTH, SCENE_HEIGHT = 711, 400
# A result with a lower IoU counts as empty.
MIN_IOU = 0.02


def compress_rgb(image: np.ndarray, quality: int) -> np.ndarray:
    return np.ascontiguousarray(apply_jpeg_compression(image[..., ::-1].copy(), quality)[..., ::-1])


def simulate_webcam(image: np.ndarray) -> np.ndarray:
    return compress_rgb(apply_gaussian_blur(image, max(image.shape[:2]) / 500), 45)


DEGRADATIONS = {
    "blurred by 2.5 pixels": partial(apply_gaussian_blur, sigma=2.5),
    "downscaled to 96 pixels": partial(downsample_image, max_length=96),
    "JPEG quality 30": partial(compress_rgb, quality=30),
}


def load_samples(pairs: Sequence[Pair], degrade: Callable = lambda image: image) -> Iterator[Sample]:
    return ((degrade(read_image(pair.image)), pair.read_mask()) for pair in pairs)


def place_on_white(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Cropped to the subject's bounding box and a margin of 3%."""
    for image, mask in samples:
        left, top, width, height = cv2.boundingRect(mask)
        margin = round(0.03 * max(width, height))
        window = np.s_[
            max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin
        ]
        yield composite_subject(image, mask, np.full_like(image, 255), 0.5)[window], mask[window]


def generate_walls(sigma: float) -> Iterator[Sample]:
    """Unevenly lit colors with the grain of plaster."""
    generator = np.random.default_rng(0)
    for _ in range(50):
        color = generator.uniform(60, 235) + generator.uniform(-25, 25, 3)
        lighting = cv2.resize(
            generator.uniform(0.85, 1.05, (3, 3)), (400, 300), interpolation=cv2.INTER_CUBIC
        )
        grain = generator.normal(0, generator.uniform(1, 8), (300, 400))
        wall = np.clip(color * lighting[..., None] + grain[..., None], 0, 255).astype(np.uint8)
        yield apply_gaussian_blur(wall, sigma), np.zeros((300, 400), np.uint8)


def generate_scenes(people: Sequence[Pair], data_root: Path, has_person: bool) -> Iterator[Sample]:
    """16:9 scenes, alone or with a person pasted off-center."""
    random = np.random.RandomState(0)
    names = read_list(Path(__file__).with_name("ecssd_without_people.txt"))
    for (image, mask), name in zip(load_samples(people), names):
        scene = read_image(data_root / f"ECSSD/images/{name}.jpg")
        scene = crop_to_shape(scene, (SCENE_WIDTH, SCENE_HEIGHT), random)
        scene_mask = np.zeros((SCENE_HEIGHT, SCENE_WIDTH), np.uint8)
        center = round(SCENE_WIDTH * (0.5 + random.choice([-1, 1]) * random.uniform(0.12, 0.29)))
        height = round(SCENE_HEIGHT * random.uniform(0.8, 1))
        if has_person:
            paste_standing(scene, scene_mask, image, mask, height, center)
        yield scene, scene_mask


class Benchmark:
    def __init__(self, model: str, args: argparse.Namespace) -> None:
        self.name, self.args = Path(model).stem, args
        self.predictor = Predictor(model, throughput=True)

    def find_pairs(self, dataset: str) -> list[Pair]:
        """`dataset` is a published name, or a directory with images/ and masks/."""
        root = self.args.data_root / dataset
        spec = (
            dataset if dataset in ("ECSSD", "EG1800") else dict(images=root / "images", masks=root / "masks")
        )
        return sample_evenly(find_dataset(spec, self.args.data_root).pairs, self.args.limit)

    def report(self, label: str, samples: Iterable[Sample], *metrics: str, draws_worst: bool = False) -> None:
        scorer = Scorer(metrics=[*metrics, "IoU"])

        def evaluate(sample: Sample) -> tuple[dict, list[np.ndarray]]:
            image, mask = sample
            probability_map = self.predictor(image).map_bytes
            return scorer.measure(probability_map, mask), [image, mask * np.uint8(255), probability_map]

        worst, empty_count = [], 0
        for statistics, tiles in map_in_threads(evaluate, samples):
            scorer.add_statistics(statistics)
            empty_count += statistics["IoU"] < MIN_IOU
            worst = sorted([*worst, (f"IoU {statistics['IoU']:.2f}", tiles)], key=lambda group: group[0])[:10]
        scores = ", ".join(f"{name} {value:.4f}" for name, value in scorer.scores().items())
        print_row(self.name, label, scorer.count, scores, empty_count)
        if draws_worst and self.args.worst:
            sheet = draw_contact_sheet(worst, f"{self.name} on {label}: image, mask and map", columns=2)
            write_png(self.args.worst / f"{self.name}.png", np.asarray(sheet))

    def report_empty(self, label: str, samples: Iterable[Sample]) -> None:
        masks = [prediction.mask.any() for prediction in self.predictor.stream(image for image, _ in samples)]
        print_row(self.name, label, len(masks), "", masks.count(False))

    def run_saliency(self) -> None:
        pairs = self.find_pairs("ECSSD")
        self.report("ECSSD", load_samples(pairs), "maxF", "MAE", "S", draws_worst=True)
        for label, degrade in DEGRADATIONS.items():
            self.report(f"ECSSD, {label}", load_samples(pairs, degrade))
        self.report("ECSSD on white", place_on_white(load_samples(pairs)))
        self.report_empty("Plain walls, sharp", generate_walls(sigma=0.3))
        self.report_empty("Plain walls, blurred", generate_walls(sigma=2.5))

    def run_portrait(self) -> None:
        people, portraits = self.find_pairs("People"), self.find_pairs("EG1800")
        self.report("People", load_samples(people), draws_worst=True)
        self.report("People, as from a webcam", load_samples(people, simulate_webcam))
        self.report("EG1800", load_samples(portraits))
        self.report("EG1800, off-center", generate_scenes(portraits, self.args.data_root, has_person=True))
        self.report_empty("Scenes with no person", generate_scenes(portraits, self.args.data_root, False))

    def run_shadow(self) -> None:
        # The bundled model was trained on UIUC.
        for dataset in ("SRD/test",) if self.name == "shadow" else ("SRD/test", "UIUC"):
            pairs = self.find_pairs(dataset)
            self.report(dataset, load_samples(pairs), "BER", "shadow_error", draws_worst=True)
            for label, degrade in DEGRADATIONS.items():
                self.report(f"{dataset}, {label}", load_samples(pairs, degrade), "BER")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=list(BUNDLED_MODELS), help="bundled names or model files"
    )
    parser.add_argument("--data-root", type=Path, default="data")
    parser.add_argument("--limit", type=int, default=10**6, help="the most images to take from each dataset")
    parser.add_argument("--worst", type=Path, metavar="DIR", help="draw each model's ten worst results there")
    args = parser.parse_args()
    print_header("Model", "Images", "Count", "Scores", "Empty results")
    for model in args.models:
        benchmark = Benchmark(model, args)
        getattr(benchmark, f"run_{benchmark.predictor.spec.task}")()
        runtime = Predictor(model).runtime
        milliseconds = 1000 * measure_median_seconds(partial(runtime, runtime.spec.create_sample_batch()))
        print_row(benchmark.name, "Network", "", f"{runtime.spec.gmacs:.2f} GMACs, {milliseconds:.1f} ms", "")


if __name__ == "__main__":
    main()
