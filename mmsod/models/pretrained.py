"""Loading a backbone's starting weights, completely or not at all."""

import pickle
import re
from pathlib import Path

from mmengine.logging import print_log
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmsod.errors import InputError
from mmsod.utils.unpickling import describe_load_error, safe_load

# What classifiers' checkpoints lack: counters, index tables, and the output norms of Swin and Twins.
_OPTIONAL = re.compile(r"num_batches_tracked$|relative_position_index$|^norm\d\.|^norm_list\.")
_WRAPPER_PREFIXES = re.compile(r"^((module|backbone|timm_model|model)\.)+")
_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+")
_SAFE_SCHEMES = ("http://", "https://", "open-mmlab://", "openmmlab://", "torchvision://", "mmcls://")
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors", ".ckpt", ".tar")


def load_pretrained(backbone: nn.Module, source: str | bool) -> None:
    """`source` is a file, a URL, a Hugging Face name such as `timm/resnet50.tv_in1k`, or True for timm's."""
    try:
        weights = backbone.download_weights() if source is True else _read_weights(str(source))
    except Exception as error:  # the hub, the network and each file format raise their own types
        reason = describe_load_error(error) if isinstance(error, pickle.UnpicklingError) else error
        raise InputError(
            f"could not load the pretrained weights {getattr(backbone, 'model_name', '')} {source}: "
            f"{reason}\n"
            "Set model.pretrained to a local file, or to None for a random start."
        ) from error

    available = {_normalize_key(key): value for key, value in weights.items()}
    matched, missing_keys = {}, []
    for key, current in backbone.state_dict().items():
        value = available.get(_normalize_key(key))
        if value is not None and value.shape != current.shape and hasattr(backbone, "resample_tensor"):
            value = backbone.resample_tensor(key, value)
        if value is not None and value.shape == current.shape:
            matched[key] = value
        elif value is not None or not _OPTIONAL.search(key):
            missing_keys.append(key)
    if missing_keys:
        raise InputError(
            f"the pretrained weights {source} do not match {type(backbone).__name__}: "
            f"{len(missing_keys)} tensors are missing or of another shape, "
            f"such as {', '.join(missing_keys[:3])}"
        )
    backbone.load_state_dict(matched, strict=False)
    print_log(f"Loaded {len(matched)} pretrained tensors into the backbone", "current")


def _normalize_key(key: str) -> str:
    # timm's feature extractors flatten `stages.0` into `stages_0`.
    return _WRAPPER_PREFIXES.sub("", key).replace(".", "_")


def _read_weights(source: str) -> dict[str, Tensor]:
    if "://" in source and not source.startswith(_SAFE_SCHEMES):
        raise ValueError("MMEngine would unpickle a URL of that scheme unsafely. Download the file first")
    path = Path(source).expanduser()
    if not path.exists() and _HUB_NAME.fullmatch(source) and not source.endswith(_FILE_SUFFIXES):
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(source, "model.safetensors"))
    if path.suffix == ".safetensors":
        from safetensors.torch import load_file

        return load_file(path)
    weights = CheckpointLoader.load_checkpoint(source, "cpu") if "://" in source else safe_load(path)
    return weights.get("state_dict", weights.get("model", weights))
