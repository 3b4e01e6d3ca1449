"""Setting up a process for training: its device and its group."""

import atexit
import datetime
import os
import subprocess
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import broadcast_object_list, init_dist, is_distributed

from mmsod.errors import InputError

# The variables in which each launcher gives the rank and the number of ranks.
_RANK_VARIABLES = {
    "pytorch": ("RANK", "WORLD_SIZE"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
}


def count_local_ranks() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def join_process_group(launcher: str, dist_cfg: dict) -> None:
    if launcher == "none" or is_distributed():
        return
    if get_device() == "cpu":
        return _join_cpu_group(launcher, dist_cfg)
    if get_device() == "cuda" and count_local_ranks() > torch.cuda.device_count():
        raise InputError(
            f"{count_local_ranks()} GPUs were asked for, but there are {torch.cuda.device_count()}"
        )
    init_dist(launcher, **dist_cfg)


def _join_cpu_group(launcher: str, dist_cfg: dict) -> None:
    """MMEngine's launchers select a GPU even for gloo."""
    rank, ranks = (int(os.environ[name]) for name in _RANK_VARIABLES[launcher])
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    os.environ.setdefault("MASTER_PORT", str(dist_cfg.get("port", 29500)))
    timeout = datetime.timedelta(seconds=dist_cfg.get("timeout", 1800))
    torch.distributed.init_process_group("gloo", rank=rank, world_size=ranks, timeout=timeout)
    atexit.register(_destroy_process_group)


def _destroy_process_group() -> None:
    """Left to the interpreter's shutdown, gloo's threads can hang it."""
    if is_distributed():
        torch.distributed.destroy_process_group()


def broadcast_from_rank_zero(value: Any) -> Any:
    """Only rank 0 reads the work directory, so that nodes need not share it."""
    shared = [value]
    broadcast_object_list(shared)
    return shared[0]
