"""A directory of compiled files for each model, safe to share between processes."""

import os
import shutil
import sys
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from mmsod import __version__
from mmsod.io.files import atomic_path
from mmsod.io.provenance import compute_content_digest, compute_digest

MAX_ENTRIES = 8
_CHECKSUM_SIZE = 4
_FRAMEWORKS = ("mmsod", "mmseg", "mmcv", "mmengine", "torch")


class ModelCache:
    """Held exclusively inside a `with` block. A cache that is full or read-only is only read."""

    def __init__(self, model: Path, input_size: tuple[int, int] | None = None) -> None:
        # Hashing the weights would cost more than predicting. Any rewrite changes the file's ctime.
        status = model.stat()
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        name = compute_digest(
            __version__, str(model.resolve()), version, input_size, _digest_custom_modules()
        )
        self.root = Path(os.environ.get("MMSOD_CACHE") or user_cache_path("mmsod"))
        self._directory = self.root / f"compiled-{name}"
        self._lock_stack = ExitStack()

    def __enter__(self) -> "ModelCache":
        with suppress(OSError):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_stack.enter_context(_create_lock(self._directory))
        self._existed = self._directory.exists()
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        """Only a model that has loaded evicts another."""
        with self._lock_stack, suppress(OSError):
            if error_type is None:
                os.utime(self._directory)
                self._evict_entries()
            elif not self._existed:
                _remove_entry(self._directory)

    def read(self, name: str) -> bytes | None:
        """None if the entry is absent or fails its checksum."""
        with suppress(OSError), (self._directory / name).open("rb", buffering=0) as file:
            checksum, content = file.read(_CHECKSUM_SIZE), file.readall()
            return content if checksum == _compute_checksum(content) else None
        return None

    def write(self, name: str, content: bytes | memoryview) -> bool:
        """Whether it was kept."""
        with suppress(OSError):
            with atomic_path(self._directory / name, durable=True) as temp_path, temp_path.open("wb") as file:
                file.writelines([_compute_checksum(content), content])
            return True
        return False

    def _evict_entries(self) -> None:
        """Least recently used first, skipping any that is being loaded."""
        directories = sorted(self.root.glob("compiled-" + "?" * 32), key=os.path.getmtime)
        for directory in directories[:-MAX_ENTRIES]:
            with suppress(OSError), _create_lock(directory, timeout=0):
                _remove_entry(directory)


def _compute_checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_SIZE)


def _create_lock(directory: Path, timeout: float = -1) -> FileLock:
    return FileLock(directory.with_suffix(".lock"), timeout)


def _remove_entry(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.with_suffix(".lock").unlink(missing_ok=True)


def _digest_custom_modules() -> list[str]:
    """Digests of the users' modules that a checkpoint may be built from, if they have registered any."""
    registry = sys.modules.get("mmseg.registry")
    classes = registry.MODELS.module_dict.values() if registry else ()
    names = {
        registered.__module__
        for registered in classes
        if registered.__module__.partition(".")[0] not in _FRAMEWORKS
    }
    files = {path for name in names if (path := getattr(sys.modules.get(name), "__file__", None))}
    beside = tuple(os.path.dirname(path) + os.sep for path in files)  # what those import, most likely
    for module in list(sys.modules.values()) if files else ():
        path = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if path and path.startswith(beside) and not path.startswith((sys.prefix, sys.base_prefix)):
            files.add(path)
    return sorted(compute_content_digest(path) for path in files if os.path.isfile(path))
