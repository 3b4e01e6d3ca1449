"""One image's label, whether it is a mask, a label map or an annotation."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmsod.data.annotations import detect_annotation_format, read_annotations
from mmsod.data.class_lists import read_class_colors
from mmsod.data.names import index_masks
from mmsod.data.rasterization import Annotation, rasterize
from mmsod.io.images import read_header_size
from mmsod.io.masks import Color, read_label_map, read_mask, read_mask_size


class Pair(NamedTuple):
    """An image or a saved map, and its label."""

    name: str
    image: str
    mask: str
    graded: bool = False
    classes: tuple[str, ...] = ()
    annotation: Annotation | None = None
    class_colors: tuple[Color, ...] = ()

    def read_mask(self, image_size: Sequence[int] | None = None) -> np.ndarray:
        """Height x width uint8 values of 0 and 1. YOLO's labels take the image's size."""
        if self.annotation:
            height, width = self.annotation.size or image_size or read_header_size(self.image)
            return rasterize(self.annotation, (height, width), f"{self.mask} ({self.name})")
        return (
            read_label_map(self.mask, self.classes, self.class_colors)
            if self.classes
            else read_mask(self.mask, self.graded)
        )

    def read_stated_mask_size(self) -> Sequence[int]:
        """Without decoding."""
        if self.annotation:
            self.annotation.check_errors()
            return self.annotation.size or read_header_size(self.image)
        return read_mask_size(self.mask)


class Labels(NamedTuple):
    by_name: dict[str, Pair]  # each still without its image
    errors: list[str]
    format: str | None


def find_labels(
    masks: Path,
    image_names: Collection[str],
    graded: bool = False,
    classes: Sequence[str | int] | str | int = (),
    beside_images: bool = False,
    published_suffix: str | None = None,
) -> Labels:
    """`image_names` are the names of the images or maps."""
    selected = tuple(map(str, [classes] if isinstance(classes, str | int) else classes))
    type_name = None if published_suffix else detect_annotation_format(masks, image_names, beside_images)
    if type_name:
        annotations = read_annotations(type_name, masks, image_names, selected)
        labels = {
            name: Pair(name, "", path, graded, selected, annotation)
            for name, (path, annotation) in annotations.items()
        }
        return Labels(labels, [], type_name)
    files, errors = index_masks(masks, image_names, published_suffix)
    colors = read_class_colors(masks, selected) if selected else ()
    labels = {name: Pair(name, "", path, graded, selected, None, colors) for name, path in files.items()}
    return Labels(labels, errors, None)


def describe_rule(pair: Pair) -> str:
    """How labels like this one become foreground."""
    classes = f"of the classes {', '.join(pair.classes)}" if pair.classes else "of every class"
    if pair.annotation:
        return f"outlined objects {classes}"
    if pair.classes:
        return f"pixels {classes}"
    graded = "; gray regions are degrees of one class" if pair.graded else ""
    return f"intensities above 128, or a mask's one value or color{graded}"
