"""A full read of a dataset: its errors, its statistics and its duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from tqdm import tqdm

from mmsod.data.pairs import Pair, check_same_size
from mmsod.errors import InputError
from mmsod.io.images import read_image
from mmsod.io.masks import compute_contour
from mmsod.utils.parallel import map_in_threads

# Recompressed or resized copies of an image correlate above this; different images do not.
_DUPLICATE_CORRELATION = 0.998


@dataclass
class Audit:
    pairs: list[Pair] = field(default_factory=list)  # the usable ones
    foreground_fractions: list[float] = field(default_factory=list)
    fingerprints: list[np.ndarray] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def audit_pairs(pairs: Sequence[Pair], label: str) -> Audit:
    audit = Audit()
    outcomes = tqdm(
        map_in_threads(_inspect_pair, pairs), label, len(pairs), leave=False, unit="pair", delay=2
    )
    for (errors, fraction, fingerprint), pair in zip(outcomes, pairs):
        audit.errors += errors
        if fingerprint is not None:
            audit.pairs.append(pair)
            audit.foreground_fractions.append(fraction)
            audit.fingerprints.append(fingerprint)
    return audit


def _inspect_pair(pair: Pair) -> tuple[list[str], float, np.ndarray | None]:
    errors, size = [], None
    try:
        image = read_image(pair.image)
        size = image.shape[:2]
    except InputError as error:
        errors.append(str(error))
    try:
        mask = pair.read_mask(size or (1, 1))
        if size:
            check_same_size(pair.image, size, pair.mask, mask.shape)
    except InputError as error:
        errors.append(str(error))
    if errors:
        return errors, 0, None
    thumbnail = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32)
    pattern = (thumbnail - thumbnail.mean((0, 1))).ravel()
    return [], np.count_nonzero(mask) / mask.size, pattern / max(float(np.linalg.norm(pattern)), 1.0)


def find_duplicates(first: Audit, second: Audit) -> Iterator[tuple[Pair, Pair]]:
    """Each image of `second` that is also in `first`, or earlier in itself if they are the same audit."""
    if not first.pairs:
        return
    known, block = np.stack(first.fingerprints), 256
    for start in range(0, len(second.pairs), block):
        similarity = np.stack(second.fingerprints[start : start + block]) @ known.T
        if first is second:
            similarity = np.tril(similarity, start - 1)
        for row in np.flatnonzero(similarity.max(1) > _DUPLICATE_CORRELATION):
            yield first.pairs[similarity[row].argmax()], second.pairs[start + row]


def draw_target_images(pair: Pair, max_length: int = 288) -> list[np.ndarray]:
    """The image, its mask, and its contour target on the image, at about the networks' input size."""
    image = read_image(pair.image)
    mask = pair.read_mask(image.shape[:2])
    size = [max(1, round(length * max_length / max(mask.shape))) for length in mask.shape[::-1]]
    image, mask = (cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) for pixels in (image, mask))
    outlined = image // 2
    outlined[compute_contour(mask) == 1] = (255, 230, 0)
    return [image, mask * np.uint8(255), outlined]
