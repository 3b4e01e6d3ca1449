import json
from unittest import mock

import numpy as np
import pytest
import torch
from mmseg.registry import METRICS

from mmsod.io.masks import compute_contour
from tests.helpers import (
    get_cli_error,
    get_pair_options,
    read_directory,
    read_pixels,
    read_test_scores,
    run_cli,
    save_image,
)


def run_test(checkpoint, pairs, directory, *options):
    run_cli(
        "test",
        "cpd_tiny_demo",
        checkpoint,
        *get_pair_options(pairs),
        "--work-dir",
        directory,
        "--out",
        directory,
        *options,
    )
    return {
        key.removeprefix("custom/"): value for key, value in read_test_scores(directory).items() if "/" in key
    }


@pytest.mark.parametrize("task", ["saliency", "shadow", "portrait"])
def test_test_and_score_agree(task, checkpoint, few_shapes, tmp_path):
    scores = run_test(
        checkpoint, few_shapes, tmp_path, "--cfg-options", f"test_evaluator.type={task.title()}Metric"
    )
    run_cli(
        "score",
        tmp_path / "custom",
        "--masks",
        few_shapes / "masks",
        "--task",
        task,
        "--json",
        tmp_path / "s.json",
    )
    assert json.loads((tmp_path / "s.json").read_text())["custom"] == pytest.approx(scores, abs=1e-12)
    assert scores.get("maxF", scores.get("IoU", 1)) > 0.8 and scores.get("BER", 0) < 10


def test_tta_is_the_mean_of_an_image_and_its_mirror(checkpoint, few_shapes, tmp_path):
    for directory, suffix in (("images", "jpg"), ("masks", "png")):
        save_image(
            few_shapes / directory / "mirror.png",
            read_pixels(few_shapes / directory / f"0000.{suffix}")[:, ::-1],
        )
    run_test(checkpoint, few_shapes, tmp_path / "plain")
    assert run_test(checkpoint, few_shapes, tmp_path / "tta", "--tta")["maxF"] > 0.8
    plain, mirror, merged = (
        read_pixels(tmp_path / f"{name}.png") / 1.0
        for name in ("plain/custom/0000", "plain/custom/mirror", "tta/custom/0000")
    )
    assert np.abs((plain + mirror[:, ::-1]) / 2 - merged).max() <= 2


def test_saved_maps_never_replace_masks(checkpoint, few_shapes):
    (few_shapes / "custom").symlink_to("masks")
    options = [*get_pair_options(few_shapes), "--work-dir", few_shapes, "--out", few_shapes]
    assert "would be overwritten" in get_cli_error("test", "cpd_tiny_demo", checkpoint, *options)


def test_contour_output_is_scored_against_contours():
    mask = np.tri(20, dtype=np.uint8)
    sample = dict(
        seg_logits=dict(data=torch.tensor(compute_contour(mask))[None]),
        gt_sem_seg=dict(data=torch.tensor(mask)[None]),
    )
    metric = METRICS.build(dict(type="PortraitMetric", target="contour"))
    metric.process(None, [sample])
    assert metric.evaluate(1) == {"IoU": 1}


def test_foreign_maps_are_kept(checkpoint, few_shapes, tmp_path):
    theirs = save_image(tmp_path / "maps/custom/0004.png", np.eye(9, dtype=np.uint8))
    before = read_directory(tmp_path / "maps")
    command = [
        "test",
        "cpd_tiny_demo",
        checkpoint,
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path / "maps",
    ]
    assert "is not mmsod's" in get_cli_error(*command) and read_directory(tmp_path / "maps") == before
    run_cli(*command, "--overwrite")
    run_cli(*command)
    assert read_pixels(theirs).shape == read_pixels(few_shapes / "masks/0004.png").shape


def test_contour_is_scored_at_the_input_size_and_the_papers_row_is_shown():
    mask = np.tri(20, dtype=np.uint8)
    sample = dict(
        seg_logits=dict(data=torch.tensor(compute_contour(mask))[None]),
        gt_sem_seg=dict(data=torch.tensor(np.kron(mask, np.ones((4, 4))))[None]),
        img_shape=(20, 20),
        dataset_name="EG1800",
    )
    metric = METRICS.build(dict(type="PortraitMetric", target="contour"))
    metric.process(None, [sample])
    assert metric.evaluate(1) == {"EG1800/IoU": 1}

    printed = []
    metric = METRICS.build(dict(type="PortraitMetric", paper="cpd_vgg16_eg1800"))
    metric.process(None, [sample])
    with mock.patch("mmsod.evaluation.metrics.print_log", lambda text, logger: printed.append(text)):
        metric.evaluate(1)
    assert printed[0].splitlines()[-1].split() == ["EG1800", "in", "the", "paper", "0.9660"]
