"""Demuxing onto one timeline that starts at zero and never jumps, for video and audio alike."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

# These formats have a running clock, which restarts where two recordings are concatenated.
_CLOCKED_FORMATS = ("mpeg", "mpegts", "flv")
# FFmpeg's limits, in seconds. A longer jump is a discontinuity.
_MAX_BACKWARD_JUMP, _MAX_FORWARD_JUMP = Fraction(1, 10), 10


def demux_continuously(container: Any) -> Iterator[Any]:
    """Yield the video and audio packets, with their timestamps shifted."""
    packets = container.demux([*container.streams.video, *container.streams.audio])
    if container.format.name not in _CLOCKED_FORMATS:
        yield from packets
        return
    timeline = _Timeline(-Fraction(container.start_time or 0, 1_000_000))
    for packet in packets:
        if packet.dts is not None:
            time_base = packet.time_base
            duration = (packet.duration or 0) * time_base
            shift = round(
                timeline.get_offset(packet.stream.index, packet.dts * time_base, duration) / time_base
            )
            packet.dts += shift
            if packet.pts is not None:
                packet.pts += shift
        yield packet


class _Timeline:
    """All streams take the same offset after a discontinuity, so that they stay synchronized."""

    def __init__(self, offset: Fraction) -> None:
        self._latest_offset = offset
        self._offsets: dict[int, Fraction] = {}
        self._end_times: dict[int, Fraction] = {}

    def get_offset(self, stream_index: int, time: Fraction, duration: Fraction) -> Fraction:
        offset = self._offsets.get(stream_index, self._latest_offset)
        if stream_index in self._end_times and self._is_jump(stream_index, time + offset):
            if offset == self._latest_offset:  # the first stream to reach this discontinuity
                self._latest_offset = self._end_times[stream_index] - time
            offset = self._latest_offset
        self._offsets[stream_index], self._end_times[stream_index] = offset, time + offset + duration
        return offset

    def _is_jump(self, stream_index: int, time: Fraction) -> bool:
        """A gap in one stream, while another continues, is none."""
        is_backward = time < self._end_times[stream_index] - _MAX_BACKWARD_JUMP
        return is_backward or time > max(self._end_times.values()) + _MAX_FORWARD_JUMP
