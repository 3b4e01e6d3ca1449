import collections
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mmsod.bundled_models import BUNDLED_MODELS
from mmsod.checkpoint import read_checkpoint
from mmsod.config import find_config, load_config
from mmsod.errors import InputError
from mmsod.io.images import read_image
from mmsod.io.masks import read_mask
from mmsod.tasks import get_config_task
from tests.helpers import ROOT, get_cli_error, get_pair_options, read_pixels, run_cli, run_python

HEAVY = "print(sorted({'torch', 'mmengine', 'mmseg', 'mmcv'} & set(sys.modules)))"


def test_light_modules_import_no_framework():
    imports = "import sys, mmsod, mmsod.scoring, mmsod.data.audit, mmsod.cli.predict; mmsod.Predictor"
    assert run_python(f"{imports}; {HEAVY}").strip() == "[]"


def test_scoring_and_warm_prediction_import_no_framework(few_shapes, checkpoint, export, tmp_path):
    run_cli("predict", few_shapes / "images", "--model", checkpoint, "--out", tmp_path)
    command = f"import sys; from mmsod.cli import main; main(sys.argv[1:]); {HEAVY}"
    for arguments in (
        ["predict", few_shapes / "images", "--model", checkpoint, "--out", tmp_path],
        ["predict", few_shapes / "images", "--model", export, "--out", tmp_path / "maps"],
        ["score", tmp_path / "maps", "--masks", few_shapes / "masks"],
    ):
        assert run_python(command, *arguments).splitlines()[-1] == "[]"


@pytest.mark.parametrize("name", ["cpd_r50_duts", "cpd_r50_duts.py", "configs/cpd/cpd_r50_duts.py"])
def test_configs_are_found_from_any_directory(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config(name).parts[-2:] == ("cpd", "cpd_r50_duts.py")


def test_mistyped_path_is_not_swapped_for_a_shipped_config():
    with pytest.raises(InputError, match="Did you mean cpd_r50_duts"):
        find_config("my/own/cpd_r50_duts.py")


def test_configs_inherit_from_both_packages(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("_base_ = ['mmseg::_base_/models/fcn_r50-d8.py', 'mmsod::_base_/datasets/sbu.py']")
    config = load_config(path)
    assert (config.model.decode_head.type, config.test_evaluator.type) == ("FCNHead", "ShadowMetric")


def test_compiled_ops_work_or_say_what_to_install():
    from mmcv.ops import nms

    boxes, scores = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 8]]), torch.tensor([0.9, 0.8])
    if hasattr(sys.modules["mmcv._ext"], "__file__"):
        assert nms(boxes, scores, 0.5)[1].tolist() == [0]
    else:
        with pytest.raises(RuntimeError, match="install a compiled mmcv"):
            nms(boxes, scores, 0.5)


def test_mmseg_apis(checkpoint, few_shapes):
    from mmseg.apis import inference_model, init_model

    image = few_shapes / "images" / "0000.jpg"
    model = init_model(str(find_config("cpd_tiny_demo")), str(checkpoint), device="cpu")
    from_path = inference_model(model, str(image))
    from_bgr_array = inference_model(model, read_image(image)[..., ::-1].copy())
    assert torch.equal(from_path.seg_logits.data, from_bgr_array.seg_logits.data)
    assert (
        np.mean(from_path.pred_sem_seg.data[0].numpy() == read_mask(few_shapes / "masks" / "0000.png")) > 0.95
    )


def test_mmsegs_own_scripts(few_shapes, tmp_path):
    import mmseg

    scripts = os.path.join(os.path.dirname(mmseg.__file__), ".mim", "tools")
    config = load_config("cpd_tiny_demo", {"train_cfg.max_iters": 2})
    for loader in (config.train_dataloader, config.test_dataloader):
        loader.dataset.sets = [dict(images=str(few_shapes / "images"), masks=str(few_shapes / "masks"))]
    config.dump(tmp_path / "mine.py")
    for arguments in (
        [f"{scripts}/train.py", "mine.py", "--work-dir=run", "--amp"],
        [f"{scripts}/test.py", "mine.py", "run/iter_2.pth", "--tta", "--out=maps", "--show-dir=shown"],
    ):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("maps/custom/*.png"))) == len(list(tmp_path.glob("shown/**/*.png"))) == 5


