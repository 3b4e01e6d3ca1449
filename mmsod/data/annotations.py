"""Reading what annotation tools export: a COCO file, or a directory of LabelMe or YOLO files."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mmsod.data.class_lists import (
    check_not_pose_dataset,
    normalize_class_name,
    read_yolo_names,
    translate_parse_errors,
)
from mmsod.data.names import get_sample_name, index_files
from mmsod.data.rasterization import Annotation, Shape, Size
from mmsod.errors import InputError
from mmsod.io.files import get_suffix, list_files
from mmsod.io.masks import MASK_SUFFIXES

_NO_POLYGON = (
    "is a box with no polygon, so it makes no mask. Export polygons or masks, or leave its class out"
)
# LabelMe's class for a hole, which its COCO export keeps.
_HOLE_CLASS = "_background_"
_NOT_YOLO_LABELS = (
    "classes",
    "labels",
    "readme",
    "readme.dataset",
    "readme.roboflow",
    "train",
    "val",
    "test",
)


class AnnotationEntry(NamedTuple):
    path: str
    annotation: Annotation


def detect_annotation_format(masks: Path, image_names: Collection[str], beside_images: bool) -> str | None:
    """'COCO', 'LabelMe' or 'YOLO', or None for a directory of images."""
    if masks.is_file():
        return "COCO"
    if not masks.is_dir():
        return None
    files = list_files(masks, MASK_SUFFIXES | {".json", ".txt"})
    matching: dict[str, list[str]] = defaultdict(list)
    for file in files:
        if get_sample_name(os.path.splitext(file)[0]) in image_names:
            matching[get_suffix(file)].append(file)
    # JPEGs beside text files of their names are the images; lossless images are masks.
    has_masks = any(get_suffix(file) in MASK_SUFFIXES - {".jpg", ".jpeg"} for file in files)
    holds_labels_only = beside_images or not has_masks
    if matching[".json"] and (
        holds_labels_only or b'"shapes"' in (masks / matching[".json"][0]).read_bytes()
    ):
        return "LabelMe"
    return "YOLO" if matching[".txt"] and holds_labels_only else None


def read_annotations(
    type_name: str, masks: Path, image_names: Collection[str], classes: Sequence[str]
) -> dict[str, AnnotationEntry]:
    """By the name of their image. Without `classes`, every object is foreground."""
    read = {"COCO": _read_coco, "LabelMe": _read_labelme, "YOLO": _read_yolo}[type_name]
    return read(masks, image_names, [normalize_class_name(token) for token in classes])


def _select_class_ids(requested: Sequence[str], names: Mapping[Any, str], source: Path) -> set | None:
    """Each of `requested` is a class's name or, failing that, its id."""
    selected = set()
    for token in requested:
        named = {key for key, name in names.items() if normalize_class_name(name) == token}
        matches = named or {key for key in names if str(key) == token}
        if not matches:
            known = ", ".join(name if name == str(key) else f"{name} ({key})" for key, name in names.items())
            raise InputError(f"{source} has no class {token!r}. Its classes are {known}")
        selected |= matches
    return selected or None


def _create_annotation(size: Size | None, shape_readers: Iterable[Callable[[], Shape]]) -> Annotation:
    shapes, errors = [], []
    for read_shape in shape_readers:
        try:
            shapes.append(read_shape())
        except InputError as error:
            errors.append(str(error))
    return Annotation(size, shapes, errors)


def _read_size(height: Any, width: Any) -> Size | None:
    """Label Studio states no size for an image without objects."""
    return None if height is None and width is None else (int(height), int(width))


def _read_coco(
    path: Path, image_names: Collection[str], classes: Sequence[str]
) -> dict[str, AnnotationEntry]:
    with translate_parse_errors(path, "COCO JSON"):
        export = json.loads(path.read_bytes())
        categories = {int(category["id"]): category for category in export.get("categories", [])}
        selected_ids = _select_coco_categories(categories, classes, path)
        hole_ids = {
            key
            for key, category in categories.items()
            if normalize_class_name(category["name"]) == _HOLE_CLASS
        }
        hole_ids -= selected_ids or set()
        readers: dict[str, list] = {str(image["id"]): [] for image in export["images"]}
        if len(readers) < len(export["images"]):
            raise InputError(f"{path}: several images have one id")
        for item in export["annotations"]:
            is_hole = bool(hole_ids) and int(item["category_id"]) in hole_ids
            if selected_ids is None or is_hole or int(item["category_id"]) in selected_ids:
                if str(item["image_id"]) not in readers:
                    raise InputError(f"{path}: object {item.get('id')} is on an image that it does not list")
                readers[str(item["image_id"])].append(partial(_read_coco_shape, item, path, is_hole))

        by_base_name = defaultdict(list)
        for image_name in image_names:
            by_base_name[image_name.rpartition("/")[2]].append(image_name)
        annotations: dict[str, AnnotationEntry] = {}
        for image in export["images"]:
            name = _match_image_name(image["file_name"], image_names, by_base_name)
            if name in annotations:
                raise InputError(f"{path}: lists several images named {name!r}")
            size = _read_size(image["height"], image["width"])
            annotations[name] = AnnotationEntry(
                str(path), _create_annotation(size, readers[str(image["id"])])
            )
        return annotations


def _select_coco_categories(categories: Mapping[int, dict], classes: Sequence[str], path: Path) -> set | None:
    """A supercategory selects its children. Roboflow also lists it as a category, with no objects."""
    names = {key: category["name"] for key, category in categories.items()}
    parents = {
        key: normalize_class_name(category.get("supercategory")) for key, category in categories.items()
    }
    plain_parents = set(parents.values()) - set(map(normalize_class_name, names.values()))
    selected_ids = (
        _select_class_ids([name for name in classes if name not in plain_parents], names, path) or set()
    )
    selected_names = {*classes, *(normalize_class_name(names[key]) for key in selected_ids)}
    return (selected_ids | {key for key, parent in parents.items() if parent in selected_names}) or None


