import importlib
import os

import pytest
from hypothesis import settings

from mmsod.cli import main
from mmsod.data.synthetic import write_shapes
from tests.helpers import get_pair_options, run_cli

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


def pytest_configure(config):
    # Everything but the GPU suite checks exact CPU results.
    if config.getoption("markexpr") != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["HF_HUB_OFFLINE"] = "1"
    importlib.import_module("mmsod.plugin")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MMSOD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A directory with 60 generated pairs in images/ and masks/."""
    root = tmp_path_factory.mktemp("shapes")
    write_shapes(root / "images", root / "masks", 60)
    return root


@pytest.fixture
def few_shapes(tmp_path):
    root = tmp_path / "my pairs"
    write_shapes(root / "images", root / "masks", 5, seed=1)
    return root


@pytest.fixture(scope="session")
def checkpoint(shapes, tmp_path_factory):
    """The demo's network, trained until it finds the shapes."""
    directory = tmp_path_factory.mktemp("trained")
    options = ["--cfg-options", "train_cfg.max_iters=150"]
    main(["train", "cpd_tiny_demo", *get_pair_options(shapes), f"--work-dir={directory}", *options])
    return directory / "iter_150.pth"


@pytest.fixture(scope="session")
def export(checkpoint):
    main(["export", str(checkpoint), str(checkpoint.with_suffix(".onnx"))])
    return checkpoint.with_suffix(".onnx")


@pytest.fixture
def train(few_shapes, tmp_path):
    """Runs `mmsod train` into tmp_path/run, on the demo's config with these lines added."""

    def run(lines="", *arguments, steps=2, command=run_cli, pairs=few_shapes):
        config = tmp_path / "mine.py"
        config.write_text(f'_base_ = "mmsod::demo/cpd_tiny_demo.py"\n{lines}\n')
        options = ["--cfg-options", f"train_cfg.max_iters={steps}"] if steps else []
        return command(
            "train", config, *get_pair_options(pairs), "--work-dir", tmp_path / "run", *options, *arguments
        )

    return run
