import argparse
from pathlib import Path
from typing import Any

from mmsod.cli.options import (
    CONFIG_HELP,
    add_per_image_option,
    add_runner_options,
    load_runner_config,
    parse_model,
)
from mmsod.config_resolution import get_dataset_configs
from mmsod.errors import InputError
from mmsod.tasks import TASKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint", type=parse_model)
    parser.add_argument("--out", metavar="DIR", help="save probability maps, as DIR/<dataset>/<name>.png")
    parser.add_argument("--show-dir", metavar="DIR", help="save images of image, mask and prediction")
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace other files in those directories"
    )
    parser.add_argument("--tta", action="store_true", help="average with the mirrored image")
    add_per_image_option(parser)
    add_runner_options(parser)


def run(args: argparse.Namespace) -> None:
    if not args.checkpoint.is_file():
        raise InputError(f"{args.checkpoint}: no such checkpoint")
    if args.out and args.show_dir and Path(args.out).resolve() == Path(args.show_dir).resolve():
        raise InputError("--out and --show-dir need separate directories")
    config = load_runner_config(args)
    from mmsod.checkpoint import read_checkpoint
    from mmsod.engine import checkpoint_config
    from mmsod.engine.runner import build_runner
    from mmsod.utils.tf32 import disable_tf32

    meta = read_checkpoint(args.checkpoint)["meta"]
    if checkpoint_config.may_have_changed(config, meta) or (
        checkpoint_config.is_bundled(config) and "mmsod_config" in meta
    ):
        checkpoint_config.copy_model_config(config, meta, args.checkpoint, args.cfg_options)
    config.load_from, config.resume = str(args.checkpoint), False
    # The checkpoint's weights are already the averaged ones.
    config.custom_hooks = [hook for hook in config.get("custom_hooks") or [] if hook["type"] != "EMAHook"]
    metric = config.test_evaluator[0] if isinstance(config.test_evaluator, list) else config.test_evaluator
    if any(metric.type == task.metric for task in TASKS.values()):
        metric.update(overwrite=args.overwrite, paper=Path(config.filename).stem)
        if args.per_image:
            metric.per_image_file = str(args.per_image)
    elif args.per_image:
        raise InputError(f"--per-image needs one of mmsod's metrics, got {metric.type}")
    if args.out:
        metric.output_dir = args.out
    if args.show_dir:
        config.default_hooks.visualization = dict(
            type="PictureHook", show_dir=args.show_dir, overwrite=args.overwrite
        )
    if args.tta:
        for dataset in get_dataset_configs(config, "test"):
            dataset.pipeline = config.tta_pipeline
        config.model = dict(config.tta_model, module=config.model)
    runner = build_runner(config, args.cfg_options)
    _check_outputs(
        runner, [directory for directory in (args.out, args.show_dir) if directory], args.overwrite
    )
    with disable_tf32():  # scores are computed in true float32
        runner.test()


def _check_outputs(runner: Any, directories: list[str], overwrite: bool) -> None:
    """Before the first file is written."""
    from mmsod.engine.dataset_inspection import list_samples
    from mmsod.engine.logs import translate_config_errors
    from mmsod.evaluation.metrics import check_output

    with translate_config_errors(runner.cfg):
        for directory in directories:
            for sample in list_samples(runner.test_dataloader.dataset):
                check_output(directory, sample, overwrite)
