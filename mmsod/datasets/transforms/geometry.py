"""Resizing, cropping and flipping. Sizes are (width, height), as in mmcv."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmsod.datasets.sampler import BATCH_SEED, BATCH_STEP
from mmsod.datasets.transforms.targets import IGNORE
from mmsod.errors import InputError
from mmsod.io.images import resize_image


@TRANSFORMS.register_module()
class ResizePhoto(BaseTransform):
    """The test-time resize. `Predictor` and exports take their input size and filter from this transform.

    Args:
        scale: By default, the config's `resize.scale`.
        resample: One of Pillow's filters. By default, the config's `resize.resample`, or 'bilinear'.
    """

    def __init__(self, scale: tuple[int, int], resample: str = "bilinear") -> None:
        self.scale, self.resample = (scale[0], scale[1]), resample

    def transform(self, results: dict) -> dict:
        results["img"] = resize_image(results["img"], self.scale, self.resample).copy()
        results["img_shape"] = results["img"].shape[:2]
        return results


@TRANSFORMS.register_module()
class ResizePair(BaseTransform):
    """The training resize, with antialiasing.

    Args:
        scales: With several, each batch takes one at random, the same on every rank. By default, the
            config's `resize.scale` times each of its `train_factors`.
        soft_mask: Keep the fractions that resizing gives the mask's edge, instead of thresholding at 0.5.
        milestones: For progressive resizing: the steps at which training moves on to the next of `scales`.
    """

    def __init__(
        self, scales: Sequence[tuple[int, int]], soft_mask: bool = False, milestones: Sequence[int] = ()
    ) -> None:
        if milestones and len(milestones) != len(scales) - 1:
            raise InputError(
                f"{len(scales)} training sizes need {len(scales) - 1} milestones, got {milestones}"
            )
        self.scales, self.soft_mask, self.milestones = scales, soft_mask, milestones

    def _select_scale(self) -> tuple[int, int]:
        if self.milestones:
            step = BATCH_STEP.get()  # None outside a training loop that counts steps
            return self.scales[-1 if step is None else bisect.bisect(self.milestones, step)]
        seed = BATCH_SEED.get()
        return self.scales[np.random.randint(len(self.scales)) if seed is None else seed % len(self.scales)]

    def transform(self, results: dict) -> dict:
        width, height = self._select_scale()
        # torch's byte kernel is Pillow's bilinear filter to within one intensity, at three times the speed.
        image = torch.from_numpy(np.ascontiguousarray(np.atleast_3d(results["img"])))[None].permute(
            0, 3, 1, 2
        )
        image = F.interpolate(image, (height, width), mode="bilinear", antialias=True)
        results["img"] = image[0].permute(1, 2, 0).numpy()
        results["img_shape"] = (height, width)

        results["gt_seg_map"] = self._resize_mask(results["gt_seg_map"], (width, height))
        for key in set(results.get("seg_fields", ())) - {"gt_seg_map"}:
            results[key] = cv2.resize(results[key], (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        return results

    def _resize_mask(self, mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        much_larger = mask.shape[1] > 2 * size[0] and mask.shape[0] > 2 * size[1]
        interpolation = cv2.INTER_AREA if much_larger else cv2.INTER_LINEAR

        def resize(plane: np.ndarray) -> np.ndarray:
            return cv2.resize(plane.astype(np.float32), size, interpolation=interpolation)

        if mask.max() <= 1:
            return self._to_labels(resize(mask))
        # Padding is no label, so it stays out of the blend.
        valid = mask != IGNORE
        covered = resize(valid)
        labels = self._to_labels(resize(mask * valid) / np.maximum(covered, 1e-6))
        labels[covered < 0.5] = IGNORE
        return labels

    def _to_labels(self, fractions: np.ndarray) -> np.ndarray:
        if not self.soft_mask:
            return (fractions > 0.5).view(np.uint8)
        fractions[np.abs(fractions - 1) < 1e-5] = 1  # rounding leaves the inside a little off
        return fractions


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Crop a random window. Before `ResizePair`, that equals cropping from `zoom` times the input size.

    Args:
        prob: The fraction of samples that are cropped.
        zoom: The range of the factor by which each dimension is reduced.
    """

    def __init__(self, prob: float, zoom: tuple[float, float]) -> None:
        self.prob, self.zoom = prob, zoom

    def transform(self, results: dict) -> dict:
        if np.random.rand() < self.prob:
            height, width = results["img"].shape[:2]
            rows = _sample_span(height, round(height / np.random.uniform(*self.zoom)))
            columns = _sample_span(width, round(width / np.random.uniform(*self.zoom)))
            _crop_sample(results, (rows, columns))
        return results


