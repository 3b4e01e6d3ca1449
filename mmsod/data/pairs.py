"""Matching images (or saved maps) with masks by name, and checking the pairs."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmsod.data.labels import Pair, find_labels
from mmsod.data.names import index_files, read_list
from mmsod.data.rasterization import Annotation
from mmsod.errors import InputError, MissingDataError
from mmsod.io.files import get_suffix
from mmsod.io.images import IMAGE_SUFFIXES, read_header_size, read_image

MAX_HELD_OUT = 500
SPLIT_VERSION = 2
_ROBOFLOW_SUFFIX = re.compile(r"\.rf\.\w+$")


class Pairing(NamedTuple):
    pairs: list[Pair]
    errors: list[str]
    absent: int = 0  # listed names that the published dataset is known to lack


def describe_backgrounds(pairs: Sequence[Pair]) -> str:
    """For the log: how many annotated images hold no object."""
    empty = [
        pair for pair in pairs if pair.annotation and not (pair.annotation.shapes or pair.annotation.errors)
    ]
    unlabeled = sum(not pair.mask for pair in empty)
    without_file = f", {unlabeled} of them with no label file" if unlabeled else ""
    return f"; {len(empty)} are all background{without_file}" if empty else ""


def pair_directories(
    images: Path,
    masks: Path,
    list_file: Path | None = None,
    graded: bool = False,
    published_suffixes: tuple[str, str] | tuple[None, None] = (None, None),
    incomplete: bool = False,
    classes: Sequence[str | int] = (),
    excluded_prefix: str | None = None,
) -> Pairing:
    """Pairs sorted by name, and every name that could not be paired.

    Files with other than the `published_suffixes` are strays unless a pair needs them. An `incomplete`
    dataset may lack images that its list names.
    """
    nested = images.resolve().is_relative_to(masks.resolve()) or masks.resolve().is_relative_to(
        images.resolve()
    )
    image_suffix, mask_suffix = published_suffixes
    image_files, errors = index_files(images, IMAGE_SUFFIXES, image_suffix)
    labels, label_errors, type_name = find_labels(masks, image_files, graded, classes, nested, mask_suffix)
    if nested and not type_name:
        raise InputError(
            f"{images} and {masks}: images and masks need two separate directories. "
            "A COCO export is given as its file"
        )
    errors += label_errors
    if type_name == "YOLO":  # its tools write no file for an image with no object
        labels = {name: Pair(name, "", "", annotation=Annotation(None, [])) for name in image_files} | labels
    # One directory of images often serves several COCO files.
    names = labels.keys() if type_name == "COCO" else image_files.keys() | labels.keys()

    pairs, absent = [], 0
    for name in sorted(read_list(list_file) if list_file else names):
        if excluded_prefix and name.startswith(excluded_prefix):
            continue
        image, label = image_files.get(name), labels.get(name)
        if image and label:
            pairs.append(label._replace(image=image))
        elif image:
            if list_file or image_suffix in (None, get_suffix(image)):
                errors.append(f"{image}: no mask of that name in {masks}")
        elif incomplete:
            absent += 1
        elif list_file:
            errors.append(f"{list_file}: lists {name!r}, which is not in {images}")
        elif label and mask_suffix in (None, get_suffix(label.mask)):
            errors.append(f"{label.mask}: no image named {name!r} in {images}")
    if not pairs and not errors:
        raise MissingDataError(f"{list_file or images}: no images found")
    return Pairing(pairs, errors, absent)


def split_pairs(pairs: Sequence[Pair], holdout: float, version: int = SPLIT_VERSION) -> dict[str, list[Pair]]:
    """The 'train' and 'val' splits. Names decide, so the split is the same on every machine and run.

    From version 2 on, Roboflow's augmented copies of an image, named `SOURCE.rf.HASH`, stay together.
    """
    if not 0 < holdout < 1:
        raise InputError(f"holdout must be in the range (0, 1), got {holdout}")
    groups = defaultdict(list)
    for pair in pairs:
        groups[_ROBOFLOW_SUFFIX.sub("", pair.name) if version > 1 else pair.name].append(pair)
    if len(groups) < 2:
        raise InputError(f"holding pairs out for validation needs two or more images, got {len(groups)}")

    requested_count = min(max(round(holdout * len(pairs)), 1), MAX_HELD_OUT)
    sources = sorted(groups, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    splits: dict[str, list[Pair]] = {"train": groups[sources.pop()], "val": []}
    for source in sources:
        splits["val" if len(splits["val"]) < requested_count else "train"] += groups[source]
    return {split: sorted(members) for split, members in splits.items()}


def check_same_size(image: str, image_size: Sequence[int], mask: str, mask_size: Sequence[int]) -> None:
    (height, width), (mask_height, mask_width) = image_size[:2], mask_size[:2]
    if (height, width) != (mask_height, mask_width):
        is_transposed = (height, width) == (mask_width, mask_height)
        raise InputError(
            f"{image} is {width}x{height} but {mask} is {mask_width}x{mask_height}"
            + (". Masks must match the image as shown, after its EXIF orientation" if is_transposed else "")
        )


def find_header_errors(pairs: Sequence[Pair], decoded: int = 500) -> list[str]:
    """What every file's header, and decoding `decoded` evenly spread masks, can reveal."""
    errors = []
    sampled = {pair.name for pair in sample_evenly(pairs, decoded)}
    for pair in pairs:
        try:
            size = read_header_size(pair.image)
            if size != tuple(pair.read_stated_mask_size()):
                size = read_image(pair.image).shape[:2]
                check_same_size(pair.image, size, pair.mask, pair.read_mask(size).shape)
            elif pair.name in sampled:
                pair.read_mask(size)
        except InputError as error:
            errors.append(str(error))
    return errors


def sample_evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
