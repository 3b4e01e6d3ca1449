import os
import signal

import psutil
import pytest
import torch

from mmsod.checkpoint import read_checkpoint
from mmsod.config import load_config
from mmsod.data.synthetic import write_shapes
from mmsod.engine.work_directory import list_step_checkpoints
from tests.engine.processes import find_free_port, run_to_end, start_process, wait_for_log
from tests.helpers import ROOT, get_cli_error, get_pair_options, read_scalars, read_test_scores, run_cli

TOOLS = ROOT / "tools"
FROZEN_NORMS = """
_base_ = "mmsod::demo/cpd_tiny_demo.py"
model = dict(backbone=dict(norm_eval=True), decode_head=dict(norm_cfg=None))
optim_wrapper = dict(optimizer=dict(_delete_=True, type="SGD", lr=0.1, momentum=0.9), clip_grad=None)
train_cfg = dict(max_iters=1)
"""


def test_two_ranks_give_the_global_batch_gradients(few_shapes, tmp_path):
    config = tmp_path / "my config.py"
    config.write_text(FROZEN_NORMS)
    options = [*get_pair_options(few_shapes), "--fp32", "--cfg-options"]
    run_cli("train", config, "--work-dir", tmp_path / "one", *options, "train_dataloader.batch_size=4")
    launch = [TOOLS / "dist_train.sh", config, 2, "--work-dir", tmp_path / "two ranks"]
    run_to_end([*launch, *options, "train_dataloader.batch_size=2"], tmp_path / "log")
    # After one step, the momentum is the gradient.
    one, two = (
        read_checkpoint(tmp_path / name / "iter_1.pth")["optimizer"]["state"] for name in ("one", "two ranks")
    )
    assert max(state["momentum_buffer"].abs().max() for state in one.values()) > 1e-2
    torch.testing.assert_close(one, two, atol=1e-6, rtol=1e-4)
    assert "2 cpu device(s) x 2 = 4 images per step" in (tmp_path / "log").read_text()


def test_five_images_on_two_ranks_score_as_on_one(checkpoint, few_shapes, tmp_path):
    options = [*get_pair_options(few_shapes), "--work-dir"]
    run_cli("test", "cpd_tiny_demo", checkpoint, *options, tmp_path / "one")
    run_to_end(
        [TOOLS / "dist_test.sh", "cpd_tiny_demo", checkpoint, 2, *options, tmp_path / "two"], tmp_path / "log"
    )
    one, two = (
        {key: value for key, value in read_test_scores(tmp_path / name).items() if "/" in key}
        for name in ("one", "two")
    )
    assert two == pytest.approx(one, abs=1e-5) and "custom (5 images)" in (tmp_path / "log").read_text()


def test_two_nodes_with_no_shared_directory_train_validate_and_resume(tmp_path):
    nodes = [tmp_path / "node 0", tmp_path / "node 1"]
    for node in nodes:
        write_shapes(node / "images", node / "masks", 10)
    for steps in (3, 6):
        arguments = [
            TOOLS / "dist_train.sh",
            "cpd_tiny_demo",
            1,
            "--images=images",
            "--masks=masks",
            "--work-dir=run",
            "--resume",
        ]
        arguments += ["--cfg-options", f"train_cfg.max_iters={steps}", "holdout=0.5"]
        cluster = dict(NNODES="2", MASTER_ADDR="127.0.0.1", PORT=find_free_port())
        with start_process(arguments, tmp_path / "log1", cwd=nodes[1], NODE_RANK="1", **cluster) as second:
            run_to_end(arguments, tmp_path / "log0", cwd=nodes[0], NODE_RANK="0", **cluster)
            assert second.wait(60) == 0
    assert "resumed epoch: 0, iter: 3" in (tmp_path / "log0").read_text()
    assert not list_step_checkpoints(nodes[1] / "run")

    # The ranks' validation equals one process's test of the saved checkpoint.
    config = load_config("cpd_tiny_demo")
    directories = dict(images=str(nodes[0] / "images"), masks=str(nodes[0] / "masks"))
    config.test_dataloader.dataset.update(sets=[directories], part="val", holdout=0.5)
    config.dump(tmp_path / "held_out.py")
    run_cli("test", tmp_path / "held_out.py", nodes[0] / "run/iter_6.pth", "--work-dir", tmp_path / "test")
    assert read_scalars(nodes[0] / "run")[-1]["MAE"] == pytest.approx(
        read_test_scores(tmp_path / "test")["custom/MAE"], abs=1e-5
    )


