"""What int8 changes: scores and speed beside the float paths."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mmsod.data.pairs import Pair
from mmsod.errors import InputError
from mmsod.inference.predictor import Predictor
from mmsod.inference.timing import measure_median_seconds
from mmsod.io.images import read_image
from mmsod.scoring import Scorer

_REPORTED = ("maxF", "MAE", "BER", "IoU")
_MIN_INT8_IOU = 0.8


def compare_exports(float32_path: Path, int8: Path, pairs: Sequence[Pair]) -> dict[str, dict[str, float]]:
    """Raise if int8's accuracy collapses. Pairs with no mask take float32's as the ground truth."""
    reference = Predictor(float32_path, precision="float32")
    predictors = [reference, Predictor(float32_path), Predictor(int8)]
    scorers = [Scorer(reference.spec.task, weighted_f=False) for _ in predictors]
    agreement = Scorer(metrics=["IoU"])
    for pair in pairs:
        image = read_image(pair.image)
        predictions = [predictor(image) for predictor in predictors]
        mask = pair.read_mask(image.shape[:2]) if pair.mask or pair.annotation else predictions[0].mask
        agreement.add(predictions[-1].mask * np.uint8(255), predictions[0].mask)
        for scorer, prediction in zip(scorers, predictions):
            scorer.add(prediction.map_bytes, mask)

    if (iou := agreement.scores()["IoU"]) < _MIN_INT8_IOU:
        raise InputError(
            f"int8 does not suit this model: its masks have a mean IoU of {iou:.2f} with float32's, below "
            f"the limit of {_MIN_INT8_IOU}. Nothing was written. Export it without int8"
        )
    report = {}
    for predictor, scorer in zip(predictors, scorers):
        row = {name: value for name, value in scorer.scores().items() if name in _REPORTED}
        row["ms"] = 1000 * measure_median_seconds(
            partial(predictor.runtime, reference.spec.create_sample_batch()), 1
        )
        report[predictor.runtime.name] = row
    return report
