"""Rasterizing annotated shapes into a mask."""

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmsod.errors import InputError
from mmsod.io.images import MAX_PIXELS
from mmsod.io.maps import read_map

Size = tuple[int, int]
# In pixels. Written as a fraction with six decimals, a whole number can come back this much too low.
_WRITTEN_PRECISION = 0.01


class Shape(NamedTuple):
    type_name: str
    data: Any
    is_hole: bool = False
    """Whether it erases the shapes before it."""


class Annotation(NamedTuple):
    """One image's foreground objects. With no `size`, coordinates are fractions of the image size."""

    size: Size | None
    shapes: Sequence[Shape]
    errors: Sequence[str] = ()
    """Why it makes no mask. These are raised on use, so that one run can report those of every file."""

    def check_errors(self) -> None:
        if self.errors:
            raise InputError("\n  ".join(self.errors))


def rasterize(annotation: Annotation, image_size: Size, source: str) -> np.ndarray:
    """Height x width uint8 values of 0 and 1."""
    annotation.check_errors()
    size = annotation.size or image_size
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise InputError(f"{source}: gives an image's size as {size[1]}x{size[0]}")
    mask = np.zeros(size, np.uint8)
    try:
        for shape in annotation.shapes:
            region = _RASTERIZERS[shape.type_name](shape.data, size)
            mask = mask & (region ^ 1) if shape.is_hole else mask | region
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise InputError(f"{source}: holds a damaged {shape.type_name}: {error}") from None
    return mask


def _check_points(points: list, size: Size) -> np.ndarray:
    """Rasterization follows every edge, however far outside the image it goes."""
    numbers = np.array(points, float)
    if not np.abs(numbers).max() < 10 * max(size):
        raise ValueError("a point is no number, or lies far outside the image")
    return numbers


def _rasterize_coco_polygons(polygons: list[list[float]], size: Size) -> np.ndarray:
    from pycocotools import mask as rle

    valid_polygons = [_check_points(polygon, size).tolist() for polygon in polygons if len(polygon) >= 6]
    return rle.decode(rle.merge(rle.frPyObjects(valid_polygons, *size)))


def _rasterize_coco_rle(runs: dict, size: Size) -> np.ndarray:
    from pycocotools import mask as rle

    if tuple(map(int, runs["size"])) != size:
        raise ValueError(f"it is {runs['size'][1]}x{runs['size'][0]}, but its image is {size[1]}x{size[0]}")
    runs = dict(runs, size=list(size))
    encoded = rle.frPyObjects(runs, *size) if isinstance(runs["counts"], list) else runs
    mask = rle.decode(encoded)
    if rle.area(encoded) != np.count_nonzero(mask):
        raise ValueError("its runs do not add up to the image")
    return mask


def _rasterize_yolo_polygon(coordinates: list[float], size: Size) -> np.ndarray:
    """With the pixels that its points lie in, as Ultralytics draws it, and as converters trace it."""
    points = np.reshape(coordinates, (-1, 2)) * size[::-1]
    pixels = np.floor(points + _WRITTEN_PRECISION).astype(np.int32)
    return cv2.fillPoly(np.zeros(size, np.uint8), [pixels], 1)


def _rasterize_labelme_polygon(points: list, size: Size) -> np.ndarray:
    """With its outline, as LabelMe itself draws it."""
    canvas = Image.new("L", size[::-1])
    ImageDraw.Draw(canvas).polygon([tuple(point) for point in _check_points(points, size)], fill=1, outline=1)
    return np.asarray(canvas)


def _rasterize_labelme_rectangle(points: list, size: Size) -> np.ndarray:
    corners = _check_points(points, size)
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    return _rasterize_labelme_polygon([(left, top), (right, top), (right, bottom), (left, bottom)], size)


def _rasterize_labelme_circle(points: list, size: Size) -> np.ndarray:
    (x, y), (edge_x, edge_y) = _check_points(points, size)
    rows, columns = np.ogrid[: size[0], : size[1]]
    return (np.hypot(columns - x, rows - y) <= np.hypot(edge_x - x, edge_y - y)).view(np.uint8)


def _rasterize_labelme_mask(shape: dict, size: Size) -> np.ndarray:
    patch = Image.fromarray((read_map(base64.b64decode(shape["mask"])) > 0).view(np.uint8))
    canvas = Image.new("L", size[::-1])
    left, top = map(int, shape["points"][0])
    canvas.paste(patch, (left, top))
    return np.asarray(canvas)


_RASTERIZERS: dict[str, Any] = {
    "COCO polygon": _rasterize_coco_polygons,
    "RLE": _rasterize_coco_rle,
    "YOLO polygon": _rasterize_yolo_polygon,
    "polygon": _rasterize_labelme_polygon,
    "rectangle": _rasterize_labelme_rectangle,
    "circle": _rasterize_labelme_circle,
    "mask": _rasterize_labelme_mask,
}
