"""Pillow's resize to the network's input size, as two matrix products on a torch device."""

import functools
import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmsod.io.spec import ModelSpec

# From this factor on, `resize_image` first downsamples by an integer, which the matrices do not reproduce.
_MAX_FACTOR = 6
# No filter of Pillow's has a larger radius.
_MAX_FILTER_SUPPORT = 5


class DeviceResizer:
    def __init__(self, spec: ModelSpec, device: torch.device) -> None:
        self._spec, self._device = spec, device
        create_matrix = functools.partial(create_resampling_matrix, resample=spec.resample, device=device)
        self._get_matrix = functools.lru_cache(maxsize=64)(create_matrix)

    def supports(self, image: np.ndarray) -> bool:
        return max(image.shape[0] / self._spec.height, image.shape[1] / self._spec.width) < _MAX_FACTOR

    def resize_image(self, image: np.ndarray) -> Tensor:
        """Resize the width and then the height, and round to uint8 after each, as Pillow does."""
        planes = torch.tensor(np.ascontiguousarray(image), device=self._device).permute(2, 0, 1).float()
        horizontal = self._get_matrix(image.shape[1], self._spec.width)
        vertical = self._get_matrix(image.shape[0], self._spec.height)
        planes = (planes @ horizontal).add_(0.5).floor_().clamp_(0, 255)
        planes = (vertical.T @ planes).add_(0.5).clamp_(0, 255)
        return planes.byte().permute(1, 2, 0)


def create_resampling_matrix(length: int, new_length: int, resample: str, device: torch.device) -> Tensor:
    """Return the `length` x `new_length` matrix of a Pillow filter, in time linear in `length` on the host.

    Each output pixel reads fewer than `window` consecutive inputs. So resizing `window` impulse trains of
    that period, one for each phase, gives every coefficient.
    """
    scale = length / new_length
    window = min(2 * math.ceil(_MAX_FILTER_SUPPORT * max(scale, 1)) + 3, length)
    phases = np.arange(window)[:, None]
    impulse_trains = Image.fromarray(np.float32(np.arange(length) % window == phases))
    coefficients = impulse_trains.resize((new_length, window), Image.Resampling[resample.upper()])

    centers = ((np.arange(new_length) + 0.5) * scale).astype(int)
    starts = (centers - window // 2).clip(0, length - window)
    input_indices = torch.tensor(starts + (phases - starts) % window, device=device)
    matrix = torch.zeros(length, new_length, device=device)
    return matrix.scatter_(0, input_indices, torch.tensor(np.asarray(coefficients), device=device))
