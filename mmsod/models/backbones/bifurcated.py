"""CPD's backbone: one shared stem, and two copies of the deeper stages."""

import copy
from collections.abc import Sequence

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmsod.errors import ConfigError, summarize_exception
from mmsod.models.backbones.cuts import cut_through, defer_output_norm, drop_output_norms
from mmsod.models.backbones.gating import GatedNorm, copy_with_submodule
from mmsod.models.backbones.probe import check_input_channels, create_probe_image, dry_run, trace_calls
from mmsod.models.ops import size_of

_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.modules.batchnorm._BatchNorm)


@MODELS.register_module()
class BifurcatedBackbone(BaseModule):
    """`trunk` is the upstream backbone, whole: the stem and the attention branch. `branch` is its copy
    from the split on: the detection branch. Both give the levels from the split to the deepest.

    Args:
        backbone: A backbone or its config.
        split: The level that attention refines, the paper's optimization layer.
    """

    def __init__(self, backbone: dict | nn.Module, split: int = -3) -> None:
        super().__init__()
        self.trunk = MODELS.build(backbone) if isinstance(backbone, dict) else backbone
        check_input_channels(self.trunk)
        with dry_run(self.trunk):
            upstream = self.trunk(create_probe_image())
        count = 1 if isinstance(upstream, Tensor) else len(upstream)
        if not -count <= split < count or split % count == count - 1:
            raise ConfigError(
                f"cannot split at level {split}: {type(self.trunk).__name__} gives {count} level(s), and the "
                "split must come before the last. Change model.split or the backbone's out_indices"
            )
        self.split = split % count
        self.branch = copy.deepcopy(self.trunk)
        self.deferred_norm = defer_output_norm(self.trunk, self.split)
        drop_output_norms(self.trunk, range(self.split))
        self.entry_norm: str | None = None
        try:
            cut_through(self.branch, self.split)
            self._check_cut(upstream[self.split :])
            self._find_entry_norm()
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            # A backbone raises any of these for a feature map of an unexpected shape.
            raise ConfigError(
                f"{type(self.trunk).__name__} cannot be split for CPD: its deeper levels do not follow from "
                f"level {self.split} alone. Use ITSDHead or an unbifurcated head in a BinarySegmentor "
                f"({summarize_exception(error)})"
            ) from error

    def init_weights(self) -> None:
        if hasattr(self.trunk, "init_weights"):
            self.trunk.init_weights()
        self.copy_trunk_weights()
        self._is_init = True

    def copy_trunk_weights(self) -> None:
        weights = self.trunk.state_dict()
        self.branch.load_state_dict({key: weights[key] for key in self.branch.state_dict()})

    def forward(self, images: Tensor) -> list[Tensor]:
        """The attention branch's levels."""
        return self.attend(images)[0]

    def attend(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The attention branch's levels, and the shared feature that `detect` goes on from."""
        shared, *deeper = self.trunk(images)[self.split :]
        return [self._to_level(shared), *deeper], shared

    def detect(self, shared: Tensor, gate: Tensor) -> list[Tensor]:
        """The detection branch's levels, for a one-channel `gate` of the shared feature's size."""
        gate = gate.to(shared.dtype)
        gated = shared * gate
        branch = self.branch
        if self.entry_norm:
            norm = GatedNorm(branch.get_submodule(self.entry_norm), gate, self.entry_is_channels_last)
            branch = copy_with_submodule(branch, self.entry_norm.split("."), norm)
        deeper = branch(gated)[self.split + 1 :]
        return [self._to_level(shared) * gate if self.deferred_norm else gated, *deeper]

    def _to_level(self, shared: Tensor) -> Tensor:
        return getattr(self.trunk, self.deferred_norm).normalize(shared) if self.deferred_norm else shared

    def _check_cut(self, upstream: Sequence[Tensor]) -> None:
        with dry_run(self):
            shared = self.attend(create_probe_image())[1]
            levels = self.detect(shared, shared.new_ones(1, 1, *size_of(shared)))
        for level, expected in zip(levels, upstream, strict=True):
            if level.shape != expected.shape or (level - expected).abs().max() > 1e-3 * expected.abs().max():
                raise ValueError("a gate of ones does not give the upstream features")

    def _find_entry_norm(self) -> None:
        """A LayerNorm undoes a gate. If the branch opens with one, the gate goes after it too."""
        with dry_run(self):
            shared = self.attend(create_probe_image())[1]
        norms = [call for call in trace_calls(self.branch, shared)[1] if isinstance(call.module, _NORMS)]
        if norms and isinstance(norms[0].module, nn.LayerNorm):
            self.entry_norm = norms[0].name
            self.entry_is_channels_last = norms[0].output.shape[-1] == norms[0].module.normalized_shape[0]
