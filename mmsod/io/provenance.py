"""The provenance tag in each output, by which a later run tells it from a user's file.

A tag holds three digests: of the input's bytes, of the model and options, and of the output file itself.
Editors keep a file's metadata, so only the last shows that an output is unedited. A tag never holds a path.
"""

import hashlib
import io
import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mmsod.errors import OverwriteError

_DIGEST_LENGTH = 32
# Release 0.2 wrote no third digest, and 0.1 only the name, in a PNG's `Software` text or an MP4's `free` box.
_TAG = re.compile(rb"mmsod:([0-9a-f]*):([0-9a-f]*)(?::([0-9a-f]{32}))?;|^Software\0mmsod$|freemmsod$")
_SEARCH_LENGTH = 4096
_PNG_SIGNATURE, _PNG_CRC_SIZE = b"\x89PNG\r\n\x1a\n", 4


class ProvenanceTag(NamedTuple):
    source: str = ""
    settings: str = ""

    def __str__(self) -> str:
        """With a placeholder for the file's digest, which `seal_file` fills in."""
        return f"mmsod:{self.source}:{self.settings}:{'0' * _DIGEST_LENGTH};"


class Ownership(StrEnum):
    """Each value completes the sentence 'The file ...'."""

    UNEDITED = "is an unedited output"
    EDITED = "has been edited since mmsod wrote it"
    UNKNOWN = "is from an earlier release, which did not record whether it has been edited"
    FOREIGN = "is not mmsod's"


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def compute_content_digest(source: str | os.PathLike | bytes) -> str:
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]


def seal_file(file: BinaryIO) -> None:
    """Write the file's digest into its tag, in place."""
    found = _find_tag(file)
    if found is None:
        raise RuntimeError("the encoder did not store the provenance tag")
    offset, match = found
    file_digest = _compute_file_digest(file, offset + match.start(3))
    file.seek(0)
    is_png = file.read(len(_PNG_SIGNATURE)) == _PNG_SIGNATURE
    file.seek(offset + match.start(3))
    file.write(file_digest + b";")
    if is_png:
        file.write(zlib.crc32(b"tEXt" + match.string[: match.start(3)] + file_digest + b";").to_bytes(4))


def read_tag(path: Path) -> ProvenanceTag | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        found = _find_tag(file)
    return found and ProvenanceTag(*(part.decode() for part in found[1].groups(b"")[:2]))


def get_ownership(path: Path) -> Ownership:
    if not path.is_file():
        return Ownership.FOREIGN
    with path.open("rb") as file:
        found = _find_tag(file)
        if found is None:
            return Ownership.FOREIGN
        offset, match = found
        if not match[3]:
            return Ownership.UNKNOWN
        is_unedited = match[3] == _compute_file_digest(file, offset + match.start(3))
        return Ownership.UNEDITED if is_unedited else Ownership.EDITED


def is_unedited_output(path: Path) -> bool:
    return get_ownership(path) is Ownership.UNEDITED


def _compute_file_digest(file: BinaryIO, digest_offset: int) -> bytes:
    """Of every byte but the digest's own, its semicolon, and the checksum that follows them in a PNG."""
    hashed = hashlib.sha256()
    file.seek(0)
    _update_hash(hashed, file, digest_offset)
    end = file.seek(0, os.SEEK_END)
    start = file.seek(min(digest_offset + _DIGEST_LENGTH + 1 + _PNG_CRC_SIZE, end))
    _update_hash(hashed, file, end - start)
    return hashed.hexdigest()[:_DIGEST_LENGTH].encode()


def _update_hash(hashed: "hashlib._Hash", file: BinaryIO, length: int) -> None:
    for remaining in range(length, 0, -(2**20)):
        hashed.update(file.read(min(remaining, 2**20)))


def _find_tag(file: BinaryIO) -> tuple[int, re.Match[bytes]] | None:
    """Return the match, and the file offset of the region that it was found in."""
    for offset, region in _read_tag_regions(file):
        if match := _TAG.search(region):
            return offset, match
    return None


def _read_tag_regions(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """A PNG's text chunks, however large the profile before them, or the two ends of any other file."""
    file.seek(0)
    if file.read(len(_PNG_SIGNATURE)) != _PNG_SIGNATURE:
        for offset in (0, max(file.seek(0, os.SEEK_END) - _SEARCH_LENGTH, 0)):
            yield file.seek(offset), file.read(_SEARCH_LENGTH)
        return
    while len(header := file.read(8)) == 8 and header[4:] != b"IDAT":
        (length,) = struct.unpack(">I", header[:4])
        offset = file.tell()
        if header[4:] == b"tEXt":
            yield offset, file.read(min(length, _SEARCH_LENGTH))
        file.seek(offset + length + _PNG_CRC_SIZE)


class OverwriteGuard:
    """An input is never replaced. Other files are on request, or if they are the same input's output."""

    def __init__(self, inputs: Sequence[str | Path], overwrite: bool) -> None:
        self._inputs = {_get_identity(path) for path in inputs if os.path.exists(path)}
        self._overwrite = overwrite

    def check(self, source: str | Path, source_digest: str, target: Path) -> None:
        if not target.exists():
            return
        if _get_identity(target) in self._inputs:
            raise OverwriteError(
                f"{source}: the input {target} would be overwritten. Choose another `output_path`"
            )
        if self._overwrite:
            return
        tag, ownership = read_tag(target), get_ownership(target)
        if tag is None or ownership is not Ownership.UNEDITED:
            reason = str(ownership)
        elif not tag.source:
            reason = "does not record its input"
        elif tag.source != source_digest:
            reason = "is the result of a different input"
        else:
            return
        raise OverwriteError(
            f"{source}: {target} exists and {reason}. "
            "Choose another `output_path`, or add `overwrite=True` to replace it"
        )


def _get_identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
