"""Labels mean what their tools show: holes, colors, supercategories, poses and augmented copies."""

import base64
import io
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle

from mmsod import InputError
from mmsod.data.labels import Pair
from mmsod.data.pairs import pair_directories, split_pairs
from mmsod.io.masks import read_mask
from tests.helpers import get_cli_error, save_image

SIZE = 96
SQUARE = [[10, 10, 80, 10, 80, 80, 10, 80]]
LABEL_MAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nring:250,50,83::\ndog:50,183,250::\n"


def write_text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def write_coco(path, objects, categories=("_background_", "ring"), size=SIZE, parent=None):
    return write_text(
        path,
        dict(
            images=[dict(id=0, file_name="a.jpg", width=size, height=size)],
            categories=[
                dict(id=index, name=name, supercategory=parent if index else "none")
                for index, name in enumerate(categories)
            ],
            annotations=[
                dict(id=index, image_id=0, category_id=category, segmentation=polygon)
                for index, (category, polygon) in enumerate(objects)
            ],
        ),
    )


def write_labelme(directory, shapes):
    return write_text(directory / "a.json", dict(imageHeight=SIZE, imageWidth=SIZE, shapes=shapes)).parent


def read_label(root, labels, classes=()):
    save_image(root / "images/a.jpg", np.zeros((SIZE, SIZE, 3), np.uint8))
    pairs, errors, _ = pair_directories(root / "images", labels, classes=classes)
    assert not errors
    return pairs[0].read_mask()


@st.composite
def draw_nested_polygons(draw):
    """An object, a hole in it, and an island in the hole."""
    vertex_count = draw(st.integers(6, 10))
    angles = np.arange(vertex_count) * 2 * np.pi / vertex_count + draw(st.floats(0, 1))
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    radii = [
        draw(st.lists(st.integers(*bounds), min_size=vertex_count, max_size=vertex_count))
        for bounds in ((36, 46), (18, 26), (6, 10))
    ]
    return [np.rint(SIZE / 2 + directions * np.array(own)[:, None]).astype(np.int32) for own in radii]


@given(draw_nested_polygons())
def test_every_format_keeps_holes(polygons):
    expected = np.zeros((SIZE, SIZE), np.uint8)
    for polygon, value in zip(polygons, (1, 0, 1)):
        cv2.fillPoly(expected, [polygon], value)
    labeled = list(zip(("ring", "_background_", "ring"), (polygon.tolist() for polygon in polygons)))
    patch = io.BytesIO()
    Image.fromarray(expected).save(patch, "PNG")
    runs = rle.encode(np.asfortranarray(expected))
    # YOLO has no holes, so converters join the outline to the hole's by a seam.
    outer, hole, inner_object = (polygon / SIZE for polygon in polygons)
    yolo_rows = [np.vstack([outer, outer[:1], hole[:1], hole[::-1], outer[:1]]), inner_object]

    with tempfile.TemporaryDirectory() as temp_directory:
        root = Path(temp_directory)
        write_text(root / "cvat/labelmap.txt", LABEL_MAP)
        mask_shape = dict(label="ring", shape_type="mask", points=[[0, 0], [SIZE, SIZE]])
        sources = [
            (save_image(root / "masks/a.png", expected * 255).parent, []),
            (save_image(root / "indices/a.png", expected * 3).parent, ["3"]),
            (
                save_image(root / "cvat/masks/a.png", expected[..., None] * np.uint8([250, 50, 83])).parent,
                ["ring"],
            ),
            (
                write_labelme(
                    root / "labelme", [dict(label=name, points=points) for name, points in labeled]
                ),
                [],
            ),
            (
                write_labelme(
                    root / "patch", [dict(mask_shape, mask=base64.b64encode(patch.getvalue()).decode())]
                ),
                [],
            ),
            (
                write_coco(
                    root / "a.json", [(int(name == "ring"), [sum(points, [])]) for name, points in labeled]
                ),
                ["ring"],
            ),
            (write_coco(root / "rle.json", [(1, dict(runs, counts=runs["counts"].decode()))]), []),
            (
                write_text(
                    root / "yolo/a.txt",
                    "".join(f"0 {' '.join(map(str, row.ravel()))}\n" for row in yolo_rows),
                ).parent,
                [],
            ),
        ]
        edge = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        for labels, classes in sources:
            errors = (read_label(root, labels, classes) != expected) & (edge == 0)
            assert not errors.any(), labels


