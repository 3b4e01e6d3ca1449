import argparse
from pathlib import Path

from mmsod.cli.options import CONFIG_HELP, add_runner_options, create_dataset_spec, load_runner_config
from mmsod.config_resolution import get_dataset_configs, remove_derived_values
from mmsod.errors import InputError

CUSTOM_DATASET_HOLDOUT = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    start = parser.add_argument_group("where to start")
    start.add_argument(
        "--resume", action="store_true", help="continue from the work directory's last checkpoint"
    )
    start.add_argument("--load-from", metavar="CHECKPOINT", help="start at step 0 from these weights")
    precision = parser.add_mutually_exclusive_group()
    precision.add_argument("--amp", action="store_true", help="mixed precision, even without native support")
    precision.add_argument("--fp32", action="store_true", help="plain float32: turn the tuned path off")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the global batch size"
    )
    parser.add_argument(
        "--val-images", type=Path, metavar="DIR", help="validate on these instead of a holdout"
    )
    parser.add_argument("--val-masks", type=Path, metavar="PATH", help="their labels, in any format")
    add_runner_options(parser)


def run(args: argparse.Namespace) -> None:
    if bool(args.val_images) != bool(args.val_masks):
        raise InputError("--val-images and --val-masks go together")
    if args.val_images and args.cfg_options.get("holdout"):
        raise InputError("give --val-images or a holdout, not both")
    config = load_runner_config(args)
    from mmsod.checkpoint import read_checkpoint
    from mmsod.engine.checkpoint_config import copy_model_config, is_bundled
    from mmsod.engine.runner import build_runner

    config.resume = args.resume or config.get("resume", False)
    config.load_from = args.load_from or config.get("load_from")
    if args.load_from and is_bundled(config):
        meta = read_checkpoint(args.load_from)["meta"]
        if "mmsod_config" in meta:
            copy_model_config(config, meta, args.load_from, args.cfg_options)
    config = remove_derived_values(config)
    if args.images and config.get("holdout") is None and "holdout" not in args.cfg_options:
        config.holdout = CUSTOM_DATASET_HOLDOUT
    if args.val_images:
        config.holdout = 0
        spec = create_dataset_spec(args, args.val_images, args.val_masks)
        pipeline = get_dataset_configs(config, "test")[0].get("pipeline")
        dataset = dict(type="PairDataset", sets=[spec], pipeline=pipeline, test_mode=True)
        config.val_dataloader = dict(config.get("val_dataloader") or {}, dataset=dataset)
    if args.fp32:
        config.tuning = None
    if args.amp:
        config.tuning = dict(config.get("tuning") or {}, precision="mixed")
    if args.auto_scale_lr:
        if "base_batch_size" not in (config.get("auto_scale_lr") or {}):
            raise InputError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config")
        config.auto_scale_lr.enable = True
    build_runner(config, args.cfg_options).train()
