"""Training and packing leave a user's files alone, and a resumed run is the run that it continues."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsod import InputError, Predictor
from mmsod.checkpoint import read_checkpoint
from mmsod.config import load_config
from mmsod.evaluation import SaliencyMetric
from tests.helpers import get_cli_error, get_pair_options, read_directory, read_log, read_scalars, run_cli

CONFIG_TEXT = (
    '# Notes.\n_base_ = "mmsod::demo/cpd_tiny_demo.py"\nbatch_size = 2\nresize = dict(scale=(32, 32))\n'
)


@pytest.fixture(scope="module")
def user_files(checkpoint, tmp_path_factory):
    packed_path = tmp_path_factory.mktemp("packed") / "model.pth"
    run_cli("pack", checkpoint, packed_path)
    return {
        "custom.py": CONFIG_TEXT.encode(),
        "best.pth": packed_path.read_bytes(),
        "iter_0.pth": checkpoint.read_bytes(),
        "model.pth": checkpoint.read_bytes(),
        ".partial-notes": b"notes",
    }


@settings(max_examples=4)
@given(
    st.lists(st.sampled_from(["train", "resume", "pack", "best.pth", "iter_0.pth"]), min_size=2, max_size=4),
)
def test_commands_never_change_a_users_file(user_files, shapes, checkpoint, actions):
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        expected = {name: user_files[name] for name in ("custom.py", "model.pth", ".partial-notes")}
        for name, content in expected.items():
            (directory / name).write_bytes(content)
        for index, action in enumerate(["resume", *actions, "resume"]):
            if action in user_files:
                expected[action] = user_files[action]
                (directory / action).write_bytes(user_files[action])
                continue
            command = ["train", directory / "custom.py", *get_pair_options(shapes), "--work-dir", directory]
            command += ["--resume"] * (action == "resume")
            command += ["--cfg-options", f"train_cfg.max_iters={index + 1}", "holdout=0.02"]
            command += ["default_hooks.checkpoint.max_keep_ckpts=1"]
            with contextlib.suppress(SystemExit):
                run_cli(*(["pack", checkpoint, directory / "model.pth"] if action == "pack" else command))
            assert read_directory(directory).items() >= expected.items()


def test_resume_keeps_a_packed_best_and_suggests_load_from(user_files, train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/best.pth").write_bytes(user_files["best.pth"])
    message = train("", "--resume", command=get_cli_error)
    assert "no step checkpoint" in message and "--load-from" in message and "Add --resume" not in message
    assert (tmp_path / "run/best.pth").read_bytes() == user_files["best.pth"]


def test_resume_rejects_a_change_of_auto_scale_lr(train):
    train("batch_size = 2", "--auto-scale-lr")
    assert "--auto-scale-lr was True" in train("batch_size = 2", "--resume", steps=3, command=get_cli_error)


def test_recorded_config_names_the_original_starting_weights(checkpoint, train, tmp_path):
    train("", "--load-from", checkpoint, steps=1)
    train("", "--resume", steps=2)
    record = load_config(tmp_path / "run/mine.py")
    assert (record.load_from, record.resume, record.train_cfg.max_iters) == (str(checkpoint), False, 2)


def test_resume_repeats_an_interrupted_validation(train, tmp_path):
    train(steps=2)
    expected = read_checkpoint(tmp_path / "run/best.pth")["meta"]["scores"]
    (tmp_path / "run/best.pth").unlink()
    train("", "--resume", steps=2)
    assert read_checkpoint(tmp_path / "run/best.pth")["meta"]["scores"] == expected


def test_released_run_resumes_with_its_own_split(few_shapes, train, tmp_path):
    for path in list(few_shapes.glob("*/0*")):
        for copy_index in range(3):
            shutil.copy(path, path.with_stem(f"{path.stem}_jpg.rf.{copy_index}"))
        path.unlink()
    train("split_version = 1", steps=1)
    content = read_checkpoint(tmp_path / "run/iter_1.pth")
    del content["meta"]["mmsod_config"]["split_version"]
    torch.save(content, tmp_path / "run/iter_1.pth")
    for steps in (2, 3):
        train("", "--resume", steps=steps)
    assert read_scalars(tmp_path / "run")[-1]["step"] == 3
    assert "(val split): 2 pairs" in read_log(tmp_path / "run") and "(val split): 3" not in read_log(
        tmp_path / "run"
    )


def test_checkpoint_with_unused_blocks_is_rejected(checkpoint, few_shapes, tmp_path):
    content = read_checkpoint(checkpoint)
    content["state_dict"]["backbone.trunk.layer1.2.conv1.weight"] = torch.zeros(16, 16, 3, 3)
    torch.save(content, tmp_path / "deep.pth")
    options = [*get_pair_options(few_shapes), "--work-dir", tmp_path]
    assert "layer1.2.conv1.weight" in get_cli_error("test", "cpd_tiny_demo", tmp_path / "deep.pth", *options)


@pytest.mark.parametrize(("false_positive", "expected"), [(0.0, 1.0), (0.9, 0.5)])
def test_deciding_score_counts_false_positives_on_empty_masks(false_positive, expected):
    metric = SaliencyMetric(by_set=False)
    square = torch.zeros(1, 8, 8)
    square[:, 2:6, 2:6] = 1
    pairs = [(square, square), (false_positive * square, 0 * square)]
    metric.process(None, [dict(seg_logits=dict(data=map), gt_sem_seg=dict(data=mask)) for map, mask in pairs])
    assert next(iter(metric.evaluate(2).items())) == ("IoU", expected)


def test_non_finite_map_is_an_error_everywhere(checkpoint, few_shapes, train, tmp_path):
    content, path = read_checkpoint(checkpoint), tmp_path / "diverged.pth"
    content["state_dict"]["decode_head.conv_seg.bias"].fill_(np.nan)
    torch.save(content, path)
    image = few_shapes / "images/0000.jpg"
    with pytest.raises(InputError, match="not finite"):
        Predictor(path, engine="torch")(image)
    messages = [
        get_cli_error("test", "cpd_tiny_demo", path, *get_pair_options(few_shapes), "--work-dir", tmp_path),
        get_cli_error("export", path, tmp_path / "model.onnx"),
        get_cli_error("inspect", path, image, "--out", tmp_path / "maps.png"),
        train("", "train_cfg.val_begin=0", "--load-from", path, command=get_cli_error),
    ]
    assert all("map is not finite" in message for message in messages)
