"""The label audit, validation data, curves, per-image scores, intermediate maps and deployment options."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from mmsod import InputError, Predictor
from mmsod.checkpoint import read_checkpoint
from mmsod.deploy.inspection import MapInspector
from mmsod.engine.curves_hook import CurvesHook
from mmsod.io.provenance import is_unedited_output
from mmsod.scoring.training_curves import read_history
from tests.helpers import (
    create_disc,
    get_cli_error,
    get_pair_options,
    paint_mask,
    read_log,
    read_pixels,
    read_scalars,
    read_test_scores,
    run_cli,
    save_image,
)

PER_IMAGE_MEANS = ("meanF", "adaptiveF", "MAE", "S", "meanE", "adaptiveE", "weightedF")


def test_audit_ranks_corrupted_labels_first_and_names_the_reason(export, tmp_path, capsys):
    masks = {
        f"{index}": create_disc(across=0.2 + 0.015 * index, radius=0.17 + 0.005 * index) for index in range(8)
    }
    masks |= {"8": create_disc(across=0.7, radius=0.3)}
    labels = dict(masks, **{"0": ~masks["0"], "1": masks["8"], "2": 0 * masks["2"]})
    labels |= {"3": np.roll(masks["3"], 25, axis=0), "4": masks["4"][:, ::-1]}
    for name, mask in masks.items():
        save_image(tmp_path / f"images/{name}.png", paint_mask(mask))
        save_image(tmp_path / f"masks/{name}.png", np.uint8(labels[name]) * 255)
    run_cli(
        "check-data",
        tmp_path / "images",
        tmp_path / "masks",
        "--model",
        export,
        "--sheet",
        tmp_path / "a.png",
    )
    ranking = capsys.readouterr().out.partition("the model:\n")[2].splitlines()[:5]
    causes = {line.split()[1][0]: line.partition("likely ")[2] for line in ranking}
    assert causes.pop("4") in ("mirrored", "shifted", "rotated by 180 degrees")  # all alike for a disc
    assert causes == {"0": "inverted", "1": "swapped: it fits 8", "2": "empty", "3": "shifted"}


def test_per_image_scores_average_to_the_table(checkpoint, few_shapes, tmp_path):
    for path in few_shapes.glob("*/0000.*"):
        path.rename(path.with_stem("=1+1"))
    options = [*get_pair_options(few_shapes), "--work-dir", tmp_path, "--out", tmp_path]
    run_cli("test", "cpd_tiny_demo", checkpoint, *options, "--per-image", tmp_path / "test.csv")
    score_options = ["--masks", few_shapes / "masks", "--images", few_shapes / "images", "--worst-count=1"]
    run_cli(
        "score",
        tmp_path / "custom",
        *score_options,
        f"--per-image={tmp_path}/score.csv",
        f"--worst={tmp_path}/w.png",
    )
    for name in ("test.csv", "score.csv"):
        rows = list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        assert [row["image"] for row in rows] == ["0001", "0002", "0003", "0004", "'=1+1"]
        for metric in PER_IMAGE_MEANS:
            expected = read_test_scores(tmp_path)[f"custom/{metric}"]
            assert np.mean([float(row[metric]) for row in rows]) == pytest.approx(expected, abs=1e-6)
    height, width, _ = read_pixels(tmp_path / "w.png").shape
    assert (height // 200, width // 200) == (1, 4)


def test_curves_and_split_lists_across_a_resume(train, few_shapes, tmp_path, monkeypatch):
    options = ["default_hooks.logger.interval=1", "log_processor.window_size=1", "train_cfg.val_interval=2"]
    train("", *options, steps=2)
    drawn_during_training = []
    monkeypatch.setattr("mmsod.engine.curves_hook._REDRAW_INTERVAL", 0)
    monkeypatch.setattr(
        CurvesHook, "after_train", lambda hook, runner: drawn_during_training.append(hook._process.wait())
    )
    first_figure = (tmp_path / "run/curves.png").read_bytes()
    train("", *options, "--resume", steps=4)
    assert drawn_during_training == [0] and is_unedited_output(tmp_path / "run/curves.png")
    assert (tmp_path / "run/curves.png").read_bytes() != first_figure

    history, logged = read_history(tmp_path / "run"), read_scalars(tmp_path / "run")
    assert history["loss"]["loss"] == pytest.approx(
        {row["step"]: row["loss"] for row in logged if "loss" in row}
    )
    assert history["val"]["maxF"] == pytest.approx(
        {row["step"]: row["maxF"] for row in logged if "maxF" in row}
    )
    names = [(tmp_path / f"run/custom-{split}.txt").read_text().split() for split in ("train", "val")]
    assert list(map(len, names)) == [4, 1] and sorted(sum(names, [])) == [f"000{index}" for index in range(5)]
    list_options = ["--list", tmp_path / "run/custom-val.txt", "--json", tmp_path / "scores.json"]
    run_cli("score", few_shapes / "masks", "--masks", few_shapes / "masks", *list_options)
    assert json.loads((tmp_path / "scores.meta.json").read_text())["methods"]["masks"]["maps"] == 1


def test_validation_data_in_another_label_format(train, few_shapes, tmp_path):
    (tmp_path / "val").mkdir()
    shutil.copy(few_shapes / "images/0000.jpg", tmp_path / "val")
    (tmp_path / "val/0000.txt").write_text("0 0 0 1 0 1 .5 0 .5")
    train("", "--val-images", tmp_path / "val", "--val-masks", tmp_path / "val", steps=1)
    assert "custom: 5 pairs" in read_log(tmp_path / "run") and "custom: 1 pairs" in read_log(tmp_path / "run")
    assert "maxF" in read_scalars(tmp_path / "run")[-1]
    assert "go together" in train("", "--val-images", tmp_path / "val", command=get_cli_error)


def test_intermediate_maps_as_arrays_files_and_figures(checkpoint, few_shapes, tmp_path):
    images = sorted((few_shapes / "images").iterdir())[:2]
    maps = MapInspector(checkpoint)(images[1])
    assert list(maps) == ["initial", "gate", "final"] and (maps["gate"] >= maps["initial"] - 1e-6).all()
    assert np.abs(maps["final"] - Predictor(checkpoint, "torch", "float32")(images[1]).map).mean() < 0.05
    for options in (["-o", tmp_path], ["-o", tmp_path / "a.png", "--heat-map"], ["-o", tmp_path / "a.pdf"]):
        run_cli("inspect", checkpoint, *images, *options)
    np.testing.assert_allclose(read_pixels(tmp_path / "0001/gate.png"), 255 * maps["gate"], atol=0.51)
    assert read_pixels(tmp_path / "a.png").shape[1] // 360 == 4
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_keep_ratio_model_deploys_at_a_stated_size(checkpoint, tmp_path):
    content, path = read_checkpoint(checkpoint), tmp_path / "keep_ratio.pth"
    pipeline = content["meta"]["mmsod_config"]["test_dataloader"]["dataset"]["pipeline"]
    pipeline[1] = dict(type="Resize", scale=(2048, 96), keep_ratio=True)
    torch.save(content, path)
    image = save_image(tmp_path / "a.png", paint_mask(create_disc()))
    assert "--input-size" in get_cli_error("predict", image, "--model", path, "-o", tmp_path / "map.png")
    run_cli("export", path, tmp_path / "model.onnx", "--input-size", "128x96")
    exported = Predictor(tmp_path / "model.onnx", precision="float32")
    assert (exported.spec.width, exported.spec.height) == (128, 96)
    expected = Predictor(path, "torch", "float32", input_size=(128, 96))(image)
    np.testing.assert_allclose(exported(image).map, expected.map, atol=1e-3)
    assert np.mean(expected.mask == create_disc()) > 0.97
    with pytest.raises(InputError, match="an export has a fixed input size"):
        Predictor(tmp_path / "model.onnx", input_size=(64, 64))
    with pytest.raises(InputError, match="from 32 to 4096"):
        Predictor(path, input_size=(0, 64))


def test_tta_gives_the_map_of_the_test_command(checkpoint, export, few_shapes, tmp_path):
    run_cli(
        "test",
        "cpd_tiny_demo",
        checkpoint,
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path,
        "--tta",
    )
    image = few_shapes / "images/0000.jpg"
    run_cli("predict", image, "--model", export, "--precision=float32", "--tta", "-o", tmp_path / "map.png")
    np.testing.assert_allclose(
        read_pixels(tmp_path / "map.png"), read_pixels(tmp_path / "custom/0000.png"), atol=1
    )


def test_predict_video_writes_the_commands_file(export, tmp_path):
    first, *rest = (Image.fromarray(paint_mask(create_disc(across=across))) for across in (0.4, 0.5, 0.6))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    run_cli(
        "predict", tmp_path / "a.gif", "--model", export, "--background=white", "-o", tmp_path / "command.mp4"
    )
    predictor = Predictor(export, throughput=True)
    predictor.predict_video(tmp_path / "a.gif", tmp_path / "python.mp4", background="white")
    assert (tmp_path / "python.mp4").read_bytes() == (tmp_path / "command.mp4").read_bytes()
    with pytest.raises(InputError, match="no transparency"):
        predictor.predict_video(tmp_path / "a.gif", tmp_path / "python.mp4", output="cutout")


def test_stream_can_continue_past_a_corrupt_file(export):
    inputs = [paint_mask(create_disc()), b"corrupt", paint_mask(create_disc())]
    first, error, last = Predictor(export).stream(inputs, on_error="yield")
    assert isinstance(error, InputError) and np.array_equal(first.map, last.map)