@TRANSFORMS.register_module()
class SubjectCrop(BaseTransform):
    """Crop to the mask's bounding box plus a random margin on each side. Put it before `ResizePair`.

    Args:
        prob: The fraction of samples that are cropped.
        margin: The range of each margin, as a fraction of the box's size. A negative one crops the subject.
        min_size: A sample is not cropped if its box has a side shorter than this many pixels.
    """

    def __init__(self, prob: float, margin: tuple[float, float] = (-0.08, 0.2), min_size: int = 64) -> None:
        if min(margin) <= -0.5:
            raise InputError(f"SubjectCrop's margin must be greater than -0.5, got {margin}")
        self.prob, self.margin, self.min_size = prob, margin, max(min_size, 1)

    def transform(self, results: dict) -> dict:
        if np.random.rand() >= self.prob:
            return results
        left, top, width, height = cv2.boundingRect((results["gt_seg_map"] == 1).view(np.uint8))
        if min(width, height) >= self.min_size:
            _crop_sample(results, (self._add_margins(top, height), self._add_margins(left, width)))
        return results

    def _add_margins(self, start: int, length: int) -> slice:
        before, after = (np.random.uniform(*self.margin, 2) * length).astype(int)
        return slice(max(start - before, 0), start + length + after)


@TRANSFORMS.register_module()
class BackgroundCrop(BaseTransform):
    """Crop to a strip beside the object, so that the network also meets images that have none.

    Args:
        prob: The fraction of samples that are cropped, if they have such a strip.
        least_share: A pair stays whole unless a strip takes up this much of its height or width.
    """

    def __init__(self, prob: float, least_share: float = 0.3) -> None:
        self.prob, self.least_share = prob, least_share

    def transform(self, results: dict) -> dict:
        if np.random.rand() >= self.prob:
            return results
        mask = results["gt_seg_map"]
        widest = max(_list_background_strips(mask), key=lambda strip: strip.image_fraction)
        if widest.image_fraction >= self.least_share:
            across = slice(widest.start, widest.end)
            # Only part of a long strip, or the network would learn to detect the aspect ratio.
            along = _sample_span(mask.shape[1 - widest.axis], round(1.5 * (widest.end - widest.start)))
            _crop_sample(results, (along, across) if widest.axis else (across, along))
        return results


class _Strip(NamedTuple):
    axis: int
    start: int
    end: int
    image_fraction: float


def _list_background_strips(mask: np.ndarray) -> list[_Strip]:
    left, top, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
    strips = []
    for axis, (first, last) in enumerate([(top, top + height), (left, left + width)]):
        total_length = mask.shape[axis]
        strips += [
            _Strip(axis, 0, first, first / total_length),
            _Strip(axis, last, total_length, (total_length - last) / total_length),
        ]
    return strips


def _sample_span(total_length: int, length: int) -> slice:
    length = min(max(length, 1), total_length)
    start = np.random.randint(total_length - length + 1)
    return slice(start, start + length)


def _crop_sample(results: dict, window: tuple[slice, ...]) -> None:
    for key in ("img", *results["seg_fields"]):
        results[key] = results[key][window]
    results["img_shape"] = results["img"].shape[:2]


@TRANSFORMS.register_module()
class FlipPair(BaseTransform):
    """A horizontal flip that leaves arrays contiguous; MMSeg's costs a slow strided copy later.

    Args:
        prob: The fraction of samples that are flipped.
    """

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def transform(self, results: dict) -> dict:
        results["flip"], results["flip_direction"] = np.random.rand() < self.prob, "horizontal"
        if results["flip"]:
            for key in ("img", *results.get("seg_fields", ())):
                results[key] = cv2.flip(results[key], 1)
        return results
