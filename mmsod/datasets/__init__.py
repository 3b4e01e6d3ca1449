import mmsod.compat  # noqa: F401
from mmsod.datasets import transforms
from mmsod.datasets.collate import stack_samples
from mmsod.datasets.pair_dataset import PairDataset
from mmsod.datasets.sampler import ResumableSampler

__all__ = ["PairDataset", "ResumableSampler", "stack_samples", "transforms"]
