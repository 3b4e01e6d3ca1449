"""Run with `pytest -m gpu`."""

import gc
import shutil
import sys

import numpy as np
import pytest
import torch

from mmsod import Predictor
from mmsod.engine.forward_backward import EagerPass
from mmsod.utils.parallel import map_in_threads
from mmsod.utils.tf32 import disable_tf32
from tests.engine.processes import assert_same_weights, run_to_end
from tests.helpers import ROOT, get_pair_options, read_log, read_scalars
from tests.model_helpers import build_untrained, create_random_batch

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ["cpd_vgg16_duts", "cpd_r50_duts", "itsd_vgg16_duts", "itsd_r50_duts"])
@torch.no_grad()
@disable_tf32()
def test_parity_with_the_cpu(name):
    model, images = build_untrained(name)[1], create_random_batch(96, 128)[0]
    torch.testing.assert_close(
        model.compute_logits(images), model.cuda().compute_logits(images.cuda()).cpu(), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("flags", [[], ["tuning.precision=float32"]])
def test_default_step_is_a_graph_and_learns(flags, train, shapes, tmp_path):
    train("", *flags, steps=300, pairs=shapes)
    assert read_scalars(tmp_path / "run")[-1]["maxF"] > 0.9
    assert "Verified cuda_graph" in read_log(tmp_path / "run") and "failed" not in read_log(tmp_path / "run")


# Plain SGD, since Adam would magnify the GPU's own rounding.
SEVERAL_SHAPES = """
train_factors = [2 / 3, 1, 4 / 3]
tuning = dict(precision="float32")
optim_wrapper = dict(optimizer=dict(_delete_=True, type="SGD", lr=0.01, momentum=0.9))
param_scheduler = dict(points=[(0, 1), (1, 1)])
"""


@disable_tf32()
def test_graphs_of_several_shapes_follow_the_eager_step_across_a_resume(train, tmp_path):
    train(SEVERAL_SHAPES, "tuning.cuda_graphs=False", steps=12)
    eager = shutil.move(tmp_path / "run", tmp_path / "eager")
    train(SEVERAL_SHAPES, steps=7)
    train(SEVERAL_SHAPES, "--resume", steps=12)
    assert "failed" not in read_log(tmp_path / "run")
    assert_same_weights(eager / "iter_12.pth", tmp_path / "run/iter_12.pth", atol=2e-3, rtol=2e-3)


def test_two_predictors_on_four_threads(checkpoint, shapes):
    images = sorted((shapes / "images").iterdir())[:8]
    expected = Predictor(checkpoint, "torch", "float32", device="cpu")(images)
    predictors = list(
        map_in_threads(lambda precision: Predictor(checkpoint, precision=precision), ["auto", "float32"])
    )
    assert all("graph" in predictor.runtime.name for predictor in predictors)
    results = map_in_threads(lambda index: predictors[index % 2](images[index % 8]), range(64), 4)
    for index, result in enumerate(results):
        assert np.abs(result.map - expected[index % 8].map).mean() < (1e-4 if index % 2 else 0.005)


@pytest.mark.parametrize(("sync_bn", "expected_line"), [(True, "under DDP"), (None, "Verified cuda_graph")])
def test_training_over_nccl(sync_bn, expected_line, shapes, tmp_path):
    gpus = min(torch.cuda.device_count(), 2)
    command = [ROOT / "tools/dist_train.sh", "cpd_tiny_demo", gpus, *get_pair_options(shapes)]
    run_to_end([*command, "--work-dir", tmp_path, "--cfg-options", f"sync_bn={sync_bn}"], tmp_path / "log")
    assert expected_line in read_log(tmp_path)
    assert (
        read_scalars(tmp_path)[-1]["maxF"] > 0.9
        and f"{gpus} cuda device(s)" in (tmp_path / "log").read_text()
    )


@pytest.mark.parametrize("throughput", [False, True])
def test_default_predictor_matches_the_cpus(throughput, checkpoint, shapes):
    images = sorted((shapes / "images").iterdir())[:11]
    predictor = Predictor(checkpoint, throughput=throughput)
    assert predictor.runtime.name.startswith("torch cuda")
    for fast, float32_result in zip(
        predictor(images), Predictor(checkpoint, "torch", "float32", device="cpu")(images), strict=True
    ):
        assert np.abs(fast.map - float32_result.map).mean() < 0.005


def test_predictor_survives_deletion_of_another(checkpoint, shapes):
    image = next((shapes / "images").iterdir())
    first, second = Predictor(checkpoint), Predictor(checkpoint)
    expected = second(image).map
    del first
    gc.collect()
    torch.cuda.empty_cache()
    filler = torch.full((2**26,), torch.nan, device="cuda")
    np.testing.assert_array_equal(second(image).map, expected)
    assert filler.isnan().all()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_predictors_on_two_gpus_agree(checkpoint, shapes):
    image = next((shapes / "images").iterdir())
    first, second = (Predictor(checkpoint, device=f"cuda:{index}") for index in range(2))
    assert "graph" in second.runtime.name
    np.testing.assert_allclose(first(image).map, second(image).map, atol=0.01)


def test_itsd_graph_with_spawned_workers_matches_eager_losses(shapes, tmp_path):
    options = (
        "model.pretrained=None resize.scale=(64,64) train_factors=[1] batch_size=2 train_cfg.max_iters=12"
    )
    options += " train_dataloader.num_workers=4 env_cfg.mp_cfg.mp_start_method=spawn randomness.seed=0"
    options += " default_hooks.logger.interval=1 log_processor.window_size=1 optim_wrapper.optimizer.lr=1e-5"
    losses = {}
    for uses_graph in (True, False):
        work_directory = tmp_path / str(uses_graph)
        command = [sys.executable, ROOT / "tools/train.py", "itsd_vgg16_duts", *get_pair_options(shapes)]
        command += ["--work-dir", work_directory, "--cfg-options", *options.split(), "holdout=0"]
        run_to_end([*command, f"tuning.cuda_graphs={uses_graph}"], tmp_path / "log")
        losses[uses_graph] = [row["loss"] for row in read_scalars(work_directory) if "loss" in row]
    assert "Verified cuda_graph" in read_log(tmp_path / "True")
    assert len(losses[True]) >= 10 and losses[True] == pytest.approx(losses[False], rel=0.01)


@pytest.fixture
def memory_limit():
    """This process may allocate 3 GB more than it has now."""
    gc.collect()
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + 3 * 2**30
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_out_of_memory_during_capture_falls_back_to_eager(memory_limit, train, tmp_path, monkeypatch):
    accumulate_gradients = EagerPass.accumulate_gradients

    def accumulate_with_large_allocations(self, batch):
        # One block fits under the limit, so the fallback runs only if the failed capture's block is freed.
        blocks = [torch.zeros(2**31, dtype=torch.uint8, device="cuda")]
        losses = accumulate_gradients(self, batch)
        if torch.cuda.is_current_stream_capturing():
            blocks.append(blocks[0].clone())
        return losses

    monkeypatch.setattr(EagerPass, "accumulate_gradients", accumulate_with_large_allocations)
    train("model = dict(decode_head=dict(dropout_ratio=0.2))", steps=4)
    assert "cuda_graph failed (CUDA out of memory" in read_log(tmp_path / "run")
    assert (tmp_path / "run/iter_4.pth").exists()


def test_auto_device_falls_back_when_gpu_is_full(checkpoint, shapes, caplog):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        predictor = Predictor(checkpoint, engine="torch")
        with pytest.raises(torch.OutOfMemoryError):
            Predictor(checkpoint, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "falling back to the CPU" in caplog.text
    assert predictor.runtime.name.startswith("torch cpu")
    assert predictor(next((shapes / "images").iterdir())).mask.any()


@pytest.mark.parametrize("compiles", [False, True])
def test_graph_with_dropout_passes_verification(compiles, train, tmp_path):
    train("model = dict(decode_head=dict(dropout_ratio=0.2))", f"tuning.compile={compiles}", steps=3)
    assert "Verified" in read_log(tmp_path / "run") and "failed" not in read_log(tmp_path / "run")


def test_loss_that_reads_a_value_trains_eagerly(train, tmp_path):
    train("model = dict(decode_head=dict(sampler=dict(type='OHEMPixelSampler', min_kept=100)))", steps=3)
    assert "synchronizes with the host); falling back to eager" in read_log(tmp_path / "run")
