"""Writing videos that browsers play, with the input's frame times and audio."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from mmsod.errors import InputError
from mmsod.io.files import atomic_path, get_suffix
from mmsod.io.provenance import ProvenanceTag, seal_file
from mmsod.io.video_timeline import demux_continuously
from mmsod.io.videos import VIDEO_SUFFIXES, Frame, import_av, open_container


class _Format(NamedTuple):
    codec: str
    options: dict[str, str]
    container_options: dict[str, str]
    # The codecs that are copied as they are. Others go through the encoder.
    audio_codecs: tuple[str, ...]
    audio_encoder: str


# Without reordered frames, each packet has its own frame's time and duration.
VIDEO_FORMATS = {
    "mp4": _Format(
        "libx264",
        dict(preset="veryfast", crf="18", bf="0"),
        dict(movflags="+faststart"),
        ("aac", "mp3"),
        "aac",
    ),
    "webm": _Format(
        "libvpx-vp9",
        {"deadline": "realtime", "cpu-used": "6", "crf": "20", "b": "0", "row-mt": "1", "lag-in-frames": "0"},
        {},
        ("opus", "vorbis"),
        "libopus",
    ),
}
# A trimmed clip hides earlier audio before its start. Only the decoder's preroll is kept.
_AUDIO_PREROLL = Fraction(1, 5)
# MP4 has no code for MP3 at a lower sample rate.
_MIN_MP3_RATE = 16_000
_TIME_BASE = Fraction(1, 90_000)
# FFmpeg's numbers for BT.709's matrix, primaries and curve, and for the limited range.


def write_video(
    path: Path, frames: Iterable[Frame], tag: ProvenanceTag, audio_source: Path | None = None
) -> None:
    """H.264 in MP4, or VP9 in WebM, which keeps alpha. Frames are gray, RGB or RGBA."""
    av, name = import_av(), get_suffix(path)[1:]
    format, frames = VIDEO_FORMATS[name], iter(frames)
    first = next(frames)
    try:
        with atomic_path(path) as temp_path:
            with ExitStack() as stack:
                # By name, since FFmpeg reopens the file to move the index to its start.
                output = stack.enter_context(
                    av.open(_to_file_url(temp_path), "w", name, format.container_options)
                )
                if name == "webm":
                    output.metadata["comment"] = str(tag)
                video_stream = _add_video_stream(output, format, first)
                audio = _AudioWriter(output, format, audio_source, stack)
                _encode_frames(output, video_stream, itertools.chain([first], frames), audio)
            with temp_path.open("r+b") as file:
                if name == "mp4":  # a comment would lie behind an index of any length
                    text = str(tag).encode()
                    file.seek(0, os.SEEK_END)
                    file.write((8 + len(text)).to_bytes(4, "big") + b"free" + text)
                seal_file(file)
    except av.FFmpegError as error:
        raise InputError(f"{path}: could not be written: {error.strerror}") from None


def list_dropped_streams(source: Path) -> list[str]:
    """Describe the streams of `source` that `write_video` does not carry over."""
    if get_suffix(source) not in VIDEO_SUFFIXES:
        return []
    with open_container(source) as container:
        streams = container.streams
        counts = {
            "subtitle": len(streams.subtitles),
            "further video": len(streams.video) - 1,
            "undecodable audio": sum(not track.codec_context for track in streams.audio),
        }
    return [f"{count} {stream_type} stream(s)" for stream_type, count in counts.items() if count]


def _to_file_url(path: Path) -> str:
    return f"file:{path.absolute()}"


def _pad_to_even_size(pixels: np.ndarray) -> np.ndarray:
    """The codecs halve the color's resolution."""
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        return cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(pixels)


def _add_video_stream(output: Any, format: _Format, first: Frame) -> Any:
    pixels = _pad_to_even_size(first.pixels)
    rate = (1 / first.duration).limit_denominator(1001)
    stream = output.add_stream(format.codec, rate=min(max(rate, 1), 240), options=format.options)
    codec = stream.codec_context
    codec.height, codec.width = pixels.shape[:2]
    codec.pix_fmt = "yuva420p" if pixels.shape[2:] == (4,) else "yuv420p"
    stream.time_base = codec.time_base = _TIME_BASE
    enums = import_av().video.reformatter
    codec.colorspace, codec.color_range = enums.Colorspace.ITU709, enums.ColorRange.MPEG
    codec.color_primaries, codec.color_trc = enums.ColorPrimaries.BT709, enums.ColorTrc.BT709
    return stream


