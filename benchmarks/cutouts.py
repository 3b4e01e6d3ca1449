"""Cut-outs: edge error against true mattes, background residue, spurious components, and time."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from common import print_header, print_row

from mmsod import Prediction, Predictor
from mmsod.inference.timing import measure_median_seconds
from mmsod.io.images import read_image
from mmsod.io.maps import read_map

GREEN, MAGENTA = np.array([[0, 177, 64], [200, 40, 190]], np.float32)


def compute_edge_distance(mask: np.ndarray) -> np.ndarray:
    """As fractions of the diagonal."""
    lengths = [
        cv2.distanceTransform(length.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        for length in (mask, ~mask)
    ]
    return np.maximum(*lengths) / np.hypot(*mask.shape)


def measure_green_residue(predictor: Predictor, image: np.ndarray, ground_truth: np.ndarray) -> list[float]:
    """With the subject pasted onto green: green's fraction of the edge, in the image and in the cut-out.

    First over the whole edge, with the map and then the matte as alpha; then under the matte's partial alpha.
    The fraction is how far the color follows when the backdrop turns magenta. That needs no true foreground,
    which these datasets lack, and taking out too much counts as well as taking out too little.
    """
    on_green, on_magenta = (
        np.rint(ground_truth[..., None] * image + (1 - ground_truth[..., None]) * backdrop).astype(np.uint8)
        for backdrop in (GREEN, MAGENTA)
    )
    result = predictor(on_green)
    twin = Prediction(on_magenta, result.map, matte=result.alpha)
    change = GREEN - MAGENTA
    left = np.abs((np.float32(result.cutout) - twin.cutout)[..., :3] @ change) / (change @ change)

    edge, partial = compute_edge_distance(ground_truth > 0.5) <= 0.02, result.alpha * (result.alpha < 255)
    fractions = [
        (1 - ground_truth, result.map),
        (left, result.alpha),
        (1 - ground_truth, partial),
        (left, partial),
    ]
    return [np.average(fraction[edge], weights=alpha[edge]) for fraction, alpha in fractions]


def report_edges(predictor: Predictor, directory: Path) -> None:
    rows = []
    for path in sorted((directory / "images").iterdir()):
        image, ground_truth = (
            read_image(path),
            read_map(directory / "alphas" / f"{path.stem}.png") / np.float32(255),
        )
        result, band = predictor(image), compute_edge_distance(ground_truth > 0.5) <= 0.02
        errors = [np.abs(alpha - ground_truth)[band].mean() for alpha in (result.map, result.alpha / 255)]
        rows.append([*errors, *measure_green_residue(predictor, image, ground_truth)])
    print_row(directory.name, *np.mean(rows, axis=0, dtype=float))


def is_clean(index: int, result: Prediction) -> bool:
    far = compute_edge_distance(result.mask) > 0.03
    return np.array_equal(result.alpha[far], result.mask[far] * 255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mattes", nargs="+", type=Path, help="directories with images/ and alphas/")
    parser.add_argument("--images", type=Path, help="a directory in which to look for spurious components")
    args = parser.parse_args()
    predictor = Predictor()

    print_header(
        "Dataset",
        "Edge error of the map",
        "Of the matte",
        "Green in the edge",
        "Left",
        "Under partial alpha",
        "Left",
    )
    for directory in args.mattes:
        report_edges(predictor, directory)

    print_header("Megapixels", "Seconds for the map", "More for the cut-out")
    sample = read_image(min((args.mattes[0] / "images").iterdir()))
    for size in ((1224, 816), (6000, 4000)):
        image = cv2.resize(sample, size)
        probability_map = predictor(image).map
        extra = measure_median_seconds(
            lambda image=image, probability_map=probability_map: Prediction(image, probability_map).cutout
        )
        print_row(
            round(probability_map.size / 1e6),
            measure_median_seconds(lambda image=image: predictor(image)),
            extra,
        )

    if args.images:
        clean = list(Predictor(throughput=True).map_outcomes(sorted(args.images.iterdir()), is_clean))
        print(f"\n{sum(clean)} of {len(clean)} cut-outs are exactly 0 and 255 beyond 3% of the diagonal")


if __name__ == "__main__":
    main()
