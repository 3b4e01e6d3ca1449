"""Decoding a JPEG that has all its pixels but no valid end marker, as viewers do."""

import io
import re

from PIL import Image

_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"
# The segments that can follow a scan: Huffman and quantization tables, a restart interval, another scan.
_INTER_SCAN_MARKERS = (0xC4, 0xDB, 0xDD, _START_OF_SCAN)
# A scan ends at a marker other than a restart, or at the zeros of a preallocated file.
_SCAN_END = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\x00{64}")


def recover_jpeg(data: bytes) -> bytes | None:
    """Return the file with an end marker after its last scan, or None if any pixel is missing.

    The decoder pads a short scan silently. So the scan is complete only if two paddings give the same pixels.
    """
    scans = data[: _find_end_of_scans(data)]
    try:
        first, second = (
            Image.open(io.BytesIO(scans + padding * 256 + _END_OF_IMAGE)).tobytes()
            for padding in (b"\x00", b"\xb6")
        )
    except OSError:
        return None
    return scans + _END_OF_IMAGE if first == second and _has_final_scans(scans) else None


def _find_end_of_scans(data: bytes) -> int:
    offset, has_scan = 2, False
    while data[offset : offset + 1] == b"\xff" and offset + 4 <= len(data):
        marker = data[offset + 1]
        if has_scan and marker not in _INTER_SCAN_MARKERS:
            break
        offset += 2 + int.from_bytes(data[offset + 2 : offset + 4])
        if marker == _START_OF_SCAN:
            has_scan = True
            scan_end = _SCAN_END.search(data, offset)
            offset = scan_end.start() if scan_end else len(data)
    return offset


def _has_final_scans(scans: bytes) -> bool:
    """Whether every component has had its last coefficient at full precision, as a progressive file needs."""
    finished_components: set[int] = set()
    for header in re.finditer(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]([\x01-\x04])", scans):
        length = 2 * header[1][0]
        fields = scans[header.end() : header.end() + length + 3]
        if fields[length + 1 : length + 2] == b"\x3f" and fields[-1] & 0x0F == 0:
            finished_components.update(fields[:length:2])
    return len(finished_components) >= len(Image.open(io.BytesIO(scans)).getbands())
