"""mmsod's checkpoint format: MMEngine's, as plain data, with the config and a format version."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmsod import __version__
from mmsod.errors import InputError, ModelFileError
from mmsod.io.packed import is_safetensors, read_packed
from mmsod.paths import find_model
from mmsod.utils.config_tree import list_dicts
from mmsod.utils.unpickling import describe_load_error, safe_load

FORMAT_VERSION = 1
_MIN_PACKED_ELEMENTS = 8192
# Tensors that do not affect the prediction: training-only heads, counters, and unread output norms.
_OPTIONAL_KEY = re.compile(r"^auxiliary_head\.|num_batches_tracked$|^backbone\.((trunk|branch)\.)?norm\d\.")
DATASET_META = dict(classes=("background", "foreground"), palette=[[0, 0, 0], [255, 64, 32]])


def to_plain_data(value: Any) -> Any:
    """A copy made only of the types that torch's safe loading accepts."""
    if isinstance(value, Mapping):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | range):
        return [to_plain_data(item) for item in value]
    if isinstance(value, tuple):
        return tuple(to_plain_data(item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float | Tensor):
        return value
    return value.__name__ if isinstance(value, type) else str(value)


def create_checkpoint_meta(config: Any) -> dict[str, Any]:
    """What goes into a checkpoint's `meta`. The config is data, because its text could run code."""
    return dict(
        format_version=FORMAT_VERSION,
        mmsod_version=__version__,
        mmsod_config=to_plain_data(config.to_dict()),
        config_name=Path(config.filename or "").stem,
    )


def get_config_name(meta: dict[str, Any]) -> str:
    """The config file that a checkpoint was trained with. Release 0.1 has it in `<name>_<date>_<time>`."""
    return meta.get("config_name") or meta.get("experiment_name", "").rsplit("_", 2)[0]


def load_file(path: Path, map_location: Any = "cpu") -> Any:
    """A torch file as it is, or a packed model as a checkpoint."""
    if is_safetensors(path):
        meta, arrays, _ = read_packed(path)
        weights = {key: torch.from_numpy(np.array(array)) for key, array in arrays.items()}
    else:
        content = safe_load(path, map_location)
        if not (isinstance(content, dict) and "packed_state_dict" in content):
            return content
        meta, weights = content["meta"], unpack_weights(content["packed_state_dict"])
    return dict(meta=dict(meta, dataset_meta=DATASET_META), state_dict=weights)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Any torch file of weights, as a dict with `state_dict` and `meta`."""
    path = find_model(path)
    if not path.is_file():
        raise ModelFileError(f"{path}: no such checkpoint")
    try:
        checkpoint = load_file(path)
        checkpoint = checkpoint if "state_dict" in checkpoint else {"state_dict": checkpoint}
        checkpoint["state_dict"] = {
            key.removeprefix("module."): value for key, value in checkpoint["state_dict"].items()
        }
    except InputError:
        raise
    except Exception as error:  # torch raises a different type for each type of corruption
        reason = describe_load_error(error)
        raise ModelFileError(f"{path}: not a checkpoint that can be loaded safely: {reason}") from error
    meta = checkpoint.setdefault("meta", {})
    meta.pop("config", None)  # MMEngine would execute this text when resuming
    if meta.get("format_version", 0) > FORMAT_VERSION:
        raise ModelFileError(f"{path}: checkpoint format {meta['format_version']} needs a newer mmsod")
    return checkpoint


def is_packable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.ndim > 1 and tensor.numel() >= _MIN_PACKED_ELEMENTS


def pack_weights(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """Large tensors as int8 with one scale per output channel. This is storage: they load as float32."""
    packed: dict[str, Any] = {}
    for key, tensor in weights.items():
        packed[key] = tensor = tensor.contiguous()
        if is_packable(tensor):
            reduced_dims = tuple(range(1, tensor.ndim))
            scale = tensor.abs().amax(reduced_dims, keepdim=True).clamp(min=1e-12) / 127
            packed[key] = ((tensor / scale).round().char(), scale)
    return packed


def unpack_weights(packed: Mapping[str, Any]) -> dict[str, Tensor]:
    return {key: value[0] * value[1] if isinstance(value, tuple) else value for key, value in packed.items()}


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], source: str | Path) -> None:
    """All of the model's tensors or none. MMEngine only warns, and leaves the rest random."""
    missing_keys = [
        key
        for key, current in model.state_dict().items()
        if not key.endswith("num_batches_tracked")
        and (key not in weights or weights[key].shape != current.shape)
    ]
    if missing_keys:
        raise ModelFileError(
            f"{source} does not match this config: {len(missing_keys)} tensors are missing "
            f"or of another shape, such as {missing_keys[0]}. "
            "The authors' checkpoints need `mmsod convert` first"
        )
    unused_keys = [key for key in weights.keys() - model.state_dict().keys() if not _OPTIONAL_KEY.search(key)]
    if unused_keys:
        raise ModelFileError(
            f"{source} does not match this config: the network does not use {len(unused_keys)} of its "
            f"tensors, such as {min(unused_keys)}. Use the config that it was trained with"
        )
    model.load_state_dict(weights, strict=False)


def get_stored_config(checkpoint: dict[str, Any], source: str | Path) -> dict[str, Any]:
    if "mmsod_config" not in checkpoint["meta"]:
        raise ModelFileError(
            f"{source} carries no mmsod config: run `mmsod convert` or `mmsod export --config` on it"
        )
    config = checkpoint["meta"]["mmsod_config"]
    check_type_names(config["model"], source)
    return config


def check_type_names(config: Any, source: str | Path) -> None:
    """MMEngine imports and calls a dotted `type` such as `os.system`, so stored ones are bare names."""
    for component in list_dicts(config):
        in_scope = component.pop("_scope_", None) in (None, "mmseg")
        if not in_scope or not str(component.get("type", "absent")).isidentifier():
            raise ModelFileError(
                f"{source}: its config names {component.get('type')!r}, from outside MMSeg's registries"
            )
