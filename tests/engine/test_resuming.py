import shutil

import numpy as np
import pytest
import torch

from mmsod.checkpoint import read_checkpoint
from mmsod.engine.optimizers import prepare_optimizer
from tests.helpers import get_cli_error, read_directory, read_log, read_pixels, save_image


def read_weights(directory):
    return {name: content for name, content in read_directory(directory).items() if "/" not in name}


@pytest.mark.parametrize(
    ("lines", "difference"),
    [
        ("test_evaluator = dict(type='ShadowMetric')", "the metric"),
        ("model = dict(decode_head=dict(channels=8))", "model.decode_head.channels was 16, and is now 8"),
        ("optim_wrapper = dict(optimizer=dict(lr=0.5))", "optimizer.lr"),
        ("resize = dict(scale=(64, 64))", "train_pipeline"),
        ("batch_size = 4", "8 images, not 4"),
        ("holdout = 0.5", "other images"),
    ],
)
def test_another_config_is_rejected(lines, difference, train, tmp_path):
    train()
    before = read_weights(tmp_path / "run")
    assert difference in train(lines, "--resume", steps=3, command=get_cli_error)
    assert read_weights(tmp_path / "run") == before


def test_moved_data_is_the_same_run_and_changed_data_is_not(train, few_shapes, tmp_path):
    train()
    moved = shutil.move(few_shapes, tmp_path / "moved")
    train("", "--resume", steps=3, pairs=moved)
    train("", "--resume", steps=3, pairs=moved)
    assert "No steps are left" in read_log(tmp_path / "run")
    for path in (moved / "masks").iterdir():
        save_image(path, 255 - read_pixels(path))
    assert "other images or masks" in train("", "--resume", steps=4, pairs=moved, command=get_cli_error)


def test_run_ends_by_naming_the_file_to_use(train, checkpoint, tmp_path, capsys):
    frozen = "model = dict(backbone=dict(frozen_stages=2))\n"
    frozen += "optim_wrapper = dict(paramwise_cfg=dict(bias_lr_mult=1))"
    train(frozen, "train_cfg.val_begin=0", steps=30)
    output = capsys.readouterr().out
    meta = read_checkpoint(tmp_path / "run/best.pth")["meta"]
    best, start = meta["scores"]["maxF"], meta["start_scores"]["maxF"]
    ending = f"best.pth: maxF {best:.4f} at step 30, against {start:.4f} at the start"
    assert output.splitlines()[-1].endswith(ending) and "WARNING" not in output

    shutil.rmtree(tmp_path / "run")
    train("", "train_cfg.val_begin=0", "optim_wrapper.optimizer.lr=0.05", "--load-from", checkpoint)
    assert "No step improved on the start" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(("level", "token"), [(0, "empty"), (255, "full")])
def test_blank_masks_are_rejected(level, token, train, few_shapes):
    for path in (few_shapes / "masks").iterdir():
        save_image(path, np.full_like(read_pixels(path), level))
    assert f"every training mask is {token}" in train(command=get_cli_error)


def test_fused_sgd_survives_a_skipped_first_step():
    weights = torch.nn.Parameter(torch.ones(100_000))
    optimizer, scaler = torch.optim.SGD([weights], 0.1, 0.9, fused=True), torch.amp.GradScaler("cpu")
    prepare_optimizer(optimizer)
    for gradient in (float("inf"), 1.0):
        optimizer.zero_grad()
        scaler.scale((weights * gradient).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert torch.allclose(weights, torch.tensor(0.9))
