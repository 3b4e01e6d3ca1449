"""Patches for those of MMSegmentation's scripts that fail with current libraries. Each serves one script."""

from collections.abc import Callable
from typing import Any

import mmengine.analysis
from mmengine import Config

from mmsod.deploy.loading import build_model
from mmsod.errors import InputError


def _patch_get_flops() -> None:
    """The script passes both a shape and inputs, which MMEngine rejects."""
    upstream_count = mmengine.analysis.get_model_complexity_info

    def count_flops(model: Any, input_shape: Any = None, inputs: Any = None, **kwargs: Any) -> dict:
        return upstream_count(model, input_shape if inputs is None else None, inputs, **kwargs)

    mmengine.analysis.get_model_complexity_info = count_flops


def _reject_pytorch2torchscript() -> None:
    raise InputError(
        "pytorch2torchscript needs torch.jit.trace, which torch 2.16 does not have. "
        "`mmsod export CHECKPOINT model.onnx` writes a model that runs without Python"
    )


def _patch_visualization_cam() -> None:
    """The script passes grad-cam's former `use_cuda`, and expects a top-level `data_preprocessor`."""
    import pytorch_grad_cam

    upstream_cam, upstream_load = pytorch_grad_cam.GradCAM, Config.fromfile

    def load_config(*args: Any, **kwargs: Any) -> Config:
        config = upstream_load(*args, **kwargs)
        preprocessor = build_model(config.model).data_preprocessor
        statistics = {name: getattr(preprocessor, name).flatten().tolist() for name in ("mean", "std")}
        config.setdefault("data_preprocessor", statistics)
        return config

    pytorch_grad_cam.GradCAM = lambda use_cuda, **kwargs: upstream_cam(**kwargs)
    Config.fromfile = staticmethod(load_config)


SCRIPT_PATCHES: dict[str, Callable[[], None]] = dict(
    get_flops=_patch_get_flops,
    pytorch2torchscript=_reject_pytorch2torchscript,
    visualization_cam=_patch_visualization_cam,
)
