"""Listing users' directories, and writing files whole or not at all."""

import os
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmsod.errors import InputError

_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def list_files(directory: str | Path, suffixes: Collection[str]) -> list[str]:
    """Sorted relative paths of the files below `directory`, without hidden files and system litter."""
    found = []
    visited = set()
    for parent, subdirectories, files in os.walk(directory, onerror=_raise_error, followlinks=True):
        visited.add(os.path.realpath(parent))
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith(".")
            and name not in _SYSTEM_DIRECTORIES
            and os.path.realpath(os.path.join(parent, name)) not in visited  # a link back up the tree
        ]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(directory).parts)
        found += [
            prefix + name for name in files if not name.startswith(".") and get_suffix(name) in suffixes
        ]
    return sorted(found)


def list_subdirectories(directory: Path) -> list[Path]:
    """Sorted, without hidden directories and system litter."""
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.is_dir() and path.name not in _SYSTEM_DIRECTORIES)


def _raise_error(error: OSError) -> None:
    raise error


def get_suffix(path: str | os.PathLike) -> str:
    return os.path.splitext(path)[1].lower()


def normalize_unicode(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems store them as one."""
    return unicodedata.normalize("NFC", name)


@contextmanager
def atomic_path(path: Path, durable: bool = False) -> Iterator[Path]:
    """A hidden path to write to, which replaces `path` only if the block succeeds.

    `durable` also flushes it to the disk first, so that a power failure leaves the old file or the new.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".partial-{os.urandom(6).hex()}{path.suffix}")
    try:
        yield temp_path
        if durable:
            with temp_path.open("rb+") as file:
                os.fsync(file.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def is_same_file(first: str | Path, second: str | Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def get_distinct_names(directories: Sequence[Path]) -> list[str]:
    """Each directory's name, with as many parent directories as it takes to tell them apart."""
    parts = [Path(os.path.abspath(directory)).parts for directory in directories]
    if len(set(parts)) < len(parts):
        raise InputError("a directory is given twice")
    names = []
    for path_parts in parts:
        depth = 1
        while any(other != path_parts and other[-depth:] == path_parts[-depth:] for other in parts):
            depth += 1
        names.append("/".join(path_parts[-depth:]))
    return names