def test_checkpoints_are_plain_data_with_their_config(checkpoint):
    meta = torch.load(checkpoint, weights_only=True)["meta"]
    assert (meta["format_version"], meta["mmsod_config"]["model"]["type"]) == (1, "CPD")


def test_mmengines_own_checkpoints_load_safely(tmp_path):
    from mmengine.logging import HistoryBuffer
    from mmengine.runner import CheckpointLoader

    content = dict(history=HistoryBuffer([1.0, 3.0], [1, 1]), steps=collections.Counter([5]))
    torch.save(dict(content, state_dict=dict(weight=torch.ones(1))), tmp_path / "stock.pth")
    assert CheckpointLoader.load_checkpoint(str(tmp_path / "stock.pth"))["history"].mean() == 2
    assert read_checkpoint(tmp_path / "stock.pth")["state_dict"]["weight"] == 1


def test_checkpoint_cannot_run_code(checkpoint, shapes, tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "iter_1.pth"

    class Pickled:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    torch.save({"state_dict": {"weight": Pickled()}}, path)
    assert "loaded safely" in get_cli_error("export", path, tmp_path / "out.onnx")

    content = read_checkpoint(checkpoint)
    content["meta"]["mmsod_config"]["model"]["attention"] = dict(type="os.mkdir", path=str(marker))
    content["meta"]["config"] = content["meta"]["cfg"] = f"__import__('os').mkdir({str(marker)!r})"
    torch.save(content, path)
    assert "outside MMSeg's registries" in get_cli_error("export", path, tmp_path / "out.onnx")
    content["meta"]["mmsod_config"] = read_checkpoint(checkpoint)["meta"]["mmsod_config"]
    torch.save(content, path)
    options = ["--work-dir", tmp_path, "--resume", "--cfg-options", "train_cfg.max_iters=151"]
    run_cli("train", "cpd_tiny_demo", *get_pair_options(shapes), *options)
    assert not marker.exists()


def test_newer_format_is_rejected(tmp_path):
    torch.save(dict(state_dict={}, meta=dict(format_version=99)), tmp_path / "future.pth")
    with pytest.raises(InputError, match="needs a newer mmsod"):
        read_checkpoint(tmp_path / "future.pth")


@pytest.mark.parametrize("command", ["train", "test"])
def test_tools_are_the_commands(command):
    usage = subprocess.run(
        [sys.executable, ROOT / "tools" / f"{command}.py", "-h"], capture_output=True, text=True
    )
    assert usage.stdout.startswith(f"usage: mmsod {command}")


def test_demo_trains_and_draws_predictions(tmp_path):
    run_cli("demo", "--out", tmp_path / "demo", "--steps", 3)
    assert len(list(tmp_path.glob("demo/pictures/*/*.png"))) == 24


@pytest.mark.parametrize(
    ("script", "arguments", "shown"),
    [
        ("get_flops", ["--shape", "96"], "Params"),
        ("print_config", ["--cfg-options", "resize.scale=(44,44)"], "44"),
        ("browse_dataset", ["--not-show", "--output-dir", "shown"], "5/5"),
    ],
)
def test_any_of_mmsegs_scripts(script, arguments, shown, few_shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = dict(images=str(few_shapes / "images"), masks=str(few_shapes / "masks"))
    (tmp_path / "mine.py").write_text(
        f"_base_ = 'mmsod::demo/cpd_tiny_demo.py'\ntrain_dataloader = dict(dataset=dict(sets=[{pairs}]))"
    )
    assert shown in run_python(
        "import sys; from mmsod.cli import main; main()", "mmseg", script, "mine.py", *arguments
    )


RUN_CLI = "from mmsod.cli import main; main()"


def test_torchscript_script_names_the_alternative():
    assert "`mmsod export" in get_cli_error("mmseg", "pytorch2torchscript", "cpd_tiny_demo")


def test_cam_script_draws_a_heat_map(checkpoint, shapes, tmp_path):
    image = shapes / "images/0000.jpg"
    options = ["--device=cpu", "--category-index=0", "--target-layers=backbone.trunk.layer3"]
    run_python(
        RUN_CLI, "mmseg", "visualization_cam", image, "cpd_tiny_demo", checkpoint, *options, cwd=tmp_path
    )
    assert read_pixels(tmp_path / "vis_cam.png").shape == read_pixels(image).shape


def test_log_script_plots_a_run(checkpoint, tmp_path):
    scalars = next(checkpoint.parent.glob("*/vis_data/scalars.json"))
    run_cli("mmseg", "analyze_logs", scalars, "--keys", "loss", "--out", tmp_path / "loss.png")
    assert read_pixels(tmp_path / "loss.png").std() > 0


def test_missing_optional_packages_are_named(train, monkeypatch):
    for module in ("seaborn", "tensorboard", "pytorch_grad_cam"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "torch.utils.tensorboard", raising=False)
    monkeypatch.setattr(sys, "argv", [])
    assert get_cli_error("mmseg", "analyze_logs").endswith("pip install seaborn")
    assert get_cli_error("mmseg", "visualization_cam").endswith("pip install grad-cam")
    message = train("", "visualizer.vis_backends.0.type=TensorboardVisBackend", command=get_cli_error)
    assert message.endswith("pip install tensorboard")


def test_models_command_lists_each_record_with_its_files_task(capsys):
    run_cli("models")
    output = capsys.readouterr().out
    for model in BUNDLED_MODELS.values():
        assert f"{model.name}: {model.purpose}" in output.replace(" (default)", "")
        assert get_config_task(read_checkpoint(model.path)["meta"]["mmsod_config"]) == model.task
        assert get_config_task(load_config(model.config)) == model.task
        assert all(f"{score:g}" in (ROOT / "docs/models.md").read_text() for score in model.scores.values())


CUSTOM_HEAD = """
from mmseg.registry import MODELS
from mmsod.models.decode_heads import CPDHead

@MODELS.register_module()
class ShiftedHead(CPDHead):
    def forward(self, inputs):
        return super().forward(inputs) + {}
"""


def test_custom_components_are_imported_and_edits_invalidate_the_cache(checkpoint, few_shapes, tmp_path):
    content = read_checkpoint(checkpoint)
    content["meta"]["mmsod_config"]["model"]["decode_head"]["type"] = "ShiftedHead"
    torch.save(content, tmp_path / "own.pth")
    command = [Path(sys.executable).with_name("mmsod"), "--import", "own_head", "predict", "--model=own.pth"]
    for shift, level in ((100, 255), (-100, 0)):
        (tmp_path / "own_head.py").write_text(CUSTOM_HEAD.format(shift))
        subprocess.run([*command, few_shapes / "images/0000.jpg", "-o", "map.png"], cwd=tmp_path, check=True)
        assert (read_pixels(tmp_path / "map.png") == level).all()


def test_init_model_rejects_another_networks_weights(checkpoint):
    from mmseg.apis import init_model

    with pytest.raises(InputError, match="another network's"):
        init_model(find_config("itsd_mobilenetv3_duts"), str(checkpoint), device="cpu")


def test_training_needs_neither_find_loader_nor_mps(few_shapes, tmp_path):
    code = (
        "import pkgutil, mmengine.device.utils as device; vars(pkgutil).pop('find_loader', None)\n"
        "device.DEVICE = 'mps'; from mmsod.cli import main; main()"
    )
    options = ["--work-dir", tmp_path, "--cfg-options", "train_cfg.max_iters=1"]
    assert "Training on 1 cpu" in run_python(
        code, "train", "cpd_tiny_demo", *get_pair_options(few_shapes), *options
    )


def test_registered_classes_document_their_arguments():
    from mmengine.registry import FUNCTIONS
    from mmseg import registry

    registries = [FUNCTIONS, *(value for value in vars(registry).values() if hasattr(value, "module_dict"))]
    parts = [
        part
        for module_registry in registries
        for part in module_registry.module_dict.values()
        if part.__module__.startswith("mmsod")
    ]
    assert len(parts) > 40
    for part in parts:
        assert "Args:" in part.__doc__ or "no arguments" in part.__doc__, part
        if "__init__" in vars(part):
            names = set(inspect.signature(part).parameters) - {"runner", "dataloader", "optimizer"}
            assert not [name for name in names if f"{name}:" not in part.__doc__], part
