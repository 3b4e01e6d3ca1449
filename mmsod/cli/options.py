"""Options that several commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmsod.bundled_models import BUNDLED_MODELS, DEFAULT_MODEL
from mmsod.config import load_config
from mmsod.config_resolution import get_dataset_configs, remove_derived_values, resolve_config
from mmsod.errors import InputError, OverwriteError, create_missing_package_error
from mmsod.io.files import is_same_file
from mmsod.paths import find_model

if TYPE_CHECKING:
    from mmengine import Config

MODEL_HELP = (
    f"{', '.join(BUNDLED_MODELS)} (bundled), a model file, or hf://USER/REPO/FILE. Default: {DEFAULT_MODEL}"
)
CONFIG_HELP = "a config file, or a name from `mmsod configs`"


class _ConfigOptions(argparse.Action):
    """MMEngine's `DictAction`, imported only when used."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            from mmengine import DictAction
        except ModuleNotFoundError:
            parser.error(str(create_missing_package_error("mmengine")))

        if malformed := [value for value in values if "=" not in value]:
            parser.error(f"--cfg-options takes KEY=VALUE, not {malformed[0]!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def parse_model(text: str) -> Path:
    """argparse would replace an `InputError`'s message with its own."""
    try:
        return find_model(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptions,
        default={},
        metavar="KEY=VALUE",
        help="override config values",
    )


def add_mask_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--masks",
        type=Path,
        metavar="PATH",
        help="a directory of masks, label maps, LabelMe or YOLO files, or a COCO file",
    )
    parser.add_argument(
        "--classes",
        nargs="+",
        default=(),
        metavar="NAME_OR_ID",
        help="the foreground (default: every object)",
    )
    parser.add_argument("--list", type=Path, metavar="FILE", help="use only these names, one a line")
    parser.add_argument("--graded", action="store_true", help="gray regions in masks are not further classes")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, metavar="DIR", help="your own images, instead of the config's")
    add_mask_options(parser)
    parser.add_argument("--data-root", metavar="DIR", help="where the published datasets are (default: data)")
    add_config_options(parser)


def add_runner_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for logs and checkpoints (default: work_dirs/CONFIG)"
    )
    add_data_options(parser)
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)


def add_input_size_option(parser: argparse.ArgumentParser) -> None:
    def parse_size(text: str) -> tuple[int, ...]:
        return tuple(map(int, text.lower().split("x")))

    parser.add_argument(
        "--input-size", type=parse_size, metavar="WIDTHxHEIGHT", help="in place of the model's own"
    )


def add_per_image_option(parser: argparse.ArgumentParser) -> None:
    def parse_csv_path(text: str) -> Path:
        if not text.lower().endswith(".csv"):
            raise argparse.ArgumentTypeError(f"expected a .csv file, got {text!r}")
        return Path(text)

    parser.add_argument(
        "--per-image", type=parse_csv_path, metavar="FILE.csv", help="write each image's scores"
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--engine", default="auto", help="auto, openvino, onnxruntime or torch")
    parser.add_argument("--precision", default="auto", help="auto or float32")


def get_custom_dataset_spec(args: argparse.Namespace) -> dict | None:
    if not (args.images or args.masks or args.list or args.graded or args.classes):
        return None
    if not (args.images and args.masks):
        raise InputError("your own pairs need both --images and --masks")
    return create_dataset_spec(args, args.images, args.masks, args.list)


def create_dataset_spec(
    args: argparse.Namespace, images: Path, masks: Path, list_file: Path | None = None
) -> dict:
    return dict(
        images=str(images),
        masks=str(masks),
        list_file=str(list_file) if list_file else None,
        graded=args.graded,
        classes=list(args.classes),
    )


def load_data_config(args: argparse.Namespace) -> "Config":
    """The config with the data options applied."""
    pairs = get_custom_dataset_spec(args)
    config = remove_derived_values(load_config(args.config, args.cfg_options))
    if pairs and any(dataset.get("part") for dataset in get_dataset_configs(config, "val")):
        del config.val_dataloader.dataset  # a split of the training data that is being replaced
    for stage in ("train", "val", "test"):
        if pairs and stage != "val" and get_dataset_configs(config, stage):
            _replace_dataset(config[f"{stage}_dataloader"], pairs)
        for dataset in get_dataset_configs(config, stage) if args.data_root else ():
            dataset.data_root = args.data_root
    return resolve_config(config)


def _replace_dataset(parent: Any, pairs: dict) -> None:
    """Wrappers and settings such as `indices` stay. Concatenated datasets become one."""
    while "datasets" in parent.dataset:
        parent.dataset = parent.dataset.datasets[0]
    if "dataset" in parent.dataset:
        return _replace_dataset(parent.dataset, pairs)
    kept = {
        key: value for key, value in parent.dataset.items() if key in ("pipeline", "indices", "test_mode")
    }
    parent.dataset = dict(type="PairDataset", sets=[pairs], **kept)


def load_runner_config(args: argparse.Namespace) -> "Config":
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    config = load_data_config(args)
    config.launcher = args.launcher
    config.setdefault("runner_type", "SODRunner")
    config.work_dir = (
        args.work_dir or config.get("work_dir") or str(Path("work_dirs", Path(args.config).stem))
    )
    return config


def check_not_an_input(target: Path, *inputs: str | Path) -> None:
    if target.exists() and any(is_same_file(target, path) for path in inputs):
        raise OverwriteError(f"{target} is also an input, and would be overwritten")


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace a file of another type or origin"
    )


def check_replaceable(target: Path, is_earlier_output: Callable[[Path], bool], overwrite: bool) -> None:
    """Without `overwrite`, a command replaces only a file of the type that it writes."""
    if target.exists() and not overwrite and not is_earlier_output(target):
        raise OverwriteError(
            f"{target} exists and is not an unedited output of this command. "
            "Choose another name, or add --overwrite to replace it"
        )
