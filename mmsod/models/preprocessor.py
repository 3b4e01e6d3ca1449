"""Normalizing and padding whole batches on the device."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models import SegDataPreProcessor
from mmseg.registry import MODELS
from torch import Tensor

from mmsod.errors import InputError
from mmsod.models.ops import size_of
from mmsod.models.targets import StackedSamples

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@MODELS.register_module()
class BatchPreprocessor(SegDataPreProcessor):
    """Takes the batches of `stack_samples` in one pass, and lists of samples as MMSeg does.

    Args:
        mean: Of each channel, from 0 to 255. By default a timm backbone's own, or else ImageNet's.
        std: The deviation, likewise.
        kwargs: Those of MMSeg's `SegDataPreProcessor`, but for `batch_augments`.
    """

    def __init__(
        self, mean: Sequence[float] | None = None, std: Sequence[float] | None = None, **kwargs: Any
    ) -> None:
        if kwargs.get("batch_augments"):
            raise InputError(
                "batch_augments is not supported: MMSeg registers none, and one would have to mix the "
                "contours too. Remove it, or mix images in the pipeline with RandomMosaic"
            )
        if kwargs.get("size") is None:
            kwargs.setdefault("size_divisor", 1)
        super().__init__(mean=mean or IMAGENET_MEAN, std=std or IMAGENET_STD, **kwargs)
        self.follows_backbone = mean is None and std is None
        self._non_blocking = True

    def copy_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Take the backbone's own, from 0 to 1, unless the config states others."""
        if self.follows_backbone:
            self.mean.copy_(255 * torch.tensor(mean).view(-1, 1, 1))
            self.std.copy_(255 * torch.tensor(std).view(-1, 1, 1))

    def forward(self, data: dict, training: bool = False) -> dict:
        if "targets" not in data:
            return super().forward(data, training)
        data = self.cast_data(data)
        images = data["inputs"].flip(1) if self.channel_conversion else data["inputs"]
        inputs = (images - self.mean).float().div_(self.std)  # some upstream transforms give float64
        if "padding" in data:
            inputs = inputs.masked_fill(data["padding"], self.pad_val)

        targets = data["targets"]
        margins = self._compute_padding(inputs)
        if any(margins):
            inputs = F.pad(inputs, margins, value=self.pad_val)
            targets = {name: F.pad(batch, margins, value=self.seg_pad_val) for name, batch in targets.items()}
        return dict(inputs=inputs, data_samples=StackedSamples(targets))

    def _compute_padding(self, inputs: Tensor) -> tuple[int, int, int, int]:
        """Left, right, top and bottom, up to `size` or to a multiple of `size_divisor`."""
        height, width = size_of(inputs)
        if self.size:
            return 0, max(self.size[1] - width, 0), 0, max(self.size[0] - height, 0)
        return 0, -width % self.size_divisor, 0, -height % self.size_divisor
