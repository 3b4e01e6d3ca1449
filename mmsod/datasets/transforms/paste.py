"""New images made by moving a subject into another scene."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmsod.data.names import index_files, read_list
from mmsod.errors import InputError
from mmsod.io.images import IMAGE_SUFFIXES, read_image
from mmsod.paths import resolve_list_file


def crop_to_shape(scene: np.ndarray, size: tuple[int, int], random: Any) -> np.ndarray:
    """A random window of the scene with the proportions of (width, height), at that size."""
    width, height = size
    scale = min(scene.shape[0] / height, scene.shape[1] / width)
    window_height, window_width = max(int(height * scale), 1), max(int(width * scale), 1)
    top = random.randint(scene.shape[0] - window_height + 1)
    left = random.randint(scene.shape[1] - window_width + 1)
    return cv2.resize(scene[top : top + window_height, left : left + window_width], size)


def paste_standing(
    scene: np.ndarray, scene_mask: np.ndarray, image: np.ndarray, mask: np.ndarray, height: int, center: int
) -> None:
    """Paste the subject in place, `height` pixels high, on the scene's lower border at column `center`."""
    width = max(round(height * image.shape[1] / image.shape[0]), 1)
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    alpha = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    alpha = cv2.GaussianBlur(alpha, (3, 3), 0)  # a camera's edges are never sharper

    left = center - width // 2
    first, last = max(left, 0), min(left + width, scene.shape[1])
    visible_height = min(height, scene.shape[0])  # a taller subject reaches out below
    source = np.s_[:visible_height, first - left : last - left]
    target = np.s_[scene.shape[0] - visible_height :, first:last]
    scene[target] = cv2.blendLinear(image[source], scene[target], alpha[source], 1 - alpha[source])
    scene_mask[target] |= alpha[source] > 0.5


@TRANSFORMS.register_module()
class PasteIntoScene(BaseTransform):
    """Extract the subject by its mask, and paste it anywhere in another image, at any size.

    It goes right after `LoadMask`.

    Args:
        scenes: A directory of images that show no subject.
        list_file: The names of the images to use from it, one a line. By default, all. A path that
            starts with `mmsod::` lies among the shipped configs.
        prob: The fraction of samples that get a new scene.
        copies: The probabilities of no subject, of one, of two, and so on. Every second copy is mirrored.
        heights: The range of the pasted image's height, as a fraction of the scene's.
        aspects: The range of the new image's width over its height.
    """

    def __init__(
        self,
        scenes: str,
        list_file: str | None = None,
        prob: float = 0.5,
        copies: tuple[float, ...] = (0.15, 0.65, 0.2),
        heights: tuple[float, float] = (0.45, 1.15),
        aspects: tuple[float, float] = (1.0, 2.0),
    ) -> None:
        files, _ = index_files(Path(scenes), IMAGE_SUFFIXES)
        names = read_list(resolve_list_file(list_file)) if list_file else files
        self.scenes = [files[name] for name in names if name in files]
        if not self.scenes:
            raise InputError(f"{scenes}: no scenes found for PasteIntoScene")
        self.prob, self.copies, self.heights, self.aspects = prob, copies, heights, aspects

    def transform(self, results: dict) -> dict:
        random = np.random
        if random.rand() >= self.prob:
            return results
        image, mask = results["img"], results["gt_seg_map"]
        height = image.shape[0]
        width = round(height * random.uniform(*self.aspects))
        scene = read_image(self.scenes[random.randint(len(self.scenes))])
        scene = crop_to_shape(cv2.cvtColor(scene, cv2.COLOR_RGB2BGR), (width, height), random)
        scene_mask = np.zeros((height, width), np.uint8)
        for _ in range(random.choice(len(self.copies), p=self.copies)):
            pasted_height = round(height * random.uniform(*self.heights))
            center = round(width * random.uniform(0.1, 0.9))
            paste_standing(scene, scene_mask, image, mask, pasted_height, center)
            image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
        results.update(img=scene, gt_seg_map=scene_mask, img_shape=(height, width))
        return results
