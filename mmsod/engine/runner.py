"""MMEngine's runner with the tuned path, CPU process groups, and checkpoints that can be trusted."""

import functools
import itertools
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.model import BaseTTAModel, MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.runner import BaseLoop, Runner
from mmengine.visualization import Visualizer
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import RUNNERS
from timm.layers import convert_sync_batchnorm
from torch import nn
from torch.utils.data import DataLoader

from mmsod.checkpoint import load_weights, read_checkpoint
from mmsod.config_resolution import check_holdout, remove_derived_values, resolve_config
from mmsod.data.pairs import SPLIT_VERSION
from mmsod.engine import resuming
from mmsod.engine.checkpoints import CheckpointContentHook
from mmsod.engine.cpu_workarounds import disable_fused_attention, subsample_before_narrow_convs
from mmsod.engine.curves_hook import CurvesHook
from mmsod.engine.dataset_inspection import check_masks_have_both_classes, compute_data_digest, list_samples
from mmsod.engine.distributed import broadcast_from_rank_zero, join_process_group
from mmsod.engine.loaders import build_loader
from mmsod.engine.logs import RunSummaryHook, should_log_to_terminal, translate_config_errors
from mmsod.engine.optimizers import adapt_optimizer_state, prepare_optimizer
from mmsod.engine.step import has_trainable_batch_norm, supports_direct_step
from mmsod.engine.tuning import Tuning
from mmsod.engine.winograd import enable_winograd
from mmsod.engine.work_directory import (
    check_unused,
    lock_work_directory,
    write_config_record,
    write_split_lists,
)
from mmsod.errors import TrainingStopped
from mmsod.io.files import atomic_path
from mmsod.models.losses.mmseg_losses import adapt_mmseg_components
from mmsod.tasks import find_config_task
from mmsod.utils.allocator import reuse_freed_memory
from mmsod.utils.hardware import cpu_has_avx2
from mmsod.utils.parallel import limit_torch_threads

_RUNS_IN_THIS_PROCESS = itertools.count()
# The papers normalize over 8 or 10 images.
_MIN_LOCAL_BATCH_NORM_SIZE = 8


