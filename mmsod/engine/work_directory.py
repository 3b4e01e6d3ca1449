"""Which files in a work directory belong to a run. A run replaces or deletes no others."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine import Config

from mmsod.checkpoint import read_checkpoint
from mmsod.errors import InputError, OverwriteError
from mmsod.io.files import atomic_path
from mmsod.io.outputs import write_bytes
from mmsod.io.provenance import compute_digest

BEST_NAME = "best.pth"
_TEMP_NAME = re.compile(r"\.partial-[0-9a-f]{12}(\.pth)?")


def list_step_checkpoints(directory: str | Path) -> list[Path]:
    """Oldest first. Each is complete, since it gets its name only once it is written."""
    matches = {
        path: re.fullmatch(r"(?:iter|epoch)_(\d+)\.pth", path.name) for path in Path(directory).glob("*.pth")
    }
    return [path for _, path in sorted((int(match[1]), path) for path, match in matches.items() if match)]


@contextmanager
def lock_work_directory(directory: Path) -> Iterator[None]:
    """Also removes the temporary files of a run that was killed."""
    lock = FileLock(directory / ".lock", timeout=3)
    try:
        lock.acquire()
    except Timeout:
        raise OverwriteError(f"another run is training in {directory}. Choose another `work_dir`") from None
    try:
        for path in directory.glob(".partial-*"):
            if _TEMP_NAME.fullmatch(path.name):
                path.unlink()
        yield
    finally:
        lock.release()


def check_unused(directory: Path, config: Config, is_resume_requested: bool) -> None:
    """Reject a run from step 0 in a directory that has checkpoints."""
    best_path = directory / BEST_NAME
    if not (list_step_checkpoints(directory) or best_path.exists()):
        return
    if not is_resume_requested:
        raise OverwriteError(
            f"{directory} holds another run's checkpoints. Add `resume=True`, or choose another `work_dir`"
        )
    # A run that ended before its first step checkpoint has left a copy of its starting weights.
    meta = _read_meta(best_path)
    is_step_zero = meta.get("iter") == 0 and "scores" in meta
    stored_config = meta.get("mmsod_config", {})
    has_same_start = stored_config.get("load_from") == config.get("load_from")
    if not (is_step_zero and has_same_start and stored_config.get("model") == config.to_dict()["model"]):
        raise OverwriteError(
            f"{directory} has no step checkpoint (iter_N.pth) to resume from, and a new run would replace "
            f"its {BEST_NAME}. Start from that file with `load_from` {best_path} and another `work_dir`"
        )


def is_from_run(path: Path, seed: int, run_identity: dict) -> bool:
    """Whether training wrote this checkpoint, with this seed and data. Release 0.1 stored only the seed."""
    meta = _read_meta(path)
    return "iter" in meta and meta.get("seed") == seed and meta.get("run", run_identity) == run_identity


def _read_meta(path: Path) -> dict:
    try:
        return read_checkpoint(path)["meta"]
    except InputError:
        return {}


def write_config_record(text: str, path: Path, fallback_directory: Path) -> None:
    """Replace only an unedited record. Beside any other file, the record goes to `fallback_directory`."""
    if path.exists():
        header, _, body = path.read_text("utf-8", "replace").partition("\n")
        if header != _create_header(body):
            path = fallback_directory / path.name
    with atomic_path(path) as temp_path:
        temp_path.write_text(f"{_create_header(text)}\n{text}", "utf-8")


def _create_header(body: str) -> str:
    digest = compute_digest(body)
    return f"# Recorded by mmsod train, which replaces this file unless you edit it. Digest: {digest}"


def write_split_lists(
    names_by_list: Mapping[str, Iterable[str]], directory: Path, fallback_directory: Path
) -> None:
    """Beside a file of the same name and other content, a list goes to `fallback_directory`."""
    for list_name, names in names_by_list.items():
        content = "".join(f"{name}\n" for name in sorted(set(names))).encode(errors="surrogateescape")
        path = directory / f"{re.sub(r'[^\w.-]', '_', list_name)}.txt"
        is_other_file = path.exists() and path.read_bytes() != content
        write_bytes(fallback_directory / path.name if is_other_file else path, content)
