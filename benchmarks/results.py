"""`mmsod score` on many methods, weighted F included, beside PySODMetrics on the same cores and files."""

import argparse
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import py_sod_metrics as oracle
from common import MMSOD, link_copies, print_header, print_row, run_command

from mmsod.scoring.offline_evaluation import pair_maps
from mmsod.utils.parallel import count_usable_cores


def score_with_the_oracle(pairs: list) -> None:
    cv2.setNumThreads(0)
    warnings.simplefilter("ignore")
    metrics = [
        oracle.Fmeasure(),
        oracle.MAE(),
        oracle.Smeasure(),
        oracle.Emeasure(),
        oracle.WeightedFmeasure(),
    ]
    for pair in pairs:
        probability_map, mask = (cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in (pair.image, pair.mask))
        for metric in metrics:
            metric.step(probability_map, mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--methods", type=int, default=10)
    parser.add_argument("--images", type=int, default=5000)
    args = parser.parse_args()
    pairs, cores = pair_maps(args.maps, args.masks, None, graded=True), count_usable_cores()

    # It shares nothing between maps, so a sample gives its rate.
    with ProcessPoolExecutor(cores) as pool:
        start = time.perf_counter()
        list(pool.map(score_with_the_oracle, [pairs] * cores))
        theirs = (time.perf_counter() - start) / (len(pairs) * cores)

    with tempfile.TemporaryDirectory() as name:
        masks = link_copies([Path(pair.mask) for pair in pairs], Path(name, "masks"), args.images)
        maps = [Path(pair.image) for pair in pairs]
        methods = [link_copies(maps, Path(name, str(number)), args.images) for number in range(args.methods)]
        seconds = run_command(*MMSOD, "score", *methods, "--masks", masks).seconds
    ours = seconds / (args.methods * args.images)
    print_header("Maps", "Seconds", "ms a map", "PySODMetrics, ms a map", "Ratio")
    print_row(args.methods * args.images, seconds, 1000 * ours, 1000 * theirs, theirs / ours)


if __name__ == "__main__":
    main()