@RUNNERS.register_module()
class SODRunner(Runner):
    """MMEngine's runner, with these further keys of the config.

    Args:
        tuning: See `Tuning`.
        holdout: The fraction of the training set to validate on.
        sync_bn: Whether GPUs share their batch-norm statistics. By default they do only if each has a batch
            of fewer than 8 images.
    """

    _train_dataloader: DataLoader | dict
    _has_weights = False
    is_resume_requested = False

    @classmethod
    def from_cfg(cls, cfg: Config, overrides: dict[str, Any] | None = None) -> "SODRunner":
        """`overrides` are options already merged into `cfg`, which also apply over a resumed run's recipe."""
        # MMEngine would run yapf over the config four times at start-up, and at each checkpoint.
        cfg = Config(cfg.to_dict(), cfg_text=cfg.text, filename=cfg.filename, format_python_code=False)
        limit_torch_threads()
        join_process_group(cfg.get("launcher", "none"), (cfg.get("env_cfg") or {}).get("dist_cfg", {}))
        is_resume_requested = bool(cfg.get("resume"))
        resumed = resuming.find_run(cfg, overrides or {}) if is_resume_requested else None
        # The config is recorded, so it describes the run from its start.
        cfg.resume = False
        cfg.setdefault("split_version", SPLIT_VERSION)
        cfg = resolve_config(cfg)
        check_holdout(cfg)
        _remove_unused_validation(cfg)
        _assign_unique_name(cfg)
        _adapt_amp_to_cpu(cfg)
        if resumed:
            resuming.check_same_recipe(cfg, resumed.meta, resumed.path)
        with translate_config_errors(cfg):
            runner = super().from_cfg(cfg)
        if cfg.get("test_evaluator") and not find_config_task(remove_derived_values(cfg)):
            runner.logger.info("The config states no task, so it is treated as saliency")
        runner.is_resume_requested = is_resume_requested
        if resumed:
            runner._resume, runner._load_from = True, str(resumed.path)
        return runner

    @property
    def tuning(self) -> Tuning:
        return Tuning(**(self.cfg.get("tuning") or {}))

    @property
    def unwrapped_model(self) -> nn.Module:
        model = self.model.module if is_model_wrapper(self.model) else self.model
        return model.module if isinstance(model, BaseTTAModel) else model

    @functools.cached_property
    def run_identity(self) -> dict[str, Any]:
        """What a checkpoint records beside the config, to tell on resuming whether this is its run."""
        loader = self.train_dataloader
        return dict(
            data=compute_data_digest(loader.dataset), batch=(loader.batch_size or 0) * self.world_size
        )

    def setup_env(self, env_cfg: dict) -> None:
        if get_device() == "cpu" and self.tuning.channels_last:
            reuse_freed_memory()
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        terminal = logger.handlers[0]
        terminal.addFilter(should_log_to_terminal)
        return logger

    def dump_config(self) -> None:
        """Left to `record_config`: a test, or a run that is rejected, must not replace another's record."""

    def build_model(self, model: nn.Module | dict) -> nn.Module:
        model = super().build_model(model)
        for head in list(model.modules()):  # mmsod's own segmentors have done this already
            if isinstance(head, BaseDecodeHead) and head.out_channels == 1:
                adapt_mmseg_components(head)
        return model

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if self.tuning.channels_last:
            model = model.to(memory_format=torch.channels_last)
        if get_device() == "cpu":
            subsample_before_narrow_convs(model)
            if self.tuning.get_autocast_dtype() == "bfloat16":
                disable_fused_attention(model)
            elif self.tuning.winograd and cpu_has_avx2():
                enable_winograd(model)
        if not self.distributed or model_wrapper_cfg:
            return super().wrap_model(model_wrapper_cfg, model)
        on_gpu = get_device() == "cuda"
        syncs_statistics = should_sync_batch_norm(self.cfg) and has_trainable_batch_norm(model)
        # timm's conversion, since MMEngine's drops the activation inside timm's BatchNormAct2d.
        model = convert_sync_batchnorm(model) if on_gpu and syncs_statistics else revert_sync_batchnorm(model)
        model = model.to(get_device())
        if not syncs_statistics and supports_direct_step(self.cfg, model):
            return model  # that step averages the gradients itself
        return MMDistributedDataParallel(
            model,
            device_ids=[torch.cuda.current_device()] if on_gpu else None,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
            find_unused_parameters=self.cfg.get("find_unused_parameters", False),
        )

    def register_hooks(self, default_hooks: dict | None = None, custom_hooks: list | None = None) -> None:
        super().register_hooks(default_hooks, custom_hooks)
        self.register_hook(RunSummaryHook())
        self.register_hook(CurvesHook())
        self.register_hook(CheckpointContentHook())

    def build_dataloader(
        self, dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False
    ) -> DataLoader:
        if not isinstance(dataloader, dict):
            return dataloader
        return build_loader(dataloader, False, seed, diff_rank_seed)

    def build_train_loop(self, loop: BaseLoop | dict) -> BaseLoop:
        if isinstance(self._train_dataloader, dict):
            diff_rank_seed = self._randomness_cfg.get("diff_rank_seed", False)
            self._train_dataloader = build_loader(self._train_dataloader, True, self.seed, diff_rank_seed)
        built = super().build_train_loop(loop)
        check_masks_have_both_classes(built.dataloader.dataset)
        return built

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        if not isinstance(optim_wrapper, dict):
            return super().build_optim_wrapper(optim_wrapper)
        built = super().build_optim_wrapper(self.tuning.adapt_optim_wrapper(optim_wrapper))
        prepare_optimizer(built.optimizer)
        return built

    def train(self) -> nn.Module:
        with ExitStack() as stack, translate_config_errors(self.cfg):
            if self.rank == 0:
                stack.enter_context(lock_work_directory(Path(self.work_dir)))
                if not self._resume:
                    check_unused(Path(self.work_dir), self.cfg, self.is_resume_requested)
            if self._load_from:
                self.unwrapped_model.pretrained = None
            return super().train()

    def test(self) -> dict:
        with translate_config_errors(self.cfg):
            return super().test()

    def load_or_resume(self) -> None:
        if not self._has_weights:
            super().load_or_resume()

    @master_only
    def record_config(self) -> None:
        path = Path(self.work_dir, f"{Path(self.cfg.filename or self.timestamp).stem}.py")
        write_config_record(self.cfg.pretty_text, path, Path(self.log_dir))

    @master_only
    def record_holdout(self) -> None:
        """Write each dataset's two splits as `<dataset>-train.txt` and `<dataset>-val.txt`."""
        if not self.cfg.get("holdout") or self.val_loop is None:
            return
        names_by_list = defaultdict(list)
        for split, loader in dict(train=self.train_dataloader, val=self.val_dataloader).items():
            for sample in list_samples(loader.dataset):
                if "pair_name" in sample:
                    names_by_list[f"{sample['dataset_name']}-{split}"].append(sample["pair_name"])
        write_split_lists(names_by_list, Path(self.work_dir), Path(self.log_dir))

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = broadcast_from_rank_zero(read_checkpoint(filename) if self.rank == 0 else None)
        is_resuming = self._resume and isinstance(self.optim_wrapper, OptimWrapper)
        if is_resuming:
            resuming.check_same_data(self.run_identity, checkpoint["meta"], Path(filename))
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.unwrapped_model, checkpoint["state_dict"], filename)
        if is_resuming and "optimizer" in checkpoint:
            adapt_optimizer_state(self.optim_wrapper, checkpoint["optimizer"])
        self._has_weights = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        path = Path(out_dir, filename)
        try:
            with atomic_path(path, durable=True) as temp_path:
                super().save_checkpoint(out_dir, temp_path.name, *args, **kwargs)
        except OSError as error:
            raise TrainingStopped(
                f"could not write {path}: {error.strerror}. `resume=True` continues from the last checkpoint"
            ) from error


