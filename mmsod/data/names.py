"""The names by which images, maps and labels find each other, in directories and in lists."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mmsod.errors import InputError, MissingDataError
from mmsod.io.files import get_suffix, list_files, normalize_unicode
from mmsod.io.masks import MASK_SUFFIXES, read_matlab


def get_sample_name(relative_path: str) -> str:
    """`cats/a.b.JPG` is named `cats/a.b`."""
    stem, suffix = os.path.splitext(relative_path)
    return normalize_unicode(stem if suffix.lower() in MASK_SUFFIXES else relative_path)


def index_files(
    directory: Path, suffixes: Collection[str], published_suffix: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Each name's file, and an error for each name that several files share."""
    if not directory.is_dir():
        raise MissingDataError(f"{directory}: no such directory")
    candidates = defaultdict(list)
    for relative in list_files(directory, suffixes):
        candidates[get_sample_name(relative)].append(os.path.join(directory, relative))
    files, errors = {}, []
    for name, paths in candidates.items():
        if len(paths) > 1:
            paths = [path for path in paths if get_suffix(path) == published_suffix] or paths
        if len(paths) > 1:
            errors.append(f"{' and '.join(paths)}: several files with one name")
        files[name] = paths[0]
    return files, errors


def index_masks(
    directory: Path, image_names: Collection[str], published_suffix: str | None = None
) -> tuple[dict[str, str], list[str]]:
    """Like `index_files`, with `a_mask.png` and `a.jpg.png` named `a` if no image has their name."""
    files, errors = index_files(directory, MASK_SUFFIXES, published_suffix)
    masks: dict[str, str] = {}
    for name, path in files.items():
        name = name if name in image_names else get_sample_name(name.removesuffix("_mask"))
        if name in masks:
            errors.append(f"{masks[name]} and {path}: several masks for one name")
        masks[name] = path
    return masks, errors


def read_list(path: Path) -> list[str]:
    """The distinct entries of a text file, one a line, or of a MATLAB file of names or numeric ids."""
    if not path.is_file():
        raise MissingDataError(f"{path}: no such list file")
    if get_suffix(path) == ".mat":
        cells = [np.ravel(cell)[0] for values in read_matlab(path).values() for cell in values.ravel()]
        lines = [cell if isinstance(cell, str) else f"{int(cell):05d}" for cell in cells]
    else:
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from None
    entries = (re.sub(r'^"(.*)"$', r"\1", line.strip()).replace("\\", "/") for line in lines)
    return list(dict.fromkeys(get_sample_name(entry.removeprefix("./")) for entry in entries if entry))
