"""From a video file to its output."""

import logging
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from mmsod.errors import InputError
from mmsod.inference.frames import FrameProcessor
from mmsod.inference.prediction import PIXELS_IN_FLIGHT, Prediction, compute_settings_digest
from mmsod.inference.rendering import Rendering
from mmsod.io.files import get_suffix
from mmsod.io.outputs import encode_image
from mmsod.io.provenance import OverwriteGuard, ProvenanceTag, compute_content_digest
from mmsod.io.video_writer import VIDEO_FORMATS, list_dropped_streams, write_video
from mmsod.io.videos import Frame, is_video, read_frames
from mmsod.utils.parallel import map_in_threads

if TYPE_CHECKING:
    from mmsod.inference.predictor import Outcome, Predictor

FRAMES_SUFFIX = ".frames"
_FRAME_NAME = re.compile(r"\d{6,}\.png")
_LOGGER = logging.getLogger(__name__)


def create_tag(predictor: "Predictor", source: Path, rendering: Rendering) -> ProvenanceTag:
    if not source.is_file():
        raise InputError(f"{source}: unreadable: no such file")
    return ProvenanceTag(
        compute_content_digest(source), compute_settings_digest(predictor.settings_digest, rendering)
    )


def convert_video(
    predictor: "Predictor",
    source: Path,
    target: Path,
    rendering: Rendering,
    guard: OverwriteGuard,
    track_progress: Callable[[Iterator[Frame]], Iterable[Frame]] = iter,
) -> None:
    tag = create_tag(predictor, source, rendering)
    _check_video_options(source, target, rendering)
    frames = track_progress(read_frames(source))
    if target.suffix == FRAMES_SUFFIX:
        old_paths = [path for path in sorted(target.glob("*")) if _FRAME_NAME.fullmatch(path.name)]
        for path in old_paths:
            guard.check(source, tag.source, path)

        def encode_frame(prediction: Prediction) -> bytes:
            return encode_image(prediction.draw(rendering), "png", None, tag)

        results = _predict_frames(predictor, frames, rendering, encode_frame)
        return _replace_frames(target, old_paths, (content for content, *_ in results))

    guard.check(source, tag.source, target)
    drawn_frames = _predict_frames(
        predictor, frames, rendering, lambda prediction: prediction.draw(rendering)
    )
    write_video(target, (Frame(*frame) for frame in drawn_frames), tag, audio_source=source)
    if dropped_streams := list_dropped_streams(source):
        _LOGGER.warning("%s: not copied to the output: %s", source, ", ".join(dropped_streams))


def _check_video_options(source: Path, target: Path, rendering: Rendering) -> None:
    if not is_video(source):
        raise InputError(f"{source}: not a video or an animation")
    if rendering.crop or rendering.canvas_size:
        raise InputError(f"{source}: crop and canvas_size are for images, not videos")
    if target.suffix != FRAMES_SUFFIX and get_suffix(target)[1:] not in VIDEO_FORMATS:
        raise InputError(f"{target}: a video's output ends in .mp4, .webm or {FRAMES_SUFFIX}")
    if get_suffix(target) == ".mp4" and rendering.is_transparent:
        raise InputError(f"{target}: mp4 has no transparency. Give a background, or choose .webm")


def _replace_frames(directory: Path, old_paths: list[Path], contents: Iterable[bytes]) -> None:
    """The old frames stay until all the new ones exist, so that no directory mixes two clips."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as temp_directory:
        for index, content in enumerate(contents):
            Path(temp_directory, f"{index:06d}.png").write_bytes(content)
        directory.mkdir(exist_ok=True)
        for path in old_paths:
            path.unlink()
        for path in sorted(Path(temp_directory).iterdir(), reverse=True):
            path.replace(directory / path.name)


def _predict_frames[Result](
    predictor: "Predictor",
    frames: Iterable[Frame],
    rendering: Rendering,
    finish: Callable[[Prediction], Result],
) -> Iterator[tuple[Result, Fraction, Fraction]]:
    """For each frame in order: what `finish` makes of it on the threads, its time and its duration."""
    timings: deque[tuple[Fraction, Fraction]] = deque()

    def iterate_pixels() -> Iterator:
        for frame in frames:
            timings.append((frame.time, frame.duration))
            yield frame.pixels

    processor = FrameProcessor(predictor, rendering)

    def prepare_frame(index: int, outcome: "Outcome") -> Prediction:
        if isinstance(outcome, InputError):
            raise outcome
        return processor.add_matte(outcome)

    in_order = map(processor.filter_matte, predictor.map_outcomes(iterate_pixels(), prepare_frame))
    for result in map_in_threads(
        finish, in_order, get_memory_fraction=lambda prediction: prediction.map.size / PIXELS_IN_FLIGHT
    ):
        yield result, *timings.popleft()