def _read_coco_shape(item: dict, path: Path, is_hole: bool) -> Shape:
    segmentation = item.get("segmentation")
    if isinstance(segmentation, dict):
        return Shape("RLE", segmentation, is_hole)
    if not segmentation:
        raise InputError(f"{path}: object {item.get('id')} {_NO_POLYGON}")
    if all(len(polygon) < 6 for polygon in segmentation):
        raise InputError(f"{path}: object {item.get('id')} has fewer than three points, so it is no polygon")
    return Shape("COCO polygon", segmentation, is_hole)


def _match_image_name(
    file_name: str, image_names: Collection[str], by_base_name: Mapping[str, list[str]]
) -> str:
    """Tools write more of an image's path than the directory has, or less."""
    name = get_sample_name(file_name.replace("\\", "/"))
    parts = name.split("/")
    for start in range(len(parts)):
        if (ending := "/".join(parts[start:])) in image_names:
            return ending
    longer = [image_name for image_name in by_base_name.get(parts[-1], []) if image_name.endswith(f"/{name}")]
    return longer[0] if len(longer) == 1 else name


def _index_label_files(directory: Path, suffix: str, image_names: Collection[str]) -> dict[str, str]:
    files = {os.path.splitext(name)[0]: path for name, path in index_files(directory, {suffix})[0].items()}
    return {name if name in image_names else get_sample_name(name): path for name, path in files.items()}


def _read_labelme(
    directory: Path, image_names: Collection[str], classes: Sequence[str]
) -> dict[str, AnnotationEntry]:
    def is_used(label: str) -> bool:
        return label == _HOLE_CLASS or (label in classes if classes else label != "__ignore__")

    annotations, seen = {}, set[str]()
    for name, path in _index_label_files(directory, ".json", image_names).items():
        try:
            with translate_parse_errors(path, "LabelMe"):
                export = json.loads(Path(path).read_bytes())
                labeled = [(normalize_class_name(shape["label"]), shape) for shape in export["shapes"]]
                seen.update(label for label, _ in labeled)
                readers = [
                    partial(_read_labelme_shape, shape, path, label == _HOLE_CLASS and label not in classes)
                    for label, shape in labeled
                    if is_used(label)
                ]
                annotation = _create_annotation(
                    _read_size(export["imageHeight"], export["imageWidth"]), readers
                )
        except InputError as error:
            annotation = Annotation(None, [], [str(error)])
        annotations[name] = AnnotationEntry(path, annotation)
    if seen:
        _select_class_ids(classes, {label: label for label in sorted(seen)}, directory)
    return annotations


def _read_labelme_shape(shape: dict, path: str, is_hole: bool) -> Shape:
    type_name = shape.get("shape_type") or "polygon"
    if type_name == "rectangle" and not is_hole:
        raise InputError(f"{path}: {shape['label']!r} {_NO_POLYGON}")
    if type_name not in ("polygon", "circle", "mask", "rectangle"):
        raise InputError(
            f"{path}: {shape['label']!r} is a {type_name!r}, not a polygon, circle or mask. "
            "Leave its class out"
        )
    if type_name == "polygon" and len(shape["points"]) < 3:
        raise InputError(f"{path}: {shape['label']!r} has fewer than three points, so it is no polygon")
    return Shape(type_name, shape if type_name == "mask" else shape["points"], is_hole)


def _read_yolo(
    directory: Path, image_names: Collection[str], classes: Sequence[str]
) -> dict[str, AnnotationEntry]:
    files = {
        name: path
        for name, path in _index_label_files(directory, ".txt", image_names).items()
        if name in image_names or name.rpartition("/")[2].lower() not in _NOT_YOLO_LABELS
    }
    objects, annotations = {}, {}
    for name, path in files.items():
        try:
            objects[name] = _read_yolo_objects(path)
        except InputError as error:
            annotations[name] = AnnotationEntry(path, Annotation(None, [], [str(error)]))
    check_not_pose_dataset(directory, {len(numbers) for rows in objects.values() for *_, numbers in rows})
    ids = sorted({class_id for rows in objects.values() for _, class_id, _ in rows})
    names = {class_id: str(class_id) for class_id in ids} | (read_yolo_names(directory) if classes else {})
    selected = _select_class_ids(classes, names, directory) if objects else None

    for name, rows in objects.items():
        readers = [
            partial(_read_yolo_shape, numbers, f"{files[name]}, line {line}")
            for line, class_id, numbers in rows
            if selected is None or class_id in selected
        ]
        annotations[name] = AnnotationEntry(files[name], _create_annotation(None, readers))
    return annotations


def _read_yolo_objects(path: str) -> list[tuple[int, int, list[float]]]:
    """Each line's number, class and coordinates."""
    with translate_parse_errors(path, "YOLO"):
        lines = enumerate(map(str.split, Path(path).read_text("utf-8-sig").splitlines()), start=1)
        return [
            (line, int(float(tokens[0])), list(map(float, tokens[1:]))) for line, tokens in lines if tokens
        ]


def _read_yolo_shape(numbers: list[float], location: str) -> Shape:
    if len(numbers) == 4:
        raise InputError(f"{location} {_NO_POLYGON}")
    if len(numbers) < 6 or len(numbers) % 2:
        raise InputError(f"{location} has {len(numbers)} coordinates, but a polygon has three or more pairs")
    if not all(-0.5 <= number <= 1.5 for number in numbers):
        raise InputError(f"{location} has coordinates outside 0 to 1. YOLO's are fractions of the image size")
    return Shape("YOLO polygon", numbers)
