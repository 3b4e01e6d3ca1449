"""Every patch of MMSegmentation, MMEngine and mmcv that applies to the whole process.

Importing this module applies them, so each package that uses MMSeg imports it first.
"""

import hashlib
import importlib.machinery
import importlib.util
import pkgutil
import sys
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mmengine.device.utils
import mmengine.runner.checkpoint
import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.runner import CheckpointLoader
from mmengine.structures import PixelData

from mmsod.checkpoint import load_file
from mmsod.config_resolution import mark_explicit, resolve_config
from mmsod.errors import MissingPackageError
from mmsod.paths import CONFIG_ROOT, find_model
from mmsod.utils.unpickling import safe_load


class MissingOp(MissingPackageError, RuntimeError):
    pass


class _MissingOps(types.ModuleType):
    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("__"):
            raise AttributeError(name)

        def raise_missing_op(*args: Any, **kwargs: Any) -> None:
            raise MissingOp(
                f"mmcv's compiled op {name!r} is not in mmcv-lite. To use it, install a compiled mmcv: "
                "pip uninstall mmcv-lite && pip install --no-build-isolation mmcv==2.1.0"
            )

        return raise_missing_op


def has_compiled_ops() -> bool:
    return not isinstance(sys.modules.get("mmcv._ext"), _MissingOps)


def _stub_compiled_ops() -> None:
    """`mmseg.models` imports `mmcv._ext`, although few models call it."""
    if importlib.util.find_spec("mmcv._ext") is None:
        stub = _MissingOps("mmcv._ext")
        stub.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", loader=None)
        sys.modules["mmcv._ext"] = stub


def _restore_find_loader() -> None:
    """MMEngine calls `pkgutil.find_loader`, which Python 3.14 removed."""

    def find_loader(name: str) -> Any:
        spec = importlib.util.find_spec(name)
        return spec and spec.loader

    vars(pkgutil).setdefault("find_loader", find_loader)


def _prefer_cpu_to_mps() -> None:
    """MMEngine picks Apple's MPS, which lacks the float64 and the pooling that training uses."""
    if mmengine.device.utils.DEVICE == "mps":
        mmengine.device.utils.DEVICE = "cpu"


def _resolve_config_packages() -> None:
    """MMEngine finds `mmseg::` bases with the retired pkg_resources, and has no way to add `mmsod::`."""
    upstream_lookup = Config._get_cfg_path

    def find_base(base: str, filename: str) -> tuple[str, str | None]:
        package, _, relative = base.partition("::")
        if package == "mmsod":
            return str(CONFIG_ROOT / relative), None
        if package == "mmseg":
            import mmseg

            return str(Path(mmseg.__file__).parent / ".mim" / "configs" / relative), "mmseg"
        return upstream_lookup(base, filename)

    Config._get_cfg_path = staticmethod(find_base)


def _resolve_configs_on_load() -> None:
    """MMSeg's scripts and APIs load a config and merge options into it, but never build mmsod's runner.

    `Config.fromfile` cannot be patched instead: its first call is what imports this module.
    """
    upstream_init, upstream_merge = Config.__init__, Config.merge_from_dict

    def resolve_in_place(config: Config) -> None:
        # These keys come from mmsod's runtime, recipe and dataset bases.
        if config.get("runner_type") == "SODRunner" or "tta_views" in config or "holdout" in config:
            vars(config).update(vars(resolve_config(config)))

    def init(config: Config, *args: Any, **kwargs: Any) -> None:
        upstream_init(config, *args, **kwargs)
        if config.filename:
            resolve_in_place(config)

    def merge_from_dict(config: Config, options: dict, allow_list_keys: bool = True) -> None:
        upstream_merge(config, options, allow_list_keys)
        mark_explicit(config, options)
        resolve_in_place(config)

    Config.__init__, Config.merge_from_dict = init, merge_from_dict


def _import_modules_beside_configs() -> None:
    """MMEngine looks for `custom_imports` on `sys.path` only. Each config file's directory is appended."""
    upstream_parse = Config._file2dict

    def parse_file(filename: str, *args: Any, **kwargs: Any) -> Any:
        parsed = upstream_parse(filename, *args, **kwargs)
        directory = Path(filename).resolve().parent
        imports = (parsed[0].get("custom_imports") or {}).get("imports") or []
        packages = [name.partition(".")[0] for name in ([imports] if isinstance(imports, str) else imports)]
        has_module = any(
            (directory / f"{name}.py").is_file() or (directory / name).is_dir() for name in packages
        )
        if has_module and str(directory) not in sys.path:
            sys.path.append(str(directory))
        return parsed

    Config._file2dict = staticmethod(parse_file)


def _load_checkpoints_safely() -> None:
    """MMEngine unpickles downloads unsafely, torch 2.6 rejects its files, and it knows no packed ones."""

    def load_from_local(filename: str, map_location: Any) -> Any:
        return load_file(find_model(filename).expanduser(), map_location)

    def load_url(url: str, model_dir: str | None = None, map_location: Any = "cpu", **kwargs: Any) -> Any:
        # torch keeps downloads by their last name alone, which two addresses can share.
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.pth"
        path = Path(model_dir or Path(torch.hub.get_dir(), "checkpoints"), name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())
        return safe_load(path, map_location)

    CheckpointLoader.register_scheme(prefixes="", loader=load_from_local, force=True)
    mmengine.runner.checkpoint.load_url = load_url


def _patch_inferencer_pipeline() -> None:
    """`MMSegInferencer` requires a transform named `LoadImageFromFile`. `LoadPhoto` takes its inputs too."""
    from mmseg.apis import MMSegInferencer

    upstream_pipeline = MMSegInferencer._init_pipeline

    def init_pipeline(inferencer: MMSegInferencer, config: Config) -> Compose:
        transforms = config.test_dataloader.dataset.pipeline
        return (
            Compose(transforms)
            if transforms[0]["type"] == "LoadPhoto"
            else upstream_pipeline(inferencer, config)
        )

    MMSegInferencer._init_pipeline = init_pipeline


def _patch_visualizer_labels() -> None:
    """It indexes its palette by the labels, which are floats in a soft mask or a one-channel prediction."""
    from mmseg.visualization import SegLocalVisualizer

    upstream_draw = SegLocalVisualizer._draw_sem_seg

    def draw(
        visualizer: SegLocalVisualizer, image: np.ndarray, labels: PixelData, *args: Any, **kwargs: Any
    ) -> Any:
        integer_labels = PixelData(data=torch.as_tensor(labels.data).float().round().long())
        return upstream_draw(visualizer, np.ascontiguousarray(image), integer_labels, *args, **kwargs)

    SegLocalVisualizer._draw_sem_seg = draw


_stub_compiled_ops()
_restore_find_loader()
_prefer_cpu_to_mps()
_resolve_config_packages()
_resolve_configs_on_load()
_import_modules_beside_configs()
_load_checkpoints_safely()
_patch_inferencer_pipeline()
_patch_visualizer_labels()
# Every head makes MMSeg warn about a function that MMSeg itself calls.
warnings.filterwarnings("ignore", "``build_loss`` would be deprecated")
