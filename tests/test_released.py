"""Files that users stored with earlier releases."""

import shutil

import numpy as np
import pytest

from mmsod import Predictor
from mmsod.checkpoint import read_checkpoint
from mmsod.data.synthetic import write_shapes
from tests.helpers import ROOT, get_cli_error, get_pair_options, read_pixels, run_cli

RELEASED = ROOT / "tests/released"
# Each file, with the key of its map in that release's maps.npz.
FILES = {
    "0.1/iter_200.pth": "checkpoint",
    "0.1/packed.pth": "packed",
    "0.1/export.onnx": "export",
    **{f"0.2/{name}": name for name in ("iter_100.pth", "export.onnx", "itsd.pth", "itsd.safetensors")},
}


def get_map_error(actual, name):
    expected = np.load((RELEASED / name).with_name("maps.npz"))[FILES[name]]
    return np.abs(actual.astype(int) - expected).max()


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "images", tmp_path / "masks", 10, seed=4)
    (tmp_path / "run").mkdir()
    return tmp_path


@pytest.mark.parametrize("name", FILES)
def test_released_files_give_the_same_maps(name, pairs):
    prediction = Predictor(RELEASED / name, precision="float32")("images/0000.jpg")
    assert get_map_error(prediction.map_bytes, name) <= 1


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("cpd_tiny_demo", "0.1/iter_200.pth"),
        ("finetune_saliency", "0.1/packed.pth"),
        ("cpd_tiny_demo", "0.2/iter_100.pth"),
        ("finetune_saliency", "0.2/itsd.safetensors"),
    ],
)
def test_changed_config_still_tests_released_files(config, name, pairs):
    run_cli("test", config, RELEASED / name, *get_pair_options(pairs), "--work-dir", "test", "--out", "maps")
    assert get_map_error(read_pixels("maps/custom/0000.png"), name) <= 1


@pytest.mark.parametrize(("release", "step", "learning_rate"), [("0.1", 200, 0.005), ("0.2", 100, 0.003)])
def test_changed_config_resumes_repeatedly_with_the_stored_recipe(release, step, learning_rate, pairs):
    shutil.copy(RELEASED / release / f"iter_{step}.pth", "run")
    for max_iters in (step + 1, step + 2):
        options = ["--work-dir=run", "--resume", "--cfg-options", f"train_cfg.max_iters={max_iters}"]
        run_cli("train", "cpd_tiny_demo", *get_pair_options(pairs), *options)
    checkpoint = read_checkpoint(f"run/iter_{step + 2}.pth")
    config = checkpoint["meta"]["mmsod_config"]
    assert config["optim_wrapper"]["optimizer"]["lr"] == learning_rate
    assert checkpoint["optimizer"]["state"][0]["step"] == step + 2
    assert config["train_dataloader"]["dataset"]["pipeline"][2]["scales"] == [(64, 64)]


def test_other_data_is_detected_from_the_stored_paths(pairs, few_shapes):
    shutil.copy(RELEASED / "0.1/iter_200.pth", "run")
    options = ["--work-dir=run", "--resume", "--cfg-options", "train_cfg.max_iters=201"]
    assert "other images" in get_cli_error("train", "cpd_tiny_demo", *get_pair_options(few_shapes), *options)