def build_runner(cfg: Config, overrides: dict[str, Any]) -> Runner:
    """Build the config's `runner_type`."""
    runner_class = RUNNERS.get(cfg.runner_type)
    if runner_class and issubclass(runner_class, SODRunner):
        return runner_class.from_cfg(cfg, overrides)
    return RUNNERS.build(resolve_config(cfg))


def _remove_unused_validation(cfg: Config) -> None:
    """Validation settings can be left without a dataset, such as by `holdout=0`. MMEngine rejects that."""
    loader = cfg.get("val_dataloader")
    if (loader is None or isinstance(loader, dict)) and not (loader or {}).get("dataset"):
        cfg.val_dataloader = cfg.val_evaluator = cfg.val_cfg = None


def should_sync_batch_norm(cfg: Config) -> bool:
    if cfg.get("sync_bn") is not None:
        return bool(cfg.sync_bn)
    return (cfg.get("train_dataloader") or {}).get("batch_size", 1) < _MIN_LOCAL_BATCH_NORM_SIZE


def _assign_unique_name(cfg: Config) -> None:
    """MMEngine finds loggers and visualizers by name, and would reuse an earlier run's files."""
    earlier_runs = next(_RUNS_IN_THIS_PROCESS)
    # `MMSegInferencer` also creates a visualizer.
    if earlier_runs or Visualizer.check_instance_created((cfg.get("visualizer") or {}).get("name", "")):
        cfg.experiment_name = f"{cfg.get('experiment_name') or 'run'}-{earlier_runs + 1}"
        if cfg.get("visualizer"):
            cfg.visualizer.name = cfg.experiment_name


def _adapt_amp_to_cpu(cfg: Config) -> None:
    """MMSeg's --amp asks for a wrapper that rejects the CPU."""
    wrapper = cfg.get("optim_wrapper") or {}
    if wrapper.get("type") == "AmpOptimWrapper" and get_device() == "cpu":
        wrapper.pop("loss_scale", None)
        wrapper["type"] = "OptimWrapper"
        cfg.tuning = dict(cfg.get("tuning") or {}, precision="mixed")