def test_killed_rank_ends_the_job(few_shapes, tmp_path):
    log = tmp_path / "log"
    arguments = [
        TOOLS / "dist_train.sh",
        "cpd_tiny_demo",
        2,
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
    ]
    with start_process(
        [*arguments, "--cfg-options", "train_cfg.max_iters=100000", "default_hooks.checkpoint.interval=2"],
        log,
    ) as job:
        wait_for_log("Saved ", log, job)
        next(rank for rank in psutil.Process(job.pid).children() if rank.environ().get("RANK") == "1").kill()
        assert job.wait(60) != 0
    assert "SIGKILL" in log.read_text()
    assert read_checkpoint(list_step_checkpoints(tmp_path)[-1])["meta"]["iter"] >= 2


FAKE_SRUN = """#!/usr/bin/env bash
echo "srun $*"
while [ "$1" != "$PYTHON" ]; do shift; done
export SLURM_NTASKS=2 SLURM_NODELIST=here
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!
"""


def test_slurm_scripts_train_and_test(few_shapes, tmp_path):
    for name, text in {"srun": FAKE_SRUN, "scontrol": "#!/bin/sh\necho 127.0.0.1"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    cluster = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", GPUS="2", SRUN_ARGS="--time 5")
    job, options, log = (
        ["gpu", "my job", "cpd_tiny_demo"],
        [*get_pair_options(few_shapes), "--work-dir", tmp_path],
        tmp_path / "log",
    )
    run_to_end(
        [TOOLS / "slurm_train.sh", *job, *options, "--cfg-options", "train_cfg.max_iters=1"], log, **cluster
    )
    assert "--ntasks 2 --ntasks-per-node 2 --gres gpu:2 --cpus-per-task 5 --time 5" in log.read_text()
    run_to_end([TOOLS / "slurm_test.sh", *job, tmp_path / "iter_1.pth", *options], log, **cluster)
    assert "custom (5 images)" in log.read_text()


def test_more_gpus_than_there_are(few_shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("mmsod.engine.distributed.get_device", lambda: "cuda")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    message = get_cli_error(
        "train",
        "cpd_tiny_demo",
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
        "--launcher",
        "pytorch",
    )
    assert "4 GPUs were asked for, but there are 2" in message


# As the real one: SIGTERM kills the tasks, and SIGUSR1 is passed on.
SIGNALLING_SRUN = """#!/usr/bin/env bash
while [ "$1" != "$PYTHON" ]; do shift; done
SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 MASTER_ADDR=127.0.0.1 "$@" &
trap "kill -KILL $!" TERM
trap "kill -USR1 $!" USR1
while kill -0 $! 2>/dev/null; do wait $!; status=$?; done
exit $status
"""


def test_sigterm_to_the_slurm_script_saves_the_step(few_shapes, tmp_path):
    (tmp_path / "srun").write_text(SIGNALLING_SRUN)
    (tmp_path / "srun").chmod(0o755)
    command = [
        TOOLS / "slurm_train.sh",
        "gpu",
        "job",
        "cpd_tiny_demo",
        *get_pair_options(few_shapes),
        "--work-dir",
        tmp_path,
    ]
    command += ["--cfg-options", "train_cfg.max_iters=100000"]
    with start_process(command, tmp_path / "log", PATH=f"{tmp_path}:{os.environ['PATH']}") as job:
        wait_for_log("20/100000]", tmp_path / "log", job)
        os.killpg(job.pid, signal.SIGTERM)
        assert job.wait(60) == 1
    assert read_checkpoint(list_step_checkpoints(tmp_path)[-1])["meta"]["iter"] >= 20
