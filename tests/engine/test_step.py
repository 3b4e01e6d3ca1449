"""The direct step, its captured form and its fallbacks, beside MMEngine's step."""

import os
import shutil
import signal
import sys
import time

import psutil
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.model import MomentumAnnealingEMA
from mmengine.optim import OptimWrapper
from mmseg.registry import HOOKS

from mmsod.engine import FusedAnnealingEMA
from mmsod.engine.forward_backward import EagerPass
from mmsod.engine.step import DirectStep
from mmsod.engine.work_directory import list_step_checkpoints
from mmsod.engine.workers import get_worker_count
from mmsod.models.targets import stack_targets
from tests import fake_graphs
from tests.engine.processes import assert_same_weights, run_to_end, start_process, wait_for_log
from tests.helpers import ROOT, get_cli_error, get_pair_options, read_log, read_scalars
from tests.model_helpers import build_segmentor, create_random_batch

RECIPE = """
batch_size = 2
train_factors = [2 / 3, 1]
model = dict(decode_head=dict(dropout_ratio=0.2))
optim_wrapper = dict(clip_grad=dict(_delete_=True, max_norm=0.5))
default_hooks = dict(logger=dict(interval=1))
"""
# It changes nothing on one process, but is left to MMEngine's step.
UPSTREAM_STEP = "find_unused_parameters=True"


@pytest.fixture
def assert_matches_upstream(train, tmp_path):
    train(RECIPE, UPSTREAM_STEP, steps=6)
    upstream = shutil.move(tmp_path / "run", tmp_path / "stock")
    assert "The step is MMEngine's" in read_log(upstream)

    def check(*options):
        train(RECIPE, *options, steps=6)
        assert_same_weights(upstream / "iter_6.pth", tmp_path / "run/iter_6.pth")
        return read_log(tmp_path / "run")

    return check


def fail(*arguments, **options):
    raise RuntimeError("no luck")


def test_direct_step_matches_mmengines(assert_matches_upstream):
    assert "Execution mode: eager" in assert_matches_upstream()


def test_captured_step_with_async_losses_matches_mmengines(assert_matches_upstream, monkeypatch, tmp_path):
    fake_graphs.install(monkeypatch)
    monkeypatch.setattr("mmsod.engine.loop.STEPS_AHEAD", {"cpu": 2})
    assert "Verified cuda_graph" in assert_matches_upstream()
    upstream, late = (
        [row for row in read_scalars(tmp_path / name) if "loss" in row][-1] for name in ("stock", "run")
    )
    assert (late["loss"], late["grad_norm"]) == pytest.approx((upstream["loss"], upstream["grad_norm"]))


def test_each_failed_mode_falls_back_to_the_next(assert_matches_upstream, monkeypatch):
    def capture_then_fail(function, reset):
        function()
        fail()

    fake_graphs.install(monkeypatch, capture_then_fail)
    monkeypatch.setattr("torch.compile", fail)
    log = assert_matches_upstream("tuning.compile=True")
    assert "compiled_cuda_graph failed (no luck); falling back to cuda_graph" in log
    assert "mode cuda_graph failed (no luck); falling back to eager" in log


@pytest.mark.slow
def test_inductor_training_matches_the_eager_losses(train, tmp_path):
    losses = []
    for compiles in (False, True):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        options = [f"tuning.compile={compiles}", "tuning.precision=float32", "holdout=0", "batch_size=2"]
        train("default_hooks = dict(logger=dict(interval=1))", *options, steps=3)
        losses.append([row["loss"] for row in read_scalars(tmp_path / "run")])
    assert "Verified compiled" in read_log(tmp_path / "run")
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_gradient_accumulation_is_not_captured(train, monkeypatch, tmp_path):
    fake_graphs.install(monkeypatch, fail)
    train("optim_wrapper = dict(accumulative_counts=2)")
    assert "The step is MMEngine's" in read_log(tmp_path / "run") and "failed" not in read_log(
        tmp_path / "run"
    )


def test_async_non_finite_loss_stops_the_run_before_saving(train, monkeypatch, tmp_path):
    monkeypatch.setattr("mmsod.engine.loop.STEPS_AHEAD", {"cpu": 2})
    options = ["optim_wrapper.optimizer.lr=1e30", "default_hooks.checkpoint.interval=1"]
    assert "not finite at step 2" in train("", *options, steps=30, command=get_cli_error)
    assert [path.name for path in list_step_checkpoints(tmp_path / "run")] == ["iter_1.pth"]


