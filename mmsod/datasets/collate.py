"""Training batches as a few large tensors, which cross from workers and to the device cheaply."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import FUNCTIONS
from mmengine.structures import PixelData
from torch import Tensor

from mmsod.datasets.transforms.targets import IGNORE
from mmsod.errors import InputError


@FUNCTIONS.register_module()
def stack_samples(samples: Sequence[dict]) -> dict:
    """Stack the images and each of their targets, for `BatchPreprocessor`. It takes no arguments.

    Smaller samples are padded below and to the right, and `padding` then says where.
    """
    _check_sample(samples[0])
    images = [sample["inputs"] for sample in samples]
    size = [max(image.shape[axis] for image in images) for axis in (1, 2)]
    margins = [(0, size[1] - image.shape[2], 0, size[0] - image.shape[1]) for image in images]

    def pad_tensors(tensors: Sequence[Tensor], value: int) -> list[Tensor]:
        return [
            F.pad(tensor, margin, value=value) if any(margin) else tensor
            for tensor, margin in zip(tensors, margins)
        ]

    # Stacking as height x width x channel keeps the decoder's layout, which is channels-last.
    pixels = torch.stack([image.permute(1, 2, 0) for image in pad_tensors(images, 0)])
    batch: dict = dict(inputs=pixels.permute(0, 3, 1, 2), targets={})
    for name in _get_targets(samples[0]):
        targets = [sample["data_samples"].get(name).data for sample in samples]
        batch["targets"][name] = torch.stack(pad_tensors(targets, IGNORE))
    if any(map(any, margins)):
        unpadded = [torch.zeros(1, *image.shape[1:], dtype=torch.bool) for image in images]
        batch["padding"] = torch.stack(pad_tensors(unpadded, True))
    return batch


def _get_targets(sample: dict) -> dict[str, Tensor]:
    return {
        name: field.data for name, field in sample["data_samples"].items() if isinstance(field, PixelData)
    }


def _check_sample(sample: dict) -> None:
    """One sample a batch: these faults are a pipeline's, and so in every sample."""
    if not isinstance(sample, dict) or "data_samples" not in sample:
        raise InputError("the training pipeline must end with PackPair or PackSegInputs")
    targets = _get_targets(sample)
    if "gt_sem_seg" not in targets:
        raise InputError("the training pipeline loads no mask: add LoadMask")
    mask = targets["gt_sem_seg"]
    if "gt_edge_map" in targets and targets["gt_edge_map"].shape != mask.shape:
        raise InputError(
            "a transform after ContourTarget did not resize the contour. Put ContourTarget after it"
        )
    labels = mask.numpy()
    if labels.max() > 1 and ((labels > 1) & (labels != IGNORE)).any():
        raise InputError(
            f"{sample['data_samples'].get('seg_map_path')} reaches the loss with labels other than 0 to 1 "
            f"and {IGNORE}. Load masks with LoadMask, and set any transform's "
            f"seg_pad_val or seg_fill_in to {IGNORE}"
        )
