"""Transforms that use mmsod's readers."""

from pathlib import Path

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmsod.data.pairs import Pair, check_same_size
from mmsod.datasets.transforms.targets import IGNORE
from mmsod.io.images import read_image
from mmsod.io.maps import read_map


@TRANSFORMS.register_module()
class LoadPhoto(BaseTransform):
    """The upright image, in the BGR order that MMSeg's transforms and `inference_model` assume.

    It takes no arguments. From `MMSegInferencer` it is given a path or a BGR array, not a dict.
    """

    def transform(self, results: dict | str | np.ndarray) -> dict:
        if not isinstance(results, dict):
            results = dict(img=results) if isinstance(results, np.ndarray) else dict(img_path=results)
        if "img_path" in results:
            results["img"] = cv2.cvtColor(read_image(results["img_path"]), cv2.COLOR_RGB2BGR)
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """The mask as 0 and 1, leaving 255 to mean padding. It takes no arguments."""

    def transform(self, results: dict) -> dict:
        pair = results.get("pair") or Pair("", results.get("img_path", ""), results.get("seg_map_path", ""))
        if pair.mask or pair.annotation:  # `inference_model` has no masks
            results["gt_seg_map"] = mask = pair.read_mask(results["ori_shape"])
            check_same_size(pair.image, results["ori_shape"], pair.mask, mask.shape)
            results.setdefault("seg_fields", []).append("gt_seg_map")
        return results


@TRANSFORMS.register_module()
class IgnoreUnlabeledForeground(BaseTransform):
    """For incomplete masks: exclude from the loss the background pixels that another model calls foreground.

    It goes right after `LoadMask`.

    Args:
        map_directory: That model's probability maps for the images, as `mmsod predict` writes them.
        dataset: The name of the dataset with the incomplete masks. Other datasets' samples are unchanged.
        threshold: The probability above which a background pixel is ignored.
    """

    def __init__(self, map_directory: str, dataset: str = "custom", threshold: float = 0.5) -> None:
        self.map_directory, self.dataset, self.threshold = Path(map_directory), dataset, threshold

    def transform(self, results: dict) -> dict:
        if results["dataset_name"] != self.dataset:
            return results
        mask, map_path = results["gt_seg_map"], self.map_directory / f"{results['pair_name']}.png"
        probability_map = read_map(map_path)
        check_same_size(results["img_path"], mask.shape, str(map_path), probability_map.shape)
        is_unlabeled = (mask == 0) & (probability_map > 255 * self.threshold)
        results["gt_seg_map"] = np.where(is_unlabeled, np.uint8(IGNORE), mask)
        return results
