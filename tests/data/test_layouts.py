"""Each published layout, as a small generated copy, trains and scores through its config."""

import shutil

import numpy as np
import pytest
from scipy.io import savemat

from mmsod.config import load_config
from mmsod.data.layouts import find_dataset
from mmsod.data.synthetic import draw_pair
from tests.helpers import get_cli_error, read_test_scores, run_cli, save_image

PUBLISHED = [
    ("DUTS/DUTS-TR/DUTS-TR-Image/{}.jpg", "DUTS/DUTS-TR/DUTS-TR-Mask/{}.png"),
    ("DUTS-TE/DUTS-TE-Image/{}.jpg", "DUTS-TE/DUTS-TE-Mask/{}.png"),
    ("ECSSD/images/{}.jpg", "ECSSD/ground_truth_mask/{}.png"),
    ("HKU-IS/imgs/{}.png", "HKU-IS/gt/{}.png"),
    ("PASCAL-S/datasets/imgs/pascal/{}.jpg", "PASCAL-S/datasets/masks/pascal/{}.png"),
    ("DUT-OMRON/DUT-OMRON-image/{}.jpg", "DUT-OMRON/pixelwiseGT-new-PNG/{}.png"),
    ("SOD/images/{}.jpg", "SOD/GroundTruth/{}.png"),
    (
        "SBU-shadow/SBUTrain4KRecoveredSmall/ShadowImages/{}.jpg",
        "SBU-shadow/SBUTrain4KRecoveredSmall/ShadowMasks/{}.png",
    ),
    ("SBU-shadow/SBU-Test/ShadowImages/{}.jpg", "SBU-shadow/SBU-Test/ShadowMasks/{}.png"),
    ("ISTD_Dataset/train/train_A/{}.png", "ISTD_Dataset/train/train_B/{}.png"),
    ("ISTD_Dataset/test/test_A/{}.png", "ISTD_Dataset/test/test_B/{}.png"),
    ("UCF/InputImages/{}.jpg", "UCF/GroundTruth/{}.png"),
    ("EG1800/images_data_crop/{}.jpg", "EG1800/images_mask/{}_mask.mat"),
    ("repack/EG1800/Images/{}.png", "repack/EG1800/Labels/{}.png"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("published"), np.random.default_rng(0)
    for image_path, mask_path in PUBLISHED:
        for name in ("00001", "00002", "00003"):
            image, mask = draw_pair(random, 48)
            save_image(root / image_path.format(name), image)
            target = root / mask_path.format(name)
            if target.suffix == ".mat":
                target.parent.mkdir(exist_ok=True)
                savemat(target, {"mask": mask // 255})
            else:
                mask[:10] = 85 * ("PASCAL" in mask_path)
                save_image(target, mask // 255 if "Labels" in mask_path else mask)
            (target.parent / ".DS_Store").touch()
    for stray in ("00001.jpg", "stray.jpg"):
        save_image(root / "DUTS/DUTS-TR/DUTS-TR-Mask" / stray, mask)
    savemat(root / "HKU-IS/testImgSet.mat", {"testImgSet": np.array(["00001.png", "00003.png"], object)})
    for part, ids in (("train", [1, 2, 9]), ("test", [3])):
        savemat(root / f"EG1800/{part}list.mat", {f"{part}list": np.array([ids], float)})
        (root / f"repack/EG1800/eg1800_{part}.txt").write_text("".join(f"{id:05d}.png\n" for id in ids))
    return root


@pytest.mark.parametrize(
    ("dataset", "directory", "rows", "metric"),
    [
        ("duts", "", {"ECSSD", "DUTS-TE", "HKU-IS", "PASCAL-S", "DUT-OMRON", "SOD"}, "maxF"),
        ("sbu", "", {"SBU", "ISTD", "UCF"}, "BER"),
        ("istd", "", {"ISTD"}, "BER"),
        ("ucf", "", {"UCF"}, "BER"),
        ("eg1800", "", {"EG1800"}, "IoU"),
        ("eg1800", "repack", {"EG1800"}, "IoU"),
    ],
)
def test_layouts_train_and_score(dataset, directory, rows, metric, root, tmp_path):
    config, tiny = (
        load_config(f"cpd_vgg16_{dataset}", {"train_cfg.max_iters": 1}),
        load_config("cpd_tiny_demo"),
    )
    config.model = tiny.model
    for loader in ("train_dataloader", "test_dataloader"):
        config[loader].dataset.pipeline, config[loader].num_workers = tiny[loader].dataset.pipeline, 0
    config.dump(tmp_path / "tiny.py")
    run_cli("train", tmp_path / "tiny.py", "--data-root", root / directory, "--work-dir", tmp_path)
    run_cli(
        "test",
        tmp_path / "tiny.py",
        tmp_path / "iter_1.pth",
        "--data-root",
        root / directory,
        "--work-dir",
        tmp_path,
    )
    scores = read_test_scores(tmp_path)
    assert {key.partition("/")[0] for key in scores if "/" in key} == rows
    assert all(np.isfinite(scores[f"{row}/{metric}"]) for row in rows)


def test_lists_and_strays(root):
    expected = {
        "DUTS-TR": ([1, 2, 3], 0),
        "HKU-IS-test": ([1, 3], 0),
        "EG1800-train": ([1, 2], 1),
        "EG1800": ([3], 0),
    }
    for name, (ids, absent) in expected.items():
        pairing = find_dataset(name, root)
        assert ([int(pair.name) for pair in pairing.pairs], pairing.errors, pairing.absent) == (
            ids,
            [],
            absent,
        )


def test_missing_datasets(checkpoint, tmp_path, capsys):
    options = ["--data-root", tmp_path, "--work-dir", tmp_path / "run"]
    assert f"{tmp_path}/DUTS/DUTS-TR/DUTS-TR-Image/*.jpg" in get_cli_error("train", "cpd_tiny_demo", *options)
    assert "ECSSD/ground_truth_mask/*.png" in get_cli_error("test", "cpd_tiny_demo", checkpoint, *options)

    def add(paths):
        for path, pixels in zip(paths, draw_pair(np.random.default_rng(0))):
            save_image(tmp_path / path.format("a"), pixels)

    add(PUBLISHED[0])
    run_cli("train", "cpd_tiny_demo", *options, "--cfg-options", "train_cfg.max_iters=1")
    add(PUBLISHED[2])
    run_cli("test", "cpd_tiny_demo", checkpoint, *options)
    assert "DUTS-TE, HKU-IS, PASCAL-S, DUT-OMRON, SOD" in sorted(tmp_path.glob("run/*/*.log"))[-1].read_text()


@pytest.mark.parametrize(
    ("name", "source", "target"), [("SOD", "SOD", "SOD/unpacked"), ("EG1800", "repack/EG1800", "any/EG1800")]
)
def test_dataset_below_an_enclosing_directory(name, source, target, root, tmp_path):
    shutil.copytree(root / source, tmp_path / target)
    assert find_dataset(name, tmp_path).pairs[-1].name == "00003"
