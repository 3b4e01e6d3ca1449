"""Layer-wise decay of the learning rate (Clark et al. 2020, https://arxiv.org/abs/2003.10555)."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn

from mmsod.errors import InputError
from mmsod.models.backbones import BifurcatedBackbone


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class LayerDecayConstructor(DefaultOptimWrapperConstructor):
    """Gives each of the backbone's blocks a lower learning rate than the block after it.

    MMSeg's constructors know the tensor names of its own ConvNeXt, BEiT and MAE only.

    Args:
        optim_wrapper_cfg: The config's `optim_wrapper`.
        paramwise_cfg: As MMEngine's, plus `layer_decay`: the factor from one block to the one before.
            The last block keeps the learning rate that the other settings give it.
    """

    def add_params(self, params: list[dict], module: nn.Module, prefix: str = "", **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if prefix:  # MMEngine calls this for every submodule
            return
        decay = self.paramwise_cfg.get("layer_decay", 1.0)
        distances = _get_block_distances(module.backbone)
        for group in params:
            distance = distances.get(group["params"][0], 0)
            group["lr"] = group.get("lr", self.base_lr) * decay**distance


def _get_block_distances(backbone: nn.Module) -> dict[nn.Parameter, int]:
    """For each parameter, how many blocks come after its own. CPD's two branches count alike."""
    copies = [backbone.trunk, backbone.branch] if isinstance(backbone, BifurcatedBackbone) else [backbone]
    depths = _get_block_depths(copies[0])
    deepest = max(depths.values())
    if not deepest:
        raise InputError(f"layer_decay finds no numbered blocks in {type(copies[0]).__name__}: remove it")
    return {
        parameter: deepest - depths.get(name, deepest)
        for copy in copies
        for name, parameter in copy.named_parameters()
    }


def _get_block_depths(backbone: nn.Module) -> dict[str, int]:
    """Stems and embeddings have depth 0. Layers between two blocks go with the earlier one."""
    blocks: list[str] = []
    depths = {}
    for name, _ in backbone.named_parameters():
        block = _find_block(name, backbone)
        if block and block not in blocks:
            blocks.append(block)
        depths[name] = len(blocks)
    return depths


def _find_block(parameter_name: str, backbone: nn.Module) -> str | None:
    """The outermost numbered module around a parameter, unless that is a single layer."""
    path = parameter_name.split(".")[:-1]
    for length, part in enumerate(path, start=1):
        if part.isdigit():
            name = ".".join(path[:length])
            return name if any(True for _ in backbone.get_submodule(name).children()) else None
    return None
