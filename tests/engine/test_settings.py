"""A setting takes effect, or is rejected by name."""

import sys

import pytest

from mmsod import InputError
from mmsod.checkpoint import read_checkpoint
from mmsod.config import load_config
from mmsod.data.layouts import find_dataset
from mmsod.engine.checkpoint_config import copy_model_config, copy_training_config
from mmsod.engine.work_directory import lock_work_directory
from mmsod.paths import find_model
from tests.helpers import get_cli_error, get_pair_options, read_log, read_scalars, run_cli
from tests.model_helpers import NARROW_RESNET, build_segmentor


def test_resize_scale_applies_to_packed_weights():
    config = load_config("saliency-fast")
    overrides = {"resize.scale": (64, 32)}
    copy_model_config(
        config, read_checkpoint("saliency-fast")["meta"], find_model("saliency-fast"), overrides
    )
    assert tuple(config.test_dataloader.dataset.pipeline[1]["scale"]) == (64, 32)


def test_resumed_run_keeps_its_published_datasets():
    stored_config = load_config("portrait", {"train_dataloader.dataset.sets": ["EG1800-train"]}).to_dict()
    config = load_config("portrait")
    copy_training_config(
        config, dict(mmsod_config=stored_config, mmsod_version="0.2.0", iter=1), find_model("portrait"), {}
    )
    assert config.train_dataloader.dataset.sets == ["EG1800-train"]


def test_misspelled_key_in_datasets_is_named():
    with pytest.raises(InputError, match="not 'clases'"):
        find_dataset(dict(images="images", masks="masks", clases=["cat"]), "data")


def test_holdout_keeps_the_configs_validation_settings(train, tmp_path):
    evaluator = "val_evaluator = dict(type='ShadowMetric', by_set=False)"
    train(evaluator, "holdout=0.2", "val_dataloader.num_workers=0", steps=1)
    assert "BER" in read_scalars(tmp_path / "run")[-1]


def test_debug_shows_the_exception():
    with pytest.raises(InputError, match="no such config"):
        run_cli("--debug", "train", "absent")


def test_images_option_keeps_the_configs_validation_dataset(train, shapes, tmp_path):
    spec = dict(images=str(shapes / "images"), masks=str(shapes / "masks"), name="mine")
    train(f"val_dataloader = dict(dataset=dict(type='PairDataset', sets=[{spec}], indices=2))", steps=1)
    config = read_checkpoint(tmp_path / "run/iter_1.pth")["meta"]["mmsod_config"]
    assert config["val_dataloader"]["dataset"]["sets"] == [spec]
    assert "part" not in config["train_dataloader"]["dataset"]
    assert "maxF" in read_scalars(tmp_path / "run")[-1]


def test_holdout_of_zero_disables_inherited_validation_settings(train, tmp_path):
    train("val_dataloader = dict(num_workers=0)", "holdout=0", steps=1)
    assert [path.name for path in (tmp_path / "run").glob("*.pth")] == ["iter_1.pth"]


def test_resuming_rejects_another_batch_size_by_name(few_shapes, tmp_path):
    arguments = ["train", "cpd_tiny_demo", *get_pair_options(few_shapes), "--work-dir", tmp_path, "--resume"]
    run_cli(*arguments, "--cfg-options", "train_cfg.max_iters=1", "batch_size=2")
    assert "2 images, not 3" in get_cli_error(
        *arguments, "--cfg-options", "train_cfg.max_iters=2", "batch_size=3"
    )


@pytest.mark.parametrize("segmentor", ["CPD", "BinarySegmentor"])
def test_backbone_with_four_input_channels_is_rejected(segmentor):
    with pytest.raises(InputError, match="in_channels must be 3, got 4"):
        build_segmentor(segmentor, dict(NARROW_RESNET, in_channels=4))


@pytest.mark.parametrize(("lines", "is_logged"), [("task = None", True), ("", False)])
def test_default_task_is_logged(lines, is_logged, train, tmp_path):
    train(lines, "holdout=0", steps=1)
    assert ("treated as saliency" in read_log(tmp_path / "run")) == is_logged


def test_bug_in_a_transform_is_not_reported_as_an_input_error(train, monkeypatch):
    monkeypatch.setattr("mmsod.datasets.transforms.FlipPair.transform", lambda self, results: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train()


def test_input_error_from_a_worker_has_no_traceback_in_its_message(train, few_shapes, monkeypatch):
    def raise_input_error(self, results):
        raise InputError("choose other `classes`")

    monkeypatch.setattr("mmsod.datasets.transforms.FlipPair.transform", raise_input_error)
    message = train("", "train_dataloader.num_workers=1", command=get_cli_error)
    assert message == "mmsod train: choose other --classes"


def test_custom_imports_are_found_beside_the_config(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])
    (tmp_path / "base").mkdir()
    (tmp_path / "base/module_beside_config.py").write_text("VALUE = 7")
    (tmp_path / "base/base.py").write_text("custom_imports = dict(imports=['module_beside_config'])")
    (tmp_path / "child.py").write_text("_base_ = 'base/base.py'")
    load_config(tmp_path / "child.py")
    assert sys.modules.pop("module_beside_config").VALUE == 7


def test_second_run_in_a_locked_work_directory_is_rejected(train, tmp_path):
    (tmp_path / "run").mkdir()
    with lock_work_directory(tmp_path / "run"):
        assert "another run is training" in train(command=get_cli_error)