def _encode_frames(output: Any, stream: Any, frames: Iterator[Frame], audio: "_AudioWriter") -> None:
    av = import_av()
    converter, durations = av.video.reformatter.VideoReformatter(), deque[int]()

    def write(packets: list) -> None:
        for packet in packets:
            packet.duration = durations.popleft()
            audio.write_until(packet.pts * _TIME_BASE)
            output.mux(packet)

    for pixels, time, duration in frames:
        pixels = _pad_to_even_size(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels)
        frame = av.VideoFrame.from_numpy_buffer(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
        frame = converter.reformat(
            frame, format=stream.codec_context.pix_fmt, dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
        durations.append(round(duration / _TIME_BASE))
        write(stream.encode(frame))
    write(stream.encode(None))
    audio.write_until(None)


def _can_copy(track: Any, format: _Format) -> bool:
    codec_name = track.codec_context.codec.canonical_name
    return codec_name in format.audio_codecs and (
        codec_name != "mp3" or track.codec_context.sample_rate >= _MIN_MP3_RATE
    )


def _drop_overlaps(packets: Iterator[Any]) -> Iterator[Any]:
    """Where two recordings meet, their audio can overlap. Muxers reject a timestamp that goes back."""
    last_timestamps: dict[int, int] = {}
    for packet in packets:
        if packet.dts > last_timestamps.get(packet.stream.index, packet.dts - 1):
            last_timestamps[packet.stream.index] = packet.dts
            yield packet


class _AudioWriter:
    """The source's audio streams, muxed in step with the video stream."""

    def __init__(self, output: Any, format: _Format, source: Path | None, stack: ExitStack) -> None:
        self._output, self._last_time = output, Fraction(-1)
        self._packets: Iterator[Any] = iter(())
        self._ends: dict[int, Fraction] = {}  # how far each track is decoded, in seconds
        if source is None or get_suffix(source) not in VIDEO_SUFFIXES:
            return
        # Opened apart, so that the writer's own errors are not taken for the source's.
        opened = open_container(source)
        container = opened.__enter__()
        stack.callback(opened.__exit__, None, None, None)
        tracks = [track for track in container.streams.audio if track.codec_context]
        self._copied = {track.index for track in tracks if _can_copy(track, format)}
        self._streams = {track.index: self._add_track(track, format) for track in tracks}
        for track in tracks:
            stream = self._streams[track.index]
            stream.disposition = track.disposition
            stream.metadata.update(
                {key: track.metadata[key] for key in ("language",) if key in track.metadata}
            )
        if tracks:
            packets = (
                packet for packet in demux_continuously(container) if packet.stream.index in self._streams
            )
            self._packets = _drop_overlaps(self._convert_packets(packets))

    def _add_track(self, track: Any, format: _Format) -> Any:
        if track.index in self._copied:
            return self._output.add_stream_from_template(track)
        layout = {1: "mono", 6: "5.1"}.get(track.codec_context.channels, "stereo")
        return self._output.add_stream(
            format.audio_encoder,
            rate=48_000,
            layout=layout,
            bit_rate=80_000 * min(track.codec_context.channels, 3),
        )

    def _convert_packets(self, packets: Iterator[Any]) -> Iterator[Any]:
        for packet in packets:
            index = packet.stream.index
            if index not in self._copied:
                yield from self._reencode_packet(packet)
            elif packet.dts is not None and packet.dts * packet.time_base > -_AUDIO_PREROLL:
                packet.stream = self._streams[index]
                yield packet
        for index in self._streams.keys() - self._copied:
            yield from self._streams[index].encode(None)

    def _reencode_packet(self, packet: Any) -> Iterator[Any]:
        index, time_base = packet.stream.index, packet.stream.time_base
        for samples in packet.decode():
            if samples.pts is None:  # as in the samples that a decoder holds back to the end
                samples.pts, samples.time_base = round(self._ends.get(index, 0) / time_base), time_base
            self._ends[index] = samples.pts * time_base + Fraction(samples.samples, samples.sample_rate)
            yield from self._streams[index].encode(samples)

    def write_until(self, time: Fraction | None) -> None:
        while time is None or self._last_time <= time:
            packet = next(self._packets, None)
            if packet is None:
                return
            self._last_time = packet.dts * packet.time_base
            self._output.mux(packet)
