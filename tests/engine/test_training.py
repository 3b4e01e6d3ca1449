import errno
from pathlib import Path

import pytest
import torch
from mmengine.optim import OptimWrapper

from mmsod.checkpoint import read_checkpoint
from mmsod.engine import PiecewiseLR
from mmsod.engine.cpu_workarounds import subsample_before_narrow_convs
from mmsod.engine.work_directory import list_step_checkpoints
from mmsod.utils.hardware import cpu_has_bfloat16
from tests.helpers import get_cli_error, get_pair_options, read_scalars, run_cli, run_python


@pytest.fixture
def command(few_shapes, tmp_path):
    def arguments(steps, *settings, flags=(), directory="run"):
        settings = [f"train_cfg.max_iters={steps}", "default_hooks.logger.interval=1", *settings]
        return [
            "train",
            "cpd_tiny_demo",
            *get_pair_options(few_shapes),
            "--work-dir",
            tmp_path / directory,
            *flags,
            "--cfg-options",
            *settings,
        ]

    return arguments


def names(directory):
    return [path.name for path in list_step_checkpoints(directory)]


def test_tuned_path_is_the_default_and_follows_float32(command, tmp_path):
    run_cli(*command(20, directory="tuned"))
    run_cli(*command(20, flags=["--fp32"], directory="plain"))
    tuned, plain = (
        [row["loss"] for row in read_scalars(tmp_path / name) if "loss" in row] for name in ("tuned", "plain")
    )
    assert tuned == pytest.approx(plain, rel=0.1) and tuned[-1] < 0.9 * tuned[0]
    tuned_log, plain_log = (next(tmp_path.glob(f"{name}/*/*.log")).read_text() for name in ("tuned", "plain"))
    assert f"precision='{'bfloat16' if cpu_has_bfloat16() else 'float32'}', channels_last=True" in tuned_log
    assert "precision='float32', channels_last=False" in plain_log and "eta: " in plain_log


def test_very_narrow_resnet_trains(command, tmp_path):
    narrow = ["model.backbone.stem_channels=8", "model.backbone.base_channels=8", "resize.scale=(352,352)"]
    run_python("from mmsod.cli import main; main()", *command(3, *narrow))  # apart, since it crashed natively
    assert names(tmp_path / "run") == ["iter_3.pth"]


def test_subsampling_first_keeps_a_convolutions_result():
    layer, feature = torch.nn.Conv2d(8, 4, 1, stride=(2, 3)), torch.randn(2, 8, 9, 10)
    expected = layer(feature)
    subsample_before_narrow_convs(layer)
    assert layer.stride == (1, 1) and torch.allclose(layer(feature), expected, atol=1e-6)


def test_resuming_on_the_other_path_keeps_the_optimizers_state(command, tmp_path):
    run_cli(*command(2, flags=["--fp32"]))
    run_cli(*command(3, flags=["--resume"]))
    before, after = (
        read_checkpoint(tmp_path / f"run/iter_{step}.pth")["optimizer"]["state"][0] for step in (2, 3)
    )
    assert after["exp_avg"].is_contiguous(memory_format=torch.channels_last)
    assert (after["exp_avg_sq"] >= 0.9989 * before["exp_avg_sq"]).all() and after["step"] == 3


def test_new_run_keeps_another_runs_files(command, tmp_path):
    run_cli(*command(1))
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.p*")}
    assert "another run's checkpoints" in get_cli_error(*command(2))
    assert {path: path.read_bytes() for path in (tmp_path / "run").glob("*.p*")} == before


def test_starting_from_weights_is_not_resuming(command, checkpoint, tmp_path):
    flags = ["--load-from", checkpoint, "--resume"]
    run_cli(*command(2, "model.pretrained=never/downloaded", "train_cfg.val_begin=0", flags=flags))
    run_cli(*command(3, flags=flags))
    rows = read_scalars(tmp_path / "run")
    assert rows[0]["step"] == 0 and rows[0]["maxF"] > 0.8
    assert names(tmp_path / "run") == ["iter_2.pth", "iter_3.pth"]
    assert read_checkpoint(tmp_path / "run/best.pth")["meta"]["scores"]["maxF"] == max(
        row.get("maxF", 0) for row in rows
    )
    assert "does not match" in get_cli_error(
        *command(1, "model.decode_head.channels=8", flags=flags, directory="other")
    )


def test_validation_never_uses_a_test_split(tmp_path):
    assert "holdout must be 0" in get_cli_error(
        "train", "cpd_vgg16_ucf", "--work-dir", tmp_path, "--cfg-options", "holdout=0.1"
    )


def test_diverged_run_stops_and_saves_nothing_bad(command, tmp_path):
    message = get_cli_error(
        *command(30, "optim_wrapper.optimizer.lr=1e30", "default_hooks.checkpoint.interval=1")
    )
    assert "not finite at step 2" in message
    assert names(tmp_path / "run") == ["iter_1.pth"]


def test_full_disk_keeps_the_last_checkpoint(command, tmp_path, monkeypatch):
    keep_one = "default_hooks.checkpoint.max_keep_ckpts=1"
    run_cli(*command(2, keep_one))

    def half_written(content, filename, **options):
        Path(filename).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("mmengine.runner.runner.save_checkpoint", half_written)
        assert "No space left" in get_cli_error(*command(4, keep_one, flags=["--resume"]))
    assert sorted(path.name for path in (tmp_path / "run").glob("*.pth")) == ["best.pth", "iter_2.pth"]
    run_cli(*command(4, keep_one, flags=["--resume"]))
    assert names(tmp_path / "run") == ["iter_4.pth"]


def test_auto_scale_lr_and_tensorboard(command, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = [
        "train_dataloader.batch_size=4",
        "param_scheduler.points=[(0,1),(1,1)]",
        "visualizer.vis_backends.0.type=TensorboardVisBackend",
    ]
    run_cli(*command(2, *settings, flags=["--auto-scale-lr"]))
    events = EventAccumulator(str(next(tmp_path.glob("run/*/vis_data")))).Reload()
    assert events.Scalars("lr")[0].value == pytest.approx(3e-3 * 4 / 8)
    assert {"loss", "maxF"} <= set(events.Tags()["scalars"]) and events.Tags()["images"] == ["val_0"]


@pytest.mark.filterwarnings("ignore:Detected call")
def test_schedule_scales_with_the_run():
    def scheduler(steps):
        optimizer = OptimWrapper(torch.optim.SGD([torch.zeros(1)], lr=2))
        return PiecewiseLR(optimizer, [(0, 0), (0.2, 1), (0.8, 1), (0.8, 0.1)], end=steps, by_epoch=False)

    short, rates = scheduler(10), []
    for _ in range(10):
        rates += short.get_last_value()
        short.step()
    assert rates == pytest.approx([0, 1, 2, 2, 2, 2, 2, 2, 0.2, 0.2])
    extended = scheduler(100)
    extended.load_state_dict(short.state_dict())
    assert extended.get_last_value() == pytest.approx([1])
