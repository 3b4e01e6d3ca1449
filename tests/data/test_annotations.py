import base64
import codecs
import json

import cv2
import numpy as np
import pytest
from pycocotools import mask as rle

from mmsod.data.pairs import find_header_errors, pair_directories
from mmsod.data.synthetic import write_shapes
from mmsod.errors import InputError
from tests.helpers import get_cli_error, read_log, read_pixels, run_cli, save_image, save_with_orientation

SQUARE = [2, 2, 12, 2, 12, 12, 2, 12]


@pytest.fixture
def masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "images", tmp_path / "masks", 3, length=400)
    return {path.stem: read_pixels(path) // 255 for path in sorted((tmp_path / "masks").iterdir())}


def get_polygon(mask, upsampled=1):
    """Through the edge pixels' centers or, upsampled, along their outer sides."""
    (points,), _ = cv2.findContours(
        np.kron(mask, np.ones((upsampled,) * 2, np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return (points[:, 0] + 0.5 * (upsampled > 1)) / upsampled


def runs(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
    return dict(size=mask.shape, counts=np.diff([0, *changes, mask.size]).tolist())


def encode_rle(mask):
    return dict(size=mask.shape, counts=rle.encode(np.asfortranarray(mask))["counts"].decode())


def write_windows_text(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    return path


def coco(root, masks, segment=encode_rle, extra=()):
    images = [
        dict(id=name, file_name=f"C:\\export\\{name}.jpg", height=mask.shape[0], width=mask.shape[1])
        for name, mask in masks.items()
    ]
    objects = [
        dict(image_id=name, category_id=7, iscrowd=1, segmentation=segment(mask))
        for name, mask in masks.items()
    ]
    categories = [dict(id=7, name="shape"), dict(id=9, name="tag")]
    export = dict(images=images, annotations=[*objects, *extra], categories=categories)
    return write_windows_text(root / "coco.json", json.dumps(export, indent=1))


def labelme(
    root,
    masks,
    shape=lambda mask: dict(points=get_polygon(mask).tolist(), shape_type="polygon"),
    directory="images",
):
    for name, mask in masks.items():
        export = dict(
            shapes=[dict(shape(mask), label="shape")], imageHeight=mask.shape[0], imageWidth=mask.shape[1]
        )
        write_windows_text(root / directory / f"{name}.json", json.dumps(export))
    return root / directory


def patch(mask):
    png = cv2.imencode(".png", mask[5:, 3:])[1]
    return dict(shape_type="mask", points=[[3, 5], mask.shape[::-1]], mask=base64.b64encode(png).decode())


def yolo(root, masks):
    for name, mask in masks.items():
        fractions = get_polygon(mask) / mask.shape[::-1]
        write_windows_text(
            root / f"labels/{name}.txt", f"1 {' '.join(map(str, fractions.ravel().round(6)))}\n\n"
        )
    write_windows_text(root / "labels/classes.txt", "tag\nshape\n")
    return root / "labels"


def label_maps(root, masks):
    for name, mask in masks.items():
        save_image(root / f"classes/{name}.png", np.where(mask, 7, 3 * np.tri(*mask.shape)).astype(np.uint8))
    return root / "classes"


FORMATS = {
    "COCO polygons": (
        lambda *given: coco(*given, lambda mask: [get_polygon(mask, 4).ravel().tolist()]),
        0.98,
    ),
    "RLE": (lambda *given: coco(*given, runs), 1),
    "compressed RLE": (coco, 1),
    "LabelMe polygons": (labelme, 0.98),
    "LabelMe masks": (lambda *given: labelme(*given, patch, "json"), 1),
    "YOLO": (yolo, 1),
    "label maps": (label_maps, 1),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_scores_and_trains_as_its_pngs(name, masks, tmp_path):
    write, min_iou = FORMATS[name]
    labels = ["--masks", write(tmp_path, masks), "--classes", "7" if name == "label maps" else "shape"]
    run_cli("score", "masks", *labels, "--task", "portrait", "--json", "s.json")
    assert json.loads((tmp_path / "s.json").read_text())["masks"]["IoU"] >= min_iou
    for pair in pair_directories(tmp_path / "images", labels[1], classes=labels[3:]).pairs:
        assert np.mean(pair.read_mask() == masks[pair.name]) >= 1 - (1 - min_iou) / 4
    run_cli(
        "train",
        "cpd_tiny_demo",
        "--images=images",
        *labels,
        "--work-dir=run",
        "--cfg-options",
        "train_cfg.max_iters=1",
    )
    assert "(train split): 2 pairs" in read_log("run")


@pytest.mark.parametrize("write", [coco, labelme])
@pytest.mark.parametrize("spelling", ["Ga\u0308nse", " Gänse "])
def test_class_names_that_look_the_same_are_one(write, spelling, masks, tmp_path):
    labels = write(tmp_path, masks)
    for path in tmp_path.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b'"shape"', json.dumps(spelling).encode()))
    pairs = pair_directories(tmp_path / "images", labels, classes=["Gänse"]).pairs
    assert [np.mean(pair.read_mask() == masks[pair.name]) > 0.99 for pair in pairs] == [True] * 3


def test_classes_choose_the_objects(masks, tmp_path):
    path = coco(tmp_path, masks, extra=[dict(image_id="0000", category_id=9, segmentation=[SQUARE])])

    def get_areas(*classes):
        return [
            int(pair.read_mask().sum())
            for pair in pair_directories(tmp_path / "images", path, classes=classes).pairs
        ]

    assert get_areas("tag") == get_areas(9) == [100, 0, 0]
    assert get_areas() == get_areas("tag", "7") and get_areas()[0] == masks["0000"].sum() + 100
    with pytest.raises(InputError, match=r"no class 'cat'.*shape \(7\), tag \(9\)"):
        get_areas("cat")


def test_images_with_no_object_are_background_and_counted(masks, tmp_path, capsys):
    labels = yolo(tmp_path, masks)
    (labels / "0000.txt").unlink()
    (labels / "0001.txt").write_text("")
    run_cli("check-data", "images", labels, "--sheet", "sheet.png")
    report = capsys.readouterr().out
    assert "2 are all background, 1 of them with no label file" in report and "empty masks: 2" in report


def test_invalid_inputs_are_rejected(masks, tmp_path):
    def get_error(labels):
        return get_cli_error("score", "masks", "--masks", labels)

    assert "--classes" in get_error(label_maps(tmp_path, masks))
    assert "box with no polygon" in get_error(coco(tmp_path, masks, lambda mask: []))
    assert "damaged RLE" in get_error(coco(tmp_path, masks, lambda mask: runs(mask[1:])))
    assert "box with no polygon" in get_error(
        labelme(tmp_path, masks, lambda mask: dict(shape_type="rectangle"))
    )
    (yolo(tmp_path, masks) / "0001.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert "0001.txt, line 1 is a box" in get_error(tmp_path / "labels")
    (tmp_path / "coco.json").write_text("[]")
    assert "not a COCO JSON file" in get_error(tmp_path / "coco.json")


def test_labels_are_of_the_image_as_shown(masks, tmp_path):
    save_with_orientation(tmp_path / "images/0000.jpg", read_pixels(tmp_path / "images/0000.jpg"), 6)
    assert find_header_errors(pair_directories(tmp_path / "images", coco(tmp_path, masks)).pairs) == []
    as_stored = coco(tmp_path, {"0000": np.rot90(masks["0000"])})
    assert "EXIF orientation" in find_header_errors(pair_directories(tmp_path / "images", as_stored).pairs)[0]
