"""Building data loaders that are seeded, have enough workers, and are safe in a container."""

import copy
from functools import partial

from mmengine.device import get_device
from mmengine.runner import Runner
from mmseg.registry import DATASETS
from torch.utils.data import DataLoader

from mmsod.datasets.sampler import ResumableSampler, SeededDataset
from mmsod.engine.workers import (
    PipedBatch,
    get_worker_count,
    has_shared_memory_for,
    preserve_input_errors,
    start_parent_watchdog,
)


def build_loader(config: dict, training: bool, seed: int | None, diff_rank_seed: bool) -> DataLoader:
    config = copy.deepcopy(config)
    workers = config.setdefault("num_workers", get_worker_count(training))
    if not workers:
        config["persistent_workers"] = False
    if training:
        dataset = (
            DATASETS.build(config["dataset"]) if isinstance(config["dataset"], dict) else config["dataset"]
        )
        config["dataset"] = SeededDataset(dataset)
        config.setdefault("pin_memory", get_device() == "cuda")

    loader = Runner.build_dataloader(config, seed, diff_rank_seed)
    if isinstance(loader.sampler, ResumableSampler):
        loader.sampler.seek(0, loader.batch_size, loader.sampler.seed)
    # Validation passes masks on at their full size, which no amount of shared memory is sure to hold.
    if workers and not (training and has_shared_memory_for(workers)):
        loader.collate_fn = partial(PipedBatch, loader.collate_fn)
        loader.worker_init_fn = partial(start_parent_watchdog, loader.worker_init_fn)
    loader.worker_init_fn = partial(preserve_input_errors, loader.worker_init_fn)
    return loader
