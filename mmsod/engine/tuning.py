"""The tuned training path: mixed precision, channels-last and a fused optimizer."""

from dataclasses import dataclass

import torch
from mmengine.device import get_device

from mmsod.errors import InputError
from mmsod.utils.hardware import cpu_has_bfloat16


@dataclass(frozen=True)
class Tuning:
    """A config's `tuning`. The defaults here are plain float32; the shipped runtime config turns them on.

    Args:
        precision: 'auto' (mixed where the hardware has it natively), 'mixed' or 'float32'.
        channels_last: Keep tensors in the layout that convolutions are fastest in.
        fused_optimizer: One kernel for the step of Adam, AdamW or SGD.
        winograd: In float32 on an x86 CPU, train 3x3 convolutions with Winograd's algorithm.
        cuda_graphs: Replay the step as one CUDA graph for each shape of batch.
        compile: True, False, or 'auto' for GPU runs that are long enough to repay it.
    """

    precision: str = "float32"
    channels_last: bool = False
    fused_optimizer: bool = False
    cuda_graphs: bool = False
    compile: bool | str = False
    winograd: bool = False

    def get_autocast_dtype(self) -> str | None:
        if self.precision not in ("auto", "mixed", "float32"):
            raise InputError(f"tuning.precision is 'auto', 'mixed' or 'float32', got {self.precision!r}")
        forced = self.precision == "mixed"
        if self.precision == "float32":
            return None
        if get_device() == "cuda":
            generation = torch.cuda.get_device_capability()[0]
            return "bfloat16" if generation >= 8 else "float16" if generation == 7 or forced else None
        native = cpu_has_bfloat16() and torch.backends.mkldnn.is_available()
        return "bfloat16" if get_device() == "cpu" and (native or forced) else None

    def adapt_optim_wrapper(self, config: dict) -> dict:
        """The config with this path's wrapper and optimizer flags. Other wrappers are left alone."""
        if config.get("type", "OptimWrapper") != "OptimWrapper" or "optimizer" not in config:
            return config
        config = {**config, "optimizer": dict(config["optimizer"])}
        fusable = config["optimizer"]["type"] in ("Adam", "AdamW", "SGD")
        if self.fused_optimizer and fusable and not config["optimizer"].get("dampening"):
            config["optimizer"].setdefault("fused", True)
        wrappers = {"bfloat16": "BFloat16OptimWrapper", "float16": "AmpOptimWrapper", None: "OptimWrapper"}
        return {**config, "type": wrappers[self.get_autocast_dtype()]}
