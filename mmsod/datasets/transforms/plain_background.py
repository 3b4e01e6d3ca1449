"""Product-style images: the subject on a plain background."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmsod.datasets.transforms.geometry import SubjectCrop


def generate_background(height: int, width: int) -> np.ndarray:
    """Return white, gray or a color, with a linear gradient in 40% of calls."""
    choice = np.random.rand()
    if choice < 0.5:
        color = np.full(3, 255.0)
    elif choice < 0.75:
        color = np.full(3, np.random.uniform(0, 250))
    else:
        color = np.random.uniform(0, 255, 3)
    corners = np.tile(color, (2, 2, 1))
    if np.random.rand() < 0.4:
        corners += np.random.uniform(-35, 15, (2, 2, 1))
    return cv2.resize(np.clip(corners, 0, 255).astype(np.uint8), (width, height))


def composite_subject(
    image: np.ndarray, mask: np.ndarray, background: np.ndarray, sigma: float
) -> np.ndarray:
    """`sigma` softens the edge, as a lens does."""
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), sigma)
    return cv2.blendLinear(np.ascontiguousarray(image), background, alpha, 1 - alpha)


def _cut_hole(mask: np.ndarray) -> None:
    """Clear an ellipse inside the mask's thickest part, in place."""
    distances = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    _, radius, _, center = cv2.minMaxLoc(distances)
    axes = [int(radius * np.random.uniform(0.25, 0.92)) for _ in range(2)]
    cv2.ellipse(mask, center, axes, np.random.uniform(0, 180), 0, 360, 0, -1)


@TRANSFORMS.register_module()
class PlainBackground(BaseTransform):
    """Composite the subject onto a plain background. Put it before `ResizePair`.

    Args:
        prob: The fraction of samples that are composited.
        hole_prob: The fraction of those in which the background also shows through a hole in the subject.
        empty_prob: The fraction of those that are the background alone, with an empty mask.
        crop_prob: The fraction of those that are cropped to the subject.
    """

    def __init__(
        self, prob: float, hole_prob: float = 0.25, empty_prob: float = 0.04, crop_prob: float = 0.7
    ) -> None:
        self.prob, self.hole_prob, self.empty_prob = prob, hole_prob, empty_prob
        self.crop = SubjectCrop(crop_prob, margin=(-0.03, 0.15), min_size=32)

    def transform(self, results: dict) -> dict:
        if np.random.rand() >= self.prob:
            return results
        results = self.crop.transform(results)
        mask = np.ascontiguousarray(results["gt_seg_map"] == 1).view(np.uint8)
        if np.random.rand() < self.empty_prob:
            mask[:] = 0
        elif np.random.rand() < self.hole_prob:
            _cut_hole(mask)
        background = generate_background(*mask.shape)
        results["img"] = composite_subject(results["img"], mask, background, np.random.uniform(0.3, 1))
        results["gt_seg_map"] = mask
        return results
