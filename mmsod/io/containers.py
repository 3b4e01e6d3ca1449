"""Parsing a video container's outer structure. FFmpeg reads a truncated file without reporting an error."""

import os
from typing import BinaryIO

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"wide", b"free", b"mdat")
_MATROSKA, _RIFF, _WMV = b"\x1a\x45\xdf\xa3", b"RIFF", b"\x30\x26\xb2\x75"
_MATROSKA_SEGMENT, _TRANSPORT_STREAM = b"\x18\x53\x80\x67", b"G"
# Longer than the padding in a packet of WMV or MPEG.
_ZERO_TAIL_LENGTH = 2**14


def has_video_signature(start: bytes) -> bool:
    """By a file's first twelve bytes. HEIC and AVIF images begin as an MP4 does."""
    if start[4:8] in _MP4_FIRST_BOXES:
        return not start[8:].startswith((b"avi", b"hei", b"hev", b"mif", b"msf"))
    return start.startswith((_MATROSKA, _WMV, b"\0\0\x01\xba", b"FLV", b"OggS")) or start[8:] == b"AVI "


def is_truncated(file: BinaryIO) -> bool:
    """Whether an MP4, QuickTime, Matroska, WMV or AVI file ends inside a part whose length it states."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if start[4:] in _MP4_FIRST_BOXES:
        end = _find_mp4_end(file, size)
    elif start.startswith(_MATROSKA):
        end = _find_matroska_end(file, size)
    elif start.startswith(_WMV):
        end = _find_wmv_end(file, size)
    else:
        end = int.from_bytes(start[4:], "little") + 8 if start.startswith(_RIFF) else size
    # An MP4 can end in uncompressed silence. Its decoder reports zeros in place of frames.
    is_incomplete = end > size or (
        start.startswith((_RIFF, _WMV, _TRANSPORT_STREAM)) and _is_zero_filled(file, end)
    )
    file.seek(0)
    return is_incomplete


def _find_mp4_end(file: BinaryIO, size: int) -> int:
    """Phones append data of their own, so only the boxes that hold the clip count."""
    offset = 0
    while offset + 8 <= size:
        file.seek(offset)
        header = file.read(16)
        length = int.from_bytes(header[:4], "big")
        length = int.from_bytes(header[8:], "big") if length == 1 else length
        if length < 8 or (offset + length > size and header[4:8] not in (b"mdat", b"moof", b"moov")):
            return size
        offset += length
    return offset


def _find_wmv_end(file: BinaryIO, size: int) -> int:
    """Of the first two, which are the header and the frames. Each states its length after a 16-byte name."""
    offset = 0
    for _ in range(2):
        file.seek(min(offset + 16, size))
        offset += int.from_bytes(file.read(8), "little")
    return offset


def _find_matroska_end(file: BinaryIO, size: int) -> int:
    """Walks the segment's elements, and those inside any whose length a live recording left unknown."""
    offset = segment_end = 0
    while offset < size:
        file.seek(offset)
        header = file.read(12).ljust(12, b"\xff")
        name_bytes = 9 - header[0].bit_length()
        length_bytes = 9 - header[name_bytes].bit_length()
        if name_bytes > 4 or length_bytes > 8:
            # Padding after the segment, or inside it the zeros of an interrupted, preallocated download.
            return size + 1 if offset < segment_end else size
        unknown = 2 ** (7 * length_bytes) - 1
        length = int.from_bytes(header[name_bytes : name_bytes + length_bytes], "big") & unknown
        length = 0 if length == unknown else length
        offset += name_bytes + length_bytes
        if header.startswith(_MATROSKA_SEGMENT):
            segment_end = offset + length
        else:
            offset += length
    return max(offset, segment_end)


def _is_zero_filled(file: BinaryIO, end: int) -> bool:
    """Whether the bytes before `end` are zeros, as in a preallocated file whose download was interrupted."""
    file.seek(max(end - _ZERO_TAIL_LENGTH, 0))
    return file.read(_ZERO_TAIL_LENGTH) == bytes(_ZERO_TAIL_LENGTH)
