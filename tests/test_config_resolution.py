import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine import Config

from mmsod.config import load_config
from mmsod.config_resolution import resolve_config
from mmsod.tasks import get_config_task

BASE = """
runner_type = "SODRunner"
resize = dict(scale=1)
batch_size, holdout, task = 1, 0.1, "saliency"
train_pipeline, test_pipeline = [dict(type="ResizePair")], [dict(type="ResizePhoto")]
train_dataloader = dict(dataset=dict(type="PairDataset"))
test_dataloader = dict(sampler=dict(type="DefaultSampler"), dataset=dict(type="PairDataset"))
test_evaluator = dict()
"""
# Few values, so that an explicit value often equals the derived one.
ASSIGNMENTS = st.fixed_dictionaries(
    {},
    optional={
        "batch_size": st.integers(1, 2),
        "train_dataloader.batch_size": st.integers(1, 2),
        "resize.scale": st.integers(1, 2),
        "holdout": st.sampled_from([0.1, 0.2]),
        "task": st.sampled_from(["saliency", "shadow"]),
        "val_dataloader.dataset.indices": st.integers(1, 2),
    },
)


def write_config(path, base, assignments):
    lines = [f"_base_ = {base!r}"]
    for dotted_key, value in assignments.items():
        name, *keys = dotted_key.split(".")
        for key in reversed(keys):
            value = {key: value}
        lines.append(f"{name} = {value!r}")
    path.write_text("\n".join(lines))


@given(st.lists(ASSIGNMENTS, min_size=4, max_size=4), st.booleans())
def test_last_assignment_wins_and_explicit_values_are_kept(layers, is_dumped):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "recipe.py").write_text(BASE)
        write_config(directory / "base.py", "recipe.py", layers[0])
        write_config(directory / "file.py", "base.py", layers[1])
        config = Config.fromfile(directory / "file.py", format_python_code=False)
        config.merge_from_dict(layers[2])
        if is_dumped:
            config.dump(directory / "dump.py")
            config = Config.fromfile(directory / "dump.py")
        config.merge_from_dict(layers[3])

    expected = {"batch_size": 1, "resize.scale": 1, "holdout": 0.1, "task": "saliency"}
    for layer in layers:
        expected |= layer
    size = (expected["resize.scale"],) * 2
    train, val = config.train_dataloader.dataset, config.val_dataloader.dataset
    assert config.train_dataloader.batch_size == expected.get(
        "train_dataloader.batch_size", expected["batch_size"]
    )
    assert (train.pipeline[0].scales, val.pipeline[0].scale) == ([size], size)
    assert (train.part, val.part, train.holdout, val.holdout) == ("train", "val", *[expected["holdout"]] * 2)
    assert val.get("indices") == expected.get("val_dataloader.dataset.indices")
    assert config.test_evaluator.type == config.val_evaluator.type == f"{expected['task'].title()}Metric"
    assert resolve_config(config).to_dict() == config.to_dict()


def test_resolution_does_not_modify_its_argument():
    config = dict(batch_size=3, train_dataloader={})
    assert resolve_config(config)["train_dataloader"] == dict(batch_size=3)
    assert config == dict(batch_size=3, train_dataloader={})


def test_setting_without_effect_is_reported(tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr("mmengine.logging.print_log", lambda message, *arguments: messages.append(message))
    write_config(tmp_path / "mine.py", "mmsod::cpd/cpd_r50_duts.py", {"train_dataloader.batch_size": 10})
    assert load_config(tmp_path / "mine.py", {"batch_size": 3}).train_dataloader.batch_size == 10
    assert messages[0].startswith("batch_size has no effect")


def test_edit_inside_a_derived_pipeline_leaves_its_size_derived():
    config = load_config("cpd_r50_duts", {"train_dataloader.dataset.pipeline.2.soft_mask": False})
    config.merge_from_dict({"resize.scale": (64, 32)})
    assert config.train_dataloader.dataset.pipeline[2] == dict(
        type="ResizePair", soft_mask=False, scales=[(64, 32)]
    )


def test_contours_are_scored_at_the_trained_width():
    config = load_config("itsd_r50_duts", {"train_pipeline.5.width": 7, "test_evaluator.target": "contour"})
    assert config.test_evaluator.contour_width == 7


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ({}, "saliency"),
        ({"task": "portrait"}, "portrait"),
        ({"test_evaluator.type": "ShadowMetric"}, "shadow"),
        ({"task": "shadow", "test_evaluator.type": "IoUMetric"}, "shadow"),
    ],
)
def test_task_of_a_config(options, task):
    assert get_config_task(load_config("cpd_r50_duts", options)).name == task
