"""Which inputs `mmsod predict` reads, and where each one's result goes."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mmsod.errors import InputError
from mmsod.io.files import get_distinct_names, list_files, normalize_unicode
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.io.provenance import Ownership, get_ownership
from mmsod.io.videos import VIDEO_SUFFIXES, is_video


class Job(NamedTuple):
    source: Path
    target: Path
    is_video: bool


def plan_jobs(inputs: Sequence[Path], out: Path, image_suffix: str, video_suffix: str) -> list[Job]:
    """A directory keeps its tree below `out`, or below `out/<directory>` when there are several."""
    inputs = list({os.path.abspath(path): path for path in inputs}.values())
    directories = [path for path in inputs if path.is_dir()]
    prefixes = dict(zip(directories, get_distinct_names(directories) if len(directories) > 1 else [""]))
    output_paths: dict[Path, Path] = {}
    for path in inputs:
        if path not in prefixes:
            output_paths.setdefault(path, out / path.name)
            continue
        names = _list_inputs(path, out)
        if not names:
            raise InputError(f"{path}: no images or videos found")
        output_paths.update({path / name: out / prefixes[path].lstrip("/") / name for name in names})

    jobs = []
    for source, output_path in output_paths.items():
        has_frames = is_video(source)
        jobs.append(
            Job(source, output_path.with_suffix(video_suffix if has_frames else image_suffix), has_frames)
        )
    return _deduplicate_targets(jobs)


def _list_inputs(directory: Path, out: Path) -> list[str]:
    """Unedited results of earlier runs are no inputs, unless the directory holds nothing else."""
    names = list_files(directory, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
    originals = [name for name in names if not _is_result(directory / name)]
    return originals or [
        name for name in names if not (directory / name).resolve().is_relative_to(out.resolve())
    ]


def _is_result(path: Path) -> bool:
    with suppress(OSError):  # reading it will report the reason
        return get_ownership(path) in (Ownership.UNEDITED, Ownership.UNKNOWN)
    return False


def _deduplicate_targets(jobs: list[Job]) -> list[Job]:
    """`a.jpg` and `a.png` give `a.jpg.png` and `a.png.png`. Names that still clash are numbered."""

    def get_key(path: Path) -> str:  # as case-insensitive file systems compare names
        return normalize_unicode(str(path)).casefold()

    uses = Counter(get_key(job.target) for job in jobs)
    taken = {name for name, count in uses.items() if count == 1}
    distinct = []
    for source, target, has_frames in jobs:
        if uses[get_key(target)] > 1:
            suffix, number = target.suffix, 1
            target = target.with_name(source.name + suffix)
            while get_key(target) in taken:
                number += 1
                target = target.with_name(f"{source.name}-{number}{suffix}")
            taken.add(get_key(target))
        distinct.append(Job(source, target, has_frames))
    return distinct
