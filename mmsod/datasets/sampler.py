"""A training order that can start at any step without loading the batches before it."""

import itertools
import random
import zlib
from collections.abc import Iterator, Sequence, Sized
from contextvars import ContextVar
from typing import Any

import numpy as np
from mmengine.dataset import InfiniteSampler
from mmseg.registry import DATA_SAMPLERS

# Set while a batch is loaded. A wrapper passes only an index on, so transforms cannot get it as an argument.
BATCH_SEED: ContextVar[int | None] = ContextVar("batch_seed", default=None)
BATCH_STEP: ContextVar[int | None] = ContextVar("batch_step", default=None)


def derive_seed(*parts: int | str) -> int:
    # The product spreads CRC's regular low bits, which would otherwise cycle with the step.
    return (zlib.crc32(repr(parts).encode()) * 0x9E3779B97F4A7C15 >> 32) % 2**32


class SeededIndex(int):
    """A sample's index, with the seeds of its own augmentation and of its whole batch's."""

    seed: int
    batch_seed: int
    step: int


@DATA_SAMPLERS.register_module()
class ResumableSampler(InfiniteSampler):
    """Endless shuffled epochs, distributed round-robin: N ranks see one process's global batch.

    Args:
        dataset: MMEngine passes this.
        shuffle: Whether each epoch has an order of its own.
        seed: By default, the run's.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int | None = None) -> None:
        super().__init__(dataset, shuffle, seed)
        self.first_step, self.batch_size = 0, 1

    def seek(self, step: int, batch_size: int, seed: int) -> None:
        self.first_step, self.batch_size, self.seed = step, batch_size, int(seed)

    def __iter__(self) -> Iterator[SeededIndex]:
        global_batch_size = self.batch_size * self.world_size
        order, order_epoch = np.arange(self.size), None
        for sample_number in itertools.count(
            self.first_step * global_batch_size + self.rank, self.world_size
        ):
            epoch, offset = divmod(sample_number, self.size)
            if self.shuffle and epoch != order_epoch:
                order, order_epoch = np.random.default_rng([self.seed, epoch]).permutation(self.size), epoch
            index = SeededIndex(order[offset])
            index.seed = derive_seed(self.seed, "sample", sample_number)
            index.step = sample_number // global_batch_size
            index.batch_seed = derive_seed(self.seed, "batch", index.step)
            yield index


class SeededDataset:
    """Loads any dataset's batches, wrapped or not, with the seeds that their indices carry.

    Augmentation then depends on the step alone, and not on which worker loads the sample.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # unpickling asks for these before there is a dataset
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __getitem__(self, index: int) -> Any:
        if isinstance(index, SeededIndex):
            np.random.seed(index.seed)
            random.seed(index.seed)
        return self.dataset[int(index)]

    def __getitems__(self, indices: Sequence[int]) -> list:
        first = indices[0]
        token = BATCH_SEED.set(
            first.batch_seed if isinstance(first, SeededIndex) else np.random.randint(2**31)
        )
        step_token = BATCH_STEP.set(first.step if isinstance(first, SeededIndex) else None)
        try:
            return [self[index] for index in indices]
        finally:
            BATCH_SEED.reset(token)
            BATCH_STEP.reset(step_token)
