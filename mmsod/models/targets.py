"""A training batch's targets, stacked once on their way from the data workers to the loss."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch import Tensor

# Batch x 1 x height x width tensors, by the name of their field in a `SegDataSample`.
Targets = dict[str, Tensor]
MASK, CONTOUR = "gt_sem_seg", "gt_edge_map"
CONTOUR_WIDTH = 5


class StackedSamples(Sequence):
    """Stacked targets that can also pass for the list of samples that MMSeg's heads expect."""

    def __init__(self, targets: Targets) -> None:
        self.targets = targets

    def __len__(self) -> int:
        return len(self.targets[MASK])

    def __getitem__(self, index: Any) -> SegDataSample:
        return SegDataSample(**{name: PixelData(data=batch[index]) for name, batch in self.targets.items()})


def stack_targets(samples: Sequence[SegDataSample]) -> Targets:
    """Every target of the batch. Samples that arrive as a list are stacked here."""
    if isinstance(samples, StackedSamples):
        return samples.targets
    names = [name for name, field in samples[0].items() if isinstance(field, PixelData)]
    return {name: torch.stack([sample.get(name).data for sample in samples]) for name in names}


def compute_target_contour(mask: Tensor, ignore_index: int) -> Tensor:
    """What `ContourTarget` gives: the pixels that have both classes nearby, padding aside."""

    def dilate(pixels: Tensor) -> Tensor:
        return F.max_pool2d(pixels.float(), CONTOUR_WIDTH, stride=1, padding=CONTOUR_WIDTH // 2)

    valid = mask != ignore_index
    foreground = mask > 0.5
    return dilate(foreground & valid) * dilate(~foreground & valid) * valid


def downsample_mask(mask: Tensor, size: Sequence[int], ignore_index: int) -> Tensor:
    """Each cell's fraction of foreground among the pixels that are not padding."""
    valid = (mask != ignore_index).float()
    covered = F.adaptive_avg_pool2d(valid, size)
    foreground = F.adaptive_avg_pool2d(mask * valid, size)
    fraction = (foreground / covered.clamp(min=1e-6)).clamp(max=1)
    return fraction.masked_fill(covered == 0, ignore_index)


def downsample_contour(contour: Tensor, size: Sequence[int]) -> Tensor:
    """The cells that the contour touches."""
    return F.adaptive_max_pool2d((contour == 1).float(), size)
