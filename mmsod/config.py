"""Finding and loading configs, shipped or the user's own."""

import difflib
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmsod.config_resolution import find_unused_settings
from mmsod.errors import ConfigError
from mmsod.paths import list_shipped_configs

if TYPE_CHECKING:
    from mmengine import Config


def find_config(name: str | Path) -> Path:
    """An existing file, or a shipped config named like `cpd_r50_duts` or `configs/cpd/cpd_r50_duts.py`."""
    path = Path(name)
    if path.is_file():
        return path
    shipped = list_shipped_configs()
    match = shipped.get(path.stem)
    if match and path.parent.as_posix() in (".", match.parent.name, f"configs/{match.parent.name}"):
        return match
    close = difflib.get_close_matches(path.stem, shipped)
    hint = f"Did you mean {', '.join(close)}?" if close else "`mmsod configs` lists the shipped ones."
    raise ConfigError(f"{name}: no such config. {hint}")


def load_config(name: str | Path, options: dict[str, Any] | None = None) -> "Config":
    """The config, with `options` such as `{'train_cfg.max_iters': 100}` merged in."""
    from mmengine import Config
    from mmengine.logging import print_log

    import mmsod.plugin  # noqa: F401

    path = find_config(name)
    try:
        config = Config.fromfile(path)
    except SyntaxError as error:
        source = path if error.filename in (None, "<unknown>") else error.filename
        raise ConfigError(f"{source}, line {error.lineno}: {error.msg}") from error
    except (NameError, AttributeError, KeyError, TypeError, ImportError, IndexError, ValueError) as error:
        raise ConfigError(f"{path}: {error}") from error
    try:
        config.merge_from_dict(options or {})
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"`options` do not match {path}: {error}") from error
    for setting in find_unused_settings(config, {key.partition(".")[0] for key in options or {}}):
        message = f"{setting} has no effect: {path} states the values that would be derived from it"
        print_log(message, "current", logging.WARNING)
    return config
