"""The cascaded partial decoder framework (Wu, Su and Huang, CVPR 2019).

https://arxiv.org/abs/1904.08739
"""

from typing import Any

from mmseg.registry import MODELS
from mmseg.utils import SampleList, add_prefix
from torch import Tensor, nn

from mmsod.errors import InputError
from mmsod.models.backbones import BifurcatedBackbone
from mmsod.models.backbones.cuts import drop_output_norms
from mmsod.models.backbones.probe import create_probe_image
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.supervision import Maps
from mmsod.models.ops import resize_to, size_of
from mmsod.models.segmentors.binary import BinarySegmentor
from mmsod.models.segmentors.heads import (
    build_head,
    compute_head_logits,
    compute_head_losses,
    compute_head_maps,
    list_unused_levels,
)


@MODELS.register_module()
class CPD(BinarySegmentor):
    """An attention branch makes an initial map, which gates the features of a detection branch.

    Both heads read the levels from the split on, so their `in_index` 0 is the split.

    Args:
        backbone: An upstream backbone's config.
        decode_head: The detection branch's decoder.
        split: The backbone level at which the branches separate.
        attention: Turns the initial map into the gate. Holistic attention by default.
        attention_head: The attention branch's decoder. By default it is built like `decode_head`.
        kwargs: Those of `BinarySegmentor`, but for `neck`.
    """

    backbone: BifurcatedBackbone

    def __init__(
        self,
        backbone: dict,
        decode_head: dict,
        split: int = -3,
        attention: dict | None = None,
        attention_head: dict | None = None,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("neck"):
            raise InputError("CPD takes no neck, since its heads read the two branches directly")
        self._split, self._attention_head_config = split, attention_head or decode_head
        super().__init__(backbone, decode_head, **kwargs)
        self.attention = MODELS.build(attention or dict(type="HolisticAttention"))

    def _init_decode_head(self, decode_head: dict) -> None:
        self.backbone = BifurcatedBackbone(self.backbone, self._split)
        super()._init_decode_head(decode_head)
        self.attention_head = build_head(self._attention_head_config, self.level_channels)

    def _probe_levels(self) -> list[Tensor]:
        return self.backbone(create_probe_image())

    @property
    def upstream_backbone(self) -> nn.Module:
        return self.backbone.trunk

    def _drop_unread_outputs(self) -> None:
        readers = {self.backbone.trunk: [self.attention_head], self.backbone.branch: self._get_final_heads()}
        for branch, heads in readers.items():
            unread = list_unused_levels(heads, len(self.level_channels))
            # Level 0 is the split, which the other branch goes on from.
            drop_output_norms(branch, [self.backbone.split + level for level in unread if level])

    def _load_backbone_weights(self, source: str | bool) -> None:
        super()._load_backbone_weights(source)
        self.backbone.copy_trunk_weights()

    def _run_cascade(self, inputs: Tensor) -> tuple[Maps, Tensor, list[Tensor]]:
        """The attention head's maps, the gate, and the detection branch's levels."""
        levels, shared = self.backbone.attend(inputs)
        initial = compute_head_maps(self.attention_head, levels)
        gate = self.attention(resize_to(initial["final"].float(), size_of(shared)).sigmoid())
        return initial, gate, self.backbone.detect(shared, gate)

    def extract_feat(self, inputs: Tensor) -> list[Tensor]:
        return self._run_cascade(inputs)[2]

    @property
    def logit_gain(self) -> float:
        if self.test_cfg["output"] != "attention":
            return super().logit_gain
        return self.attention_head.test_time_gain if isinstance(self.attention_head, BinaryHead) else 1.0

    def compute_logits(self, inputs: Tensor) -> Tensor:
        if self.test_cfg["output"] == "attention":
            return compute_head_logits(self.attention_head, self.backbone(inputs), size_of(inputs))
        return super().compute_logits(inputs)

    def compute_intermediate_maps(self, inputs: Tensor) -> Maps:
        initial, gate, levels = self._run_cascade(inputs)
        final = compute_head_maps(self.decode_head, levels)["final"]
        return {"initial": initial["final"].float().sigmoid(), "gate": gate, "final": final.float().sigmoid()}

    def loss(self, inputs: Tensor, data_samples: SampleList) -> Maps:
        """Equation 1: both branches are trained together."""
        initial, _, levels = self._run_cascade(inputs)
        attention_losses = add_prefix(
            compute_head_losses(self.attention_head, initial, data_samples), "attention"
        )
        return {**attention_losses, **self._compute_decoder_losses(levels, data_samples)}
