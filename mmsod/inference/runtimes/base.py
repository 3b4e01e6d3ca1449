"""What the engines share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mmsod.inference.runtimes.upsampling import upsample_logits
from mmsod.io.outputs import check_finite_map
from mmsod.io.spec import ModelSpec
from mmsod.utils import forks
from mmsod.utils.logits import sigmoid


class Runtime(ABC):
    name: str
    batch_size = 1

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        forks.retain_after_fork(self)

    @abstractmethod
    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """The network alone: logits, from up to `batch_size` images of its input size."""

    def compute_maps(self, images: Sequence[np.ndarray], refine: bool) -> list[np.ndarray]:
        """Each image's probabilities, at its own size."""
        batch = self(np.stack([self.spec.resize_input(image) for image in images]))
        return [self.upsample_map(logits, image, refine) for logits, image in zip(batch, images)]

    @staticmethod
    def upsample_map(logits: np.ndarray, image: np.ndarray, refine: bool) -> np.ndarray:
        check_finite_map(logits)
        upsampled = upsample_logits(logits, image, refine)
        return sigmoid(upsampled, out=upsampled)


def is_within_tolerance(logits: np.ndarray, float32_logits: np.ndarray) -> bool:
    """Whether a lower precision's map is as good as float32's, taking float32's mask as the ground truth."""
    probability_map, float32_map, ground_truth = sigmoid(logits), sigmoid(float32_logits), float32_logits > 0
    mae_change = abs(
        np.abs(probability_map - ground_truth).mean() - np.abs(float32_map - ground_truth).mean()
    )
    return bool(mae_change < 0.002 and np.abs(probability_map - float32_map).mean() < 0.01)