@pytest.mark.parametrize("classes", [["dog"], ["2"]])
def test_cvat_class_selects_its_color(classes, tmp_path):
    write_text(tmp_path / "labelmap.txt", LABEL_MAP.replace("\n", "\r\n"))
    pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
    pixels[:10], pixels[-20:] = (250, 50, 83), (50, 183, 250)
    directory = save_image(tmp_path / "SegmentationClass/a.png", pixels).parent
    assert read_label(tmp_path, directory, classes).sum() == 20 * SIZE
    with pytest.raises(InputError, match="no class 'cow'. Its classes are background, ring, dog"):
        read_label(tmp_path, directory, ["cow"])


@pytest.mark.parametrize(
    ("categories", "classes"),
    [(("cups", "cup"), ["cups"]), (("cups", "cup"), ["0"]), (("a", "cup"), ["cups"])],
)
def test_supercategory_selects_its_children(categories, classes, tmp_path):
    path = write_coco(tmp_path / "a.json", [(1, SQUARE)], categories, parent="cups")
    assert read_label(tmp_path, path, classes).sum() == 70 * 70


def test_coco_image_without_size_takes_the_files(tmp_path):
    assert read_label(tmp_path, write_coco(tmp_path / "a.json", [(1, SQUARE)], size=None)).sum() == 70 * 70


def test_two_point_outlines_are_rejected(tmp_path):
    coco = write_coco(tmp_path / "a.json", [(1, [[10, 10, 90, 90]])])
    labelme = write_labelme(tmp_path / "labelme", [dict(label="a", points=[[10, 10], [90, 90]])])
    for labels in (coco, labelme):
        with pytest.raises(InputError, match="fewer than three points"):
            read_label(tmp_path, labels)


def test_pose_labels_are_rejected(tmp_path):
    write_text(tmp_path / "pose.yaml", "kpt_shape: [3, 2]\nnames: {0: ring}\n")
    labels = write_text(tmp_path / "labels/a.txt", "0 .5 .5 .8 .8 .2 .2 .8 .2 .5 .9\n").parent
    with pytest.raises(InputError, match="its labels are poses"):
        read_label(tmp_path, labels)


def test_class_list_in_a_subdirectory_is_no_label(tmp_path):
    write_text(tmp_path / "labels/train/classes.txt", "ring\n")
    write_text(tmp_path / "labels/train/a.txt", "0 0 0 1 0 1 1 0 1\n")
    save_image(tmp_path / "images/train/a.jpg", np.zeros((8, 8, 3), np.uint8))
    pairs, errors, _ = pair_directories(tmp_path / "images", tmp_path / "labels", classes=["ring"])
    assert not errors and pairs[0].read_mask().all()


def test_check_data_reports_every_bad_file(tmp_path, capsys):
    for index, extra_row in enumerate(["", "0 .5 .5 .1 .1", "0 one two", "0 .5 .5 .2 .2"]):
        save_image(tmp_path / f"images/{index}.jpg", np.zeros((8, 8, 3), np.uint8))
        write_text(tmp_path / f"labels/{index}.txt", f"0 .2 .2 .8 .2 .5 .8\n{extra_row}")
    message = get_cli_error(
        "check-data", tmp_path / "images", tmp_path / "labels", "--sheet", tmp_path / "a.png"
    )
    report = capsys.readouterr().out
    assert "3 error(s)" in message and all(f"{index}.txt" in report for index in (1, 2, 3))


def test_color_mask_that_fills_the_frame(tmp_path):
    pixels = np.full((512, 512, 3), (100, 180, 140), np.uint8)
    pixels[:12, :12] = 0
    assert read_mask(save_image(tmp_path / "a.png", pixels)).sum() == 512**2 - 12**2


@given(st.lists(st.integers(1, 4), min_size=2, max_size=30), st.floats(0.01, 0.99))
def test_copies_of_an_image_stay_in_one_split(copy_counts, holdout):
    names = [f"{index}_jpg.rf.{copy:x}" for index, count in enumerate(copy_counts) for copy in range(count)]
    splits = split_pairs([Pair(name, "", "") for name in names], holdout)
    train_sources, val_sources = ({pair.name.partition(".")[0] for pair in splits[key]} for key in splits)
    assert train_sources and val_sources and not train_sources & val_sources
    assert len(splits["train"]) + len(splits["val"]) == len(names)
