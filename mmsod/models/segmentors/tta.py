"""Test-time augmentation for one-channel maps."""

import torch
from mmengine.model import BaseTTAModel
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.utils import SampleList


@MODELS.register_module()
class BinaryTTAModel(BaseTTAModel):
    """Averages the views' probabilities and keeps them. `SegTTAModel` applies a second sigmoid.

    Args:
        module: The segmentor or its config.
    """

    def merge_preds(self, data_samples_list: list[SampleList]) -> SampleList:
        merged = []
        for first, *others in data_samples_list:
            probabilities = torch.stack([view.seg_logits.data for view in (first, *others)]).mean(0)
            first.seg_logits = PixelData(data=probabilities)
            first.pred_sem_seg = PixelData(data=(probabilities > self.module.decode_head.threshold).float())
            merged.append(first)
        return merged
