import os
import random
import signal
import sys
import time

import pytest

from mmsod.checkpoint import read_checkpoint
from mmsod.engine.work_directory import list_step_checkpoints
from tests.engine.processes import assert_same_weights, run_to_end, start_process, wait_for_log
from tests.helpers import ROOT, get_pair_options

CONFIG = """
_base_ = "mmsod::demo/cpd_tiny_demo.py"
model = dict(decode_head=dict(dropout_ratio=0.2))
train_dataloader = dict(batch_size=3, num_workers=2)
custom_hooks = [dict(type="EMAHook", momentum=0.1)]
default_hooks = dict(logger=dict(interval=1), checkpoint=dict(max_keep_ckpts=1))
"""


@pytest.fixture
def command(few_shapes, tmp_path):
    (tmp_path / "config.py").write_text(CONFIG)

    def arguments(directory, steps, interval=1000):
        settings = [f"train_cfg.max_iters={steps}", f"default_hooks.checkpoint.interval={interval}"]
        script = [
            sys.executable,
            ROOT / "tools/train.py",
            tmp_path / "config.py",
            *get_pair_options(few_shapes),
        ]
        return [*script, "--resume", "--work-dir", tmp_path / directory, "--cfg-options", *settings]

    return arguments


@pytest.mark.parametrize(("kills", "steps"), [(2, 40), pytest.param(20, 200, marks=pytest.mark.slow)])
def test_killed_run_ends_with_the_same_weights(kills, steps, command, tmp_path):
    log, moments = tmp_path / "log", random.Random(0)
    run_to_end(command("unbroken", steps), log)
    reached = 0
    for _ in range(kills):
        with start_process(command("killed", steps, interval=1), log) as process:
            wait_for_log("Saved ", log, process)
            time.sleep(moments.uniform(0, 0.4))
            process.kill()
        saved = [read_checkpoint(path)["meta"]["iter"] for path in list_step_checkpoints(tmp_path / "killed")]
        assert reached < saved[-1] < steps
        reached = saved[-1]
    run_to_end(command("killed", steps), log)
    assert_same_weights(tmp_path / f"unbroken/iter_{steps}.pth", tmp_path / f"killed/iter_{steps}.pth")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signals_to_the_whole_group_save_first(number, command, tmp_path):
    log = tmp_path / "log"
    with start_process(command("run", 100_000), log) as process:
        wait_for_log("3/100000]", log, process)
        os.killpg(process.pid, number)
        assert process.wait(60) == 1
    (saved,) = list_step_checkpoints(tmp_path / "run")
    assert (
        f"saved at step {read_checkpoint(saved)['meta']['iter']}. Continue with --resume" in log.read_text()
    )
    assert "Traceback" not in log.read_text()
