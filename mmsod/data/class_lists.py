"""The files beside an export's labels that describe its classes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmsod.errors import InputError
from mmsod.io.files import list_files, normalize_unicode
from mmsod.io.masks import Color


def normalize_class_name(name: object) -> str:
    """Names that look the same are one class, whatever their accents' encoding or the spaces around them."""
    return normalize_unicode(str(name)).strip()


@contextmanager
def translate_parse_errors(path: str | Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from None
    except KeyError as error:
        raise InputError(f"{path}: not a {format_name} file: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: not a {format_name} file: {error}") from None


def _find_files(label_directory: Path, *patterns: str) -> list[Path]:
    """In the directory and up to two above it, nearest first, in any letter case."""
    return [
        path
        for directory in [label_directory, *label_directory.absolute().parents][:3]
        for pattern in patterns
        for path in sorted(directory.glob(pattern, case_sensitive=False))
    ]


def _read_yaml(path: Path) -> Any:
    import yaml

    with suppress(yaml.YAMLError):
        return yaml.safe_load(path.read_bytes())
    return None


def check_not_pose_dataset(label_directory: Path, coordinate_counts: set[int]) -> None:
    """A pose label is a box and keypoints, in a row that looks like a polygon's. All rows have one length."""
    for path in _find_files(label_directory, "*.yaml", "*.yml"):
        description = _read_yaml(path)
        if isinstance(description, dict) and "kpt_shape" in description:
            with translate_parse_errors(path, "YOLO dataset"):
                if coordinate_counts == {4 + math.prod(description["kpt_shape"])}:
                    raise InputError(f"{path} has a kpt_shape, so its labels are poses. Export polygons")


def read_yolo_names(label_directory: Path) -> dict[int, str]:
    """From the nearest `classes.txt` or `data.yaml`, or else from a `classes.txt` in a subdirectory."""
    nested_paths = [label_directory / name for name in list_files(label_directory, {".txt"}) if "/" in name]
    for path in [*_find_files(label_directory, "classes.txt", "data.yaml"), *nested_paths]:
        if path.name.lower() == "classes.txt":
            with translate_parse_errors(path, "class list"):
                return dict(enumerate(map(str.strip, path.read_text("utf-8-sig").splitlines())))
        if path.name.lower() == "data.yaml":
            with translate_parse_errors(path, "YOLO dataset"):
                names = (_read_yaml(path) or {})["names"]
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(class_id): str(name) for class_id, name in numbered}
    return {}


def read_class_colors(mask_directory: Path, classes: Sequence[str]) -> tuple[Color, ...]:
    """Look up `classes`, by name or by line index, in a CVAT export's `labelmap.txt`, if there is one."""
    for path in _find_files(mask_directory, "labelmap.txt"):
        with translate_parse_errors(path, "CVAT label map"):
            lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
            # Each line is name:r,g,b:parts:actions.
            rows = [line.rsplit(":", 3) for line in lines if line and not line.startswith("#")]
            colors = {
                normalize_class_name(name): tuple(map(int, color.split(","))) for name, color, *_ in rows
            }
        by_index = {str(index): color for index, color in enumerate(colors.values())}
        known_colors = by_index | colors
        requested_names = [normalize_class_name(name) for name in classes]
        if unknown_names := [name for name in requested_names if name not in known_colors]:
            raise InputError(f"{path} has no class {unknown_names[0]!r}. Its classes are {', '.join(colors)}")
        return tuple(known_colors[name] for name in requested_names)
    return ()
