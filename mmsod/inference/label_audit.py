"""Finding wrong labels by their disagreement with a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from mmsod.data.labels import Pair
from mmsod.inference.predictor import Predictor
from mmsod.utils.parallel import map_in_threads

_THUMBNAIL_LENGTH = 64
# A transform explains a disagreement if it raises the IoU by this much, to at least this value.
_MIN_IOU_GAIN, _MIN_EXPLAINED_IOU = 0.1, 0.7
# Among many images, some have similar masks by chance.
_MIN_SWAPPED_IOU = 0.8


class Finding(NamedTuple):
    pair: Pair
    iou: float
    reason: str | None
    score: float


def audit_labels(pairs: Sequence[Pair], predictor: Predictor) -> list[Finding]:
    """Most suspect first. A disagreement that a transform explains outranks one that may be the model's."""

    def create_thumbnails(pair: Pair) -> list[np.ndarray]:
        prediction = predictor(pair.image)
        masks = (pair.read_mask(prediction.map.shape), prediction.mask)
        size = (_THUMBNAIL_LENGTH, _THUMBNAIL_LENGTH)
        return [cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 127 for mask in masks]

    progress = tqdm(
        map_in_threads(create_thumbnails, pairs), "Audit", len(pairs), leave=False, delay=2, disable=None
    )
    labels, predictions = np.array(list(progress)).swapaxes(0, 1)
    findings = []
    for pair, label, prediction in zip(pairs, labels, predictions):
        iou = float(_compute_iou(label, prediction))
        explained_iou, reason = iou, None
        if iou <= 1 - _MIN_IOU_GAIN:
            explanations = [
                *_list_transforms(label, prediction),
                _find_other_image(label, predictions, pairs),
            ]
            best_iou, best_reason = max(explanations, key=lambda explanation: explanation[0])
            if best_iou >= max(_MIN_EXPLAINED_IOU, iou + _MIN_IOU_GAIN):
                explained_iou, reason = best_iou, best_reason
        findings.append(Finding(pair, iou, reason, 1 - iou + 2 * (explained_iou - iou)))
    return sorted(findings, key=lambda finding: -finding.score)


def _compute_iou(mask: np.ndarray, others: np.ndarray) -> np.ndarray:
    intersection, union = (
        np.count_nonzero(pixels, axis=(-2, -1)) for pixels in (mask & others, mask | others)
    )
    return np.where(union > 0, intersection / np.maximum(union, 1), 1)


def _list_transforms(label: np.ndarray, prediction: np.ndarray) -> Iterator[tuple[float, str]]:
    if not label.any():
        yield 1, "empty"
        return
    transformed = {
        "inverted": ~label,
        "mirrored": label[:, ::-1],
        "flipped vertically": label[::-1],
        "rotated by 180 degrees": label[::-1, ::-1],
        "shifted": _align_label(label, prediction),
    }
    if prediction.any():
        yield from ((float(_compute_iou(mask, prediction)), reason) for reason, mask in transformed.items())


def _align_label(label: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """Translate the label to its largest overlap with the prediction."""
    padded = np.pad(label, _THUMBNAIL_LENGTH // 2)
    overlaps = cv2.matchTemplate(padded.view(np.uint8), np.uint8(prediction), cv2.TM_CCORR)
    left, top = cv2.minMaxLoc(overlaps)[3]
    return padded[top : top + _THUMBNAIL_LENGTH, left : left + _THUMBNAIL_LENGTH]


def _find_other_image(label: np.ndarray, predictions: np.ndarray, pairs: Sequence[Pair]) -> tuple[float, str]:
    ious = _compute_iou(label, predictions)
    index = int(ious.argmax())
    is_match = label.any() and ious[index] >= _MIN_SWAPPED_IOU
    return float(ious[index] * is_match), f"swapped: it fits {pairs[index].name}"
