"""One training step, on the fastest path that works."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import all_reduce_params
from mmengine.model import BaseModel, is_model_wrapper
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmengine.runner import Runner
from mmseg.models import BaseSegmentor
from torch import Tensor, nn

from mmsod.engine.forward_backward import CompiledPass, EagerPass, GraphedPass, Losses, get_signature
from mmsod.engine.optimizers import BFloat16OptimWrapper
from mmsod.engine.verification import verify_pass
from mmsod.errors import InputError, summarize_exception
from mmsod.utils.capture_checks import NotCapturableError
from mmsod.utils.config_tree import list_dicts
from mmsod.utils.module_state import ModuleState

# On an H200, compiling takes one to three minutes per shape and saves about 8 ms per step.
_MIN_STEPS_TO_COMPILE = 15_000


def has_trainable_batch_norm(model: nn.Module) -> bool:
    """Whether any batch norm gathers statistics while training."""
    model.train()
    return any(
        isinstance(module, nn.modules.batchnorm._BatchNorm) and module.training for module in model.modules()
    )


def supports_direct_step(config: Config, model: nn.Module) -> bool:
    """Whether `DirectStep` does all that this config asks of MMEngine's `train_step`."""
    wrapper = config.get("optim_wrapper") or {}
    collate = (config.get("train_dataloader") or {}).get("collate_fn") or {}
    return (
        (config.get("train_cfg") or {}).get("type") == "ResumableTrainLoop"
        and collate == dict(type="stack_samples")
        and wrapper.get("type", "OptimWrapper") in ("OptimWrapper", "AmpOptimWrapper", "BFloat16OptimWrapper")
        and wrapper.get("accumulative_counts", 1) == 1
        and not (config.get("compile") or config.get("find_unused_parameters"))
        and type(model).train_step is BaseModel.train_step
        and type(model).forward is BaseSegmentor.forward
    )


def build_step(runner: Runner) -> Callable[[Any], Losses]:
    model, wrapper = runner.model, runner.optim_wrapper
    compiles = _should_compile(runner)
    if is_model_wrapper(model) or not supports_direct_step(runner.cfg, model):
        if runner.tuning.compile is True:
            runner.unwrapped_model.loss = torch.compile(runner.unwrapped_model.loss, dynamic=False)
        runner.logger.info(f"The step is MMEngine's{', under DDP' if is_model_wrapper(model) else ''}")
        return lambda batch: model.train_step(batch, optim_wrapper=wrapper)

    eager = EagerPass(model, wrapper)
    passes: list[Any] = [CompiledPass(model, wrapper), eager] if compiles else [eager]
    if supports_cuda_graphs() and runner.tuning.cuda_graphs:
        passes = [*map(GraphedPass, passes), eager]
    return DirectStep(passes, wrapper, runner.logger.info)


def supports_cuda_graphs() -> bool:
    return get_device() == "cuda"


def _should_compile(runner: Runner) -> bool:
    if runner.tuning.compile != "auto":
        return bool(runner.tuning.compile)
    resizes = [
        transform
        for transform in list_dicts(runner.cfg.get("train_dataloader"))
        if transform.get("type") == "ResizePair"
    ]
    if not (supports_cuda_graphs() and resizes):  # without that transform, the shapes are not known
        return False
    shapes = {tuple(scale) for transform in resizes for scale in transform["scales"]}
    return runner.max_iters - runner.iter >= _MIN_STEPS_TO_COMPILE * len(shapes)


class DirectStep:
    """A pass, then the ranks' mean gradient, clipping and the optimizer, with no wait for the device.

    `passes` are the execution modes in order of preference, the eager one last. A mode is verified on the
    first batch of each signature, and dropped for the rest of the run if it fails.
    """

    def __init__(self, passes: list, wrapper: OptimWrapper, log: Callable[[str], None]) -> None:
        self.passes, self.wrapper, self.log = passes, wrapper, log
        self._verified_signatures: set[frozenset] = set()
        self._norm: Tensor | None = None
        if wrapper.clip_grad_kwargs:
            self._clip, wrapper.clip_func = wrapper.clip_func, self._clip_without_reading
        log(f"Execution mode: {passes[0].name}")

    def __call__(self, batch: dict) -> Losses:
        losses = self._run_pass(batch)
        parameters = (
            parameter for group in self.wrapper.optimizer.param_groups for parameter in group["params"]
        )
        all_reduce_params(
            [parameter.grad for parameter in parameters if parameter.grad is not None], op="mean"
        )
        self.wrapper.step()
        return losses if self._norm is None else {**losses, "grad_norm": self._norm}

    def _clip_without_reading(self, *args: Any, **kwargs: Any) -> None:
        """Given the norm, the wrapper would read it at once."""
        self._norm = self._clip(*args, **kwargs)

    def _run_pass(self, batch: dict) -> Losses:
        while len(self.passes) > 1:
            is_verified = get_signature(batch) in self._verified_signatures
            state = None if is_verified else ModuleState(self.passes[-1].model)
            try:
                return self.passes[0 if is_verified or self._verify_mode(batch) else -1](batch)
            except Exception as error:  # compilers and drivers raise any type
                is_before_pass = state is not None or isinstance(error, NotCapturableError)
                if isinstance(error, InputError) or not is_before_pass:
                    raise
                self._drop_mode(error)
            # The exception's traceback refers to the failed mode's graphs until its block has ended.
            self._release_memory()
            if state is not None:
                state.restore()
        return self.passes[0](batch)

    def _verify_mode(self, batch: dict) -> bool:
        mode = self.passes[0]
        height, width = batch["inputs"].shape[2:]
        if isinstance(getattr(mode, "uncaptured", mode), CompiledPass):
            self.log(f"Compiling the step for {width}x{height}. This takes one to three minutes")
        is_mixed_precision = isinstance(self.wrapper, AmpOptimWrapper | BFloat16OptimWrapper)
        if not verify_pass(mode, batch, is_mixed_precision):
            return False
        self._verified_signatures.add(get_signature(batch))
        self.log(f"Verified {mode.name} against the eager pass at {width}x{height}")
        return True

    def _drop_mode(self, error: Exception) -> None:
        failed_mode = self.passes[0]
        if isinstance(error, NotCapturableError):  # this rules out every graph, but not compiled code
            self.passes = [mode.uncaptured for mode in self.passes if isinstance(mode, GraphedPass)]
        else:
            self.passes = self.passes[1:]
        self._verified_signatures.clear()
        self.log(
            f"Execution mode {failed_mode.name} failed ({summarize_exception(error)}); "
            f"falling back to {self.passes[0].name}"
        )

    def _release_memory(self) -> None:
        self.passes[-1].model.zero_grad()  # the gradients are in the failed graph's memory pool
        gc.collect()
        torch.cuda.empty_cache()
