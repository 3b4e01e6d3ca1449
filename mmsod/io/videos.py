"""Reading videos and animated images as frames that look as players show them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mmsod.errors import InputError, UnreadableFileError, create_missing_package_error
from mmsod.io.containers import is_truncated
from mmsod.io.files import get_suffix
from mmsod.io.images import open_image
from mmsod.io.video_timeline import demux_continuously

VIDEO_SUFFIXES = frozenset(
    (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv")
    + (".mpg", ".mpeg", ".mts", ".m2ts")
)
_ANIMATED_SUFFIXES = (".gif", ".webp", ".png")
# Playlists are left out: they would make FFmpeg open other files.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg"
# FFmpeg's own VP8 and VP9 decoders ignore the alpha that WebM stores beside each frame.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class Frame(NamedTuple):
    pixels: np.ndarray
    """Upright RGB or RGBA uint8 values, with square pixels."""
    time: Fraction
    duration: Fraction


def is_video(path: Path) -> bool:
    """By its name, or as a GIF, WebP or PNG of several frames."""
    if get_suffix(path) in _ANIMATED_SUFFIXES and path.is_file():
        with suppress(InputError), open_image(path) as image:
            return image.format in ("GIF", "WEBP", "PNG") and image.is_animated
    return get_suffix(path) in VIDEO_SUFFIXES


def import_av() -> Any:
    try:
        import av
    except ModuleNotFoundError:
        raise create_missing_package_error("av") from None
    return av


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Any failure to read it inside the block becomes an error that names it."""
    av = import_av()
    try:
        # As a file, so that FFmpeg neither decodes the name nor takes it for a URL.
        with path.open("rb") as file:
            if is_truncated(file):
                raise UnreadableFileError(
                    f"{path}: truncated: the file ends before its last frame. Copy it again"
                )
            reader = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell)
            options = dict(format_whitelist=_CONTAINERS)
            with av.open(reader, "r", options=options) as container:
                yield container
    except (av.FFmpegError, OSError) as error:
        reason = (
            "not a video in a supported format, or damaged"
            if isinstance(error, av.FFmpegError)
            else error.strerror
        )
        raise UnreadableFileError(f"{path}: unreadable: {reason}") from None


def read_frames(path: Path) -> Iterator[Frame]:
    frames = _read_video_frames(path) if get_suffix(path) in VIDEO_SUFFIXES else _read_animation_frames(path)
    previous = next(frames, None)
    if previous is None:
        raise UnreadableFileError(f"{path}: unreadable: it has no frames")
    for frame in frames:
        if frame.time <= previous.time:  # some recorders repeat a time, which encoders reject
            frame = frame._replace(time=previous.time + Fraction(1, 1000))
        yield previous._replace(duration=frame.time - previous.time)
        previous = frame
    yield previous


def _read_animation_frames(path: Path) -> Iterator[Frame]:
    time = Fraction(0)
    with open_image(path) as image:
        # A PNG's first image can be a still for viewers that cannot animate.
        for index in range(int(image.info.get("default_image", 0)), image.n_frames):
            image.seek(index)
            pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            milliseconds = round(image.info.get("duration", 0))
            duration = Fraction(milliseconds if milliseconds > 10 else 100, 1000)  # as browsers do
            yield Frame(pixels, time, duration)
            time += duration


def _read_video_frames(path: Path) -> Iterator[Frame]:
    with open_container(path) as container:
        from mmsod.io.video_filters import FrameConverter

        stream = container.streams.best("video")
        if stream is None:
            raise UnreadableFileError(f"{path}: unreadable: it has no video stream")
        convert_frame = FrameConverter(stream)
        nominal_duration = 1 / Fraction(stream.guessed_rate or 25)
        time: Any = None
        last_gap = nominal_duration
        for frame, pts, duration_units in _decode_stream(container, stream):
            previous = time
            untimed = Fraction(0) if previous is None else previous + nominal_duration
            time = untimed if pts is None else pts * stream.time_base
            last_gap = time - previous if previous is not None and time > previous else last_gap
            # A browser's recording gives every frame a duration of one time base unit.
            duration = duration_units * stream.time_base if duration_units > 1 else last_gap
            yield Frame(convert_frame(frame), time, duration)


def _decode_stream(container: Any, stream: Any) -> Iterator[tuple[Any, int | None, int]]:
    """Yield each frame with its timestamp and duration."""
    decoder = stream.codec_context
    has_alpha = {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1"
    if has_alpha and decoder.name in _ALPHA_DECODERS:
        decoder = import_av().CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
    frame = None
    for packet in demux_continuously(container):
        if packet.stream.index != stream.index:
            continue
        if packet.size:
            for frame in decoder.decode(packet):
                yield frame, frame.pts, frame.duration
        elif frame is not None and packet.pts is not None:  # Theora's way to repeat a frame
            yield frame, packet.pts, packet.duration or 0
    for frame in decoder.decode(None):
        yield frame, frame.pts, frame.duration
