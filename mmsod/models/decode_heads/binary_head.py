"""The base of mmsod's heads: one output channel over several levels."""

from collections.abc import Sequence
from typing import Any

from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.utils import SampleList
from torch import Tensor

from mmsod.errors import InputError
from mmsod.models.decode_heads.supervision import (
    Maps,
    compute_full_size_losses,
    get_binary_defaults,
    make_binary,
)
from mmsod.models.targets import Targets, stack_targets


class BinaryHead(BaseDecodeHead):
    """Subclasses write `forward`, from levels (finest first) to logits.

    Those with further supervised outputs also write `forward_maps`.

    Args:
        in_channels: The channels of each level. mmsod's segmentors fill this in.
        channels: The channels of what `cls_seg` reads.
        kwargs: Those of MMSeg's `BaseDecodeHead`, such as `loss_decode`, `in_index` and `norm_cfg`.
    """

    # The factor by which `predict_logits` multiplies the final logits.
    test_time_gain = 1.0

    def __init__(self, in_channels: Sequence[int], channels: int, **kwargs: Any) -> None:
        defaults = dict(
            get_binary_defaults(), in_index=list(range(len(in_channels))), dropout_ratio=0, init_cfg=None
        )
        super().__init__(in_channels, channels, input_transform="multiple_select", **{**defaults, **kwargs})
        make_binary(self)

    def forward_maps(self, inputs: Sequence[Tensor]) -> Maps:
        """Every supervised logit map by name. 'final' is what `forward` gives."""
        return {"final": self.forward(inputs)}

    def predict_logits(self, inputs: Sequence[Tensor], output: str = "final") -> Tensor:
        """The logits of the test-time prediction, or of another of the head's maps."""
        if output == "final":
            logits = self.forward(inputs)
            return logits if self.test_time_gain == 1 else logits * self.test_time_gain
        maps = self.forward_maps(inputs)
        if output not in maps:
            raise InputError(f"test_cfg.output is {output!r}, but this head has only {', '.join(maps)}")
        return maps[output]

    def predict(self, inputs: Sequence[Tensor], batch_img_metas: list[dict], test_cfg: dict) -> Tensor:
        return self.predict_by_feat(self.predict_logits(inputs).float(), batch_img_metas)

    def loss(self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: dict) -> Maps:
        return self.loss_by_maps(self.forward_maps(inputs), stack_targets(batch_data_samples))

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: SampleList) -> Maps:
        return self.loss_by_maps({"final": seg_logits}, stack_targets(batch_data_samples))

    def loss_by_maps(self, maps: Maps, targets: Targets) -> Maps:
        """`targets` holds each of the batch's targets, stacked: 'gt_sem_seg', 'gt_edge_map' and your own."""
        return compute_full_size_losses(self, maps, targets)
