"""What a built dataset holds: whether there is anything to learn, and a digest that survives a move."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmsod.data.pairs import sample_evenly
from mmsod.datasets import PairDataset
from mmsod.errors import InputError

_HASHED_FILE_COUNT = 32


def iterate_source_datasets(dataset: Any) -> Iterator[Any]:
    """The datasets that read files, below any wrappers."""
    inner = vars(dataset).get("datasets") or ([dataset.dataset] if "dataset" in vars(dataset) else [])
    for child in inner:
        yield from iterate_source_datasets(child)
    if not inner:
        yield dataset


def list_samples(dataset: Any) -> list[dict]:
    sources = [source for source in iterate_source_datasets(dataset) if hasattr(source, "get_data_info")]
    return [source.get_data_info(index) for source in sources for index in range(len(source))]


def check_masks_have_both_classes(dataset: Any) -> None:
    """Reads masks until it has met both classes, which the first one usually has."""
    seen: set[int] = set()
    for source in iterate_source_datasets(dataset):
        if not isinstance(source, PairDataset):
            return
        for index in range(len(source)):
            seen.update(source.get_cat_ids(index))
            if len(seen) > 1:
                return
    raise InputError(
        f"every training mask is {'full' if 1 in seen else 'empty'}, so there is nothing to learn. Masks "
        "show the subject in white on black: `mmsod check-data` draws how yours are read"
    )


def compute_data_digest(dataset: Any) -> str:
    """Of every file's size, and of some files' bytes. Paths are not included."""
    samples = list_samples(dataset)
    paths = [sample[key] for sample in samples for key in ("img_path", "seg_map_path") if sample.get(key)]
    files = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
    classes = sorted({sample["pair"].classes for sample in samples if "pair" in sample})
    digest = hashlib.sha256(repr([len(samples), classes, *map(os.path.getsize, files)]).encode())
    for path in sample_evenly(files[::2], _HASHED_FILE_COUNT) + sample_evenly(
        files[1::2], _HASHED_FILE_COUNT
    ):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:32]