@HOOKS.register_module()
class InterruptAtStepTwo(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if batch_idx == 1:
            os.kill(os.getpid(), signal.SIGINT)


def test_async_stop_flag_saves_and_resumes(assert_matches_upstream, train, monkeypatch):
    monkeypatch.setattr("mmsod.engine.loop.STEPS_AHEAD", {"cpu": 2})
    interrupted = RECIPE + "custom_hooks = [dict(type='InterruptAtStepTwo')]"
    assert "saved at step 4" in train(interrupted, steps=6, command=get_cli_error)
    assert_matches_upstream("--resume")


def test_two_ranks_average_once_as_ddp_does(few_shapes, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(f'_base_ = "mmsod::demo/cpd_tiny_demo.py"\nsync_bn = False\n{RECIPE}')
    for name, options in (("ddp", [UPSTREAM_STEP]), ("direct", [])):
        launch = [
            ROOT / "tools/dist_train.sh",
            config,
            2,
            *get_pair_options(few_shapes),
            "--work-dir",
            tmp_path / name,
        ]
        run_to_end([*launch, "--cfg-options", "train_cfg.max_iters=3", *options], tmp_path / f"{name}.log")
    assert "under DDP" in read_log(tmp_path / "ddp") and "Execution mode: eager" in read_log(
        tmp_path / "direct"
    )
    assert_same_weights(tmp_path / "ddp/iter_3.pth", tmp_path / "direct/iter_3.pth", atol=1e-6, rtol=1e-5)


def test_clipping_and_the_optimizer_read_nothing():
    model, (images, samples) = build_segmentor().train(), create_random_batch()
    wrapper = OptimWrapper(torch.optim.SGD(model.parameters(), 0.1), clip_grad=dict(max_norm=1e-3))
    step = DirectStep([EagerPass(model, wrapper)], wrapper, print)
    with fake_graphs.NoHostSync():
        losses = step(dict(inputs=images, targets=stack_targets(samples)))
    clipped = torch.stack([parameter.grad.norm() for parameter in model.parameters()]).norm()
    assert losses["grad_norm"] > 0.01 and clipped == pytest.approx(1e-3, rel=1e-3)


def test_fused_average_is_mmengines():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    averages = [
        type_name(model, 0.02, 3, 2, update_buffers=True)
        for type_name in (MomentumAnnealingEMA, FusedAnnealingEMA)
    ]
    for _ in range(7):
        model(torch.randn(4, 2))
        torch.nn.init.normal_(model[0].weight)
        for average in averages:
            average.update_parameters(model)
    torch.testing.assert_close(*(average.state_dict() for average in averages))


@pytest.mark.parametrize(
    ("device", "cores", "workers"), [("cuda", 64, 12), ("cuda", 8, 7), ("cpu", 64, 2), ("cpu", 1, 1)]
)
def test_workers_follow_the_cores_and_the_device(device, cores, workers, monkeypatch):
    monkeypatch.setattr("mmsod.engine.workers.get_device", lambda: device)
    monkeypatch.setattr("mmsod.engine.workers.count_usable_cores", lambda: cores)
    assert get_worker_count(training=True) == workers


def test_training_and_validation_need_no_shared_memory_where_it_is_short(train, tmp_path, monkeypatch):
    options = [
        "train_dataloader.num_workers=1",
        "test_dataloader.num_workers=1",
        "train_dataloader.timeout=30",
    ]
    train("", *options)
    roomy = shutil.move(tmp_path / "run", tmp_path / "roomy")
    dockers_default = shutil.disk_usage(tmp_path)._replace(free=64 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: dockers_default)
    for method in ("_share_fd_cpu_", "_share_filename_cpu_"):
        monkeypatch.setattr(torch.UntypedStorage, method, fail)
    train("", *options)
    assert_same_weights(roomy / "best.pth", tmp_path / "run/best.pth")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_that_use_pipes_end_with_a_killed_parent(few_shapes, tmp_path):
    code = "import mmsod.engine.workers as l; l._SHARED_BYTES_PER_WORKER = 2**60\n"
    code += "from mmsod.cli import main; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "train",
        "cpd_tiny_demo",
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
    ]
    options = ["--cfg-options", "train_cfg.max_iters=100000", "train_dataloader.num_workers=2"]
    with start_process([*command, *options], tmp_path / "log") as process:
        wait_for_log("20/100000]", tmp_path / "log", process)
        workers = psutil.Process(process.pid).children()
        process.kill()
        deadline = time.monotonic() + 20
        while not all(map(has_ended, workers)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert len(workers) >= 2
