"""Where the package's own files are."""

import os
from pathlib import Path

from mmsod.bundled_models import BUNDLED_MODELS
from mmsod.errors import InputError, summarize_exception

_HUB_SCHEME = "hf://"
_PACKAGE = Path(__file__).parent
# A wheel has the configs inside the package; a checkout has them beside it.
CONFIG_ROOT = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# A public-domain portrait of Grace Hopper, by James S. Davis of the US Navy.
SAMPLE_IMAGE = _PACKAGE / "sample.jpg"


def list_shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIG_ROOT.glob("[!_]*/*.py"))}


def resolve_list_file(path: str | os.PathLike) -> Path:
    """A path that starts with `mmsod::` is relative to the shipped configs."""
    return Path(os.fspath(path).replace("mmsod::", f"{CONFIG_ROOT}/"))


def find_model(model: str | os.PathLike) -> Path:
    """The file of a bundled model's name, or of `hf://USER/REPO/FILE`. Anything else is a path."""
    name = os.fspath(model)
    if name.startswith(_HUB_SCHEME):
        return _download_hub_file(name)
    if name in BUNDLED_MODELS and not os.path.isfile(name):
        return BUNDLED_MODELS[name].path
    return Path(name)


def _download_hub_file(url: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = url.removeprefix(_HUB_SCHEME).split("/", 2)
    if len(parts) < 3 or not url.lower().endswith((".safetensors", ".onnx")):
        raise InputError(f"{url}: expected {_HUB_SCHEME}USER/REPO/FILE, with a .safetensors or .onnx file")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # the hub's client and its HTTP library raise their own types
        raise InputError(f"{url}: could not be downloaded: {summarize_exception(error)}") from error
