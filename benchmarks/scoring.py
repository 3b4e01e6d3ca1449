"""Scoring on one core and the same arrays beside PySODMetrics, and the whole command on many maps."""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import py_sod_metrics as oracle
from common import MMSOD, link_copies, print_header, print_row, run_command

from mmsod.io.maps import read_map
from mmsod.io.masks import read_mask
from mmsod.scoring import Scorer
from mmsod.scoring.offline_evaluation import pair_maps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path)
    parser.add_argument("masks", type=Path)
    args = parser.parse_args()
    pairs = pair_maps(args.maps, args.masks, None, graded=True)
    arrays = [(read_map(pair.image), read_mask(pair.mask, True) * np.uint8(255)) for pair in pairs[:300]]
    cv2.setNumThreads(0)
    warnings.simplefilter("ignore")

    print_header("ms a map, one core", "PySODMetrics", "mmsod", "Ratio")
    for weighted in (False, True):
        metrics = [oracle.Fmeasure(), oracle.MAE(), oracle.Smeasure(), oracle.Emeasure()]
        metrics += [oracle.WeightedFmeasure()] * weighted
        start = time.perf_counter()
        for case in arrays:
            for metric in metrics:
                metric.step(*case)
        middle, scorer = time.perf_counter(), Scorer(weighted_f=weighted)
        for probability_map, mask in arrays:
            scorer.add(probability_map, mask > 128)
        theirs, ours = (
            1000 * seconds / len(arrays) for seconds in (middle - start, time.perf_counter() - middle)
        )
        print_row("F, MAE, S, E" + " and weighted F" * weighted, theirs, ours, theirs / ours)

    print_header("`mmsod score`, maps", "Seconds", "Peak MB")
    for count in (300, 3000):
        with tempfile.TemporaryDirectory() as directory:
            maps = link_copies([Path(pair.image) for pair in pairs], Path(directory, "maps"), count)
            masks = link_copies([Path(pair.mask) for pair in pairs], Path(directory, "masks"), count)
            print_row(count, *run_command(*MMSOD, "score", maps, "--masks", masks))


if __name__ == "__main__":
    main()
