"""The last transforms of a pipeline: derived targets, and packing."""

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.registry import TRANSFORMS
from mmseg.structures import SegDataSample

from mmsod.io.masks import compute_contour

IGNORE = 255
_META_KEYS = (
    "img_path",
    "seg_map_path",
    "pair_name",
    "dataset_name",
    "ori_shape",
    "img_shape",
    "flip",
    "flip_direction",
)


@TRANSFORMS.register_module()
class ContourTarget(BaseTransform):
    """ITSD's contour: dilation minus erosion of the mask.

    Later transforms move it with the mask, and `PackPair` recomputes it from the final mask.

    Args:
        width: The length of the square that dilates and erodes.
    """

    def __init__(self, width: int = 5) -> None:
        self.width = width

    def transform(self, results: dict) -> dict:
        results["gt_edge_map"] = _compute_contour_target(results["gt_seg_map"], self.width)
        results["contour_width"] = self.width
        fields = results.setdefault("seg_fields", [])
        if "gt_edge_map" not in fields:
            fields.append("gt_edge_map")
        return results


def _compute_contour_target(mask: np.ndarray, width: int) -> np.ndarray:
    padding = mask == IGNORE
    valid = (~padding).view(np.uint8) if padding.any() else None
    contour = compute_contour((mask > 0.5).view(np.uint8), width, valid)
    if valid is not None:
        contour[padding] = IGNORE
    return contour


@TRANSFORMS.register_module()
class PackPair(BaseTransform):
    """Like `PackSegInputs`, which would round soft masks down and widen each target to 64 bits.

    It takes no arguments. Every key in `seg_fields` becomes a target of that name.
    """

    def transform(self, results: dict) -> dict:
        if "contour_width" in results:
            results["gt_edge_map"] = _compute_contour_target(results["gt_seg_map"], results["contour_width"])
        sample = SegDataSample(metainfo={key: results[key] for key in _META_KEYS if key in results})
        for key in dict.fromkeys(["gt_seg_map", "gt_edge_map", *results.get("seg_fields", ())]):
            if key in results:
                target = torch.from_numpy(np.ascontiguousarray(results[key]))
                setattr(sample, "gt_sem_seg" if key == "gt_seg_map" else key, PixelData(data=target[None]))
        image = torch.from_numpy(np.ascontiguousarray(np.atleast_3d(results["img"])))
        return dict(inputs=image.permute(2, 0, 1).expand(3, -1, -1), data_samples=sample)
