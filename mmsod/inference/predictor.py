"""From images to maps, masks and cut-outs."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from PIL import Image

from mmsod.bundled_models import BUNDLED_MODELS, DEFAULT_MODEL
from mmsod.errors import InputError
from mmsod.inference import video
from mmsod.inference.frames import FrameProcessor
from mmsod.inference.prediction import PIXELS_IN_FLIGHT, Prediction
from mmsod.inference.rendering import Background, Rendering, check_threshold
from mmsod.inference.runtimes.base import Runtime
from mmsod.inference.runtimes.factory import check_fork_support, open_runtime
from mmsod.io.images import DecodedImage, Encoded, ImageSource, decode_image, detach_source, read_header_size
from mmsod.io.provenance import OverwriteGuard, ProvenanceTag, compute_content_digest, compute_digest
from mmsod.matting.matte import Matting, compute_matte
from mmsod.paths import find_model
from mmsod.tasks import TASKS
from mmsod.utils.parallel import count_usable_cores, map_in_threads

Outcome = Prediction | InputError


class Predictor:
    """Runs a model on the fastest path that keeps its scores. It is safe to share, pickle and fork.

    Args:
        model: A bundled model's name, a checkpoint, a packed file, an `.onnx` export, or
            `hf://USER/REPO/FILE`.
        engine: 'auto', 'openvino', 'onnxruntime' or 'torch'.
        precision: 'auto', or 'float32' to rule out half precision and TF32.
        refine: Make the maps of large images follow the image's edges rather than the network's grid.
        throughput: Tune the engine for many images at once rather than for one image's latency.
        device: 'auto', 'cpu', 'cuda' or 'cuda:N'.
        threshold: The probability above which a pixel is foreground. By default, the model's own.
        input_size: The network's (width, height), in place of its config's. Exports have a fixed one.
        tta: Average each map with that of the mirrored image, at twice the cost.
        matting: A function from an RGB image, its map and the threshold to a uint8 alpha channel, in place
            of closed-form matting. It is not applied to shadows or to video frames.
    """

    def __init__(
        self,
        model: str | os.PathLike = DEFAULT_MODEL,
        engine: str = "auto",
        precision: str = "auto",
        refine: bool = True,
        throughput: bool = False,
        device: str = "auto",
        threshold: float | None = None,
        input_size: tuple[int, int] | None = None,
        tta: bool = False,
        matting: Matting | None = None,
    ) -> None:
        check_threshold(threshold)
        device = str(device)
        self._input_size, self.tta, self._matting = input_size, tta, matting
        path = find_model(model)
        self._path = path.absolute()
        self._runtimes = {os.getpid(): open_runtime(path, engine, precision, throughput, device, input_size)}
        self._open_locks: dict[int, threading.Lock] = {}
        self.spec, self.refine = self.runtime.spec, refine
        self.threshold = threshold or self.spec.threshold
        self._model_digest = _compute_sampled_digest(self._path)
        is_bundled = model in BUNDLED_MODELS and not os.path.isfile(model)
        self._arguments = (model if is_bundled else self._path, engine, precision, throughput, device)

    def __reduce__(self) -> tuple:
        model, engine, precision, throughput, device = self._arguments
        return type(self), (
            model,
            engine,
            precision,
            self.refine,
            throughput,
            device,
            self.threshold,
            self._input_size,
            self.tta,
            self._matting,
        )

    @property
    def runtime(self) -> Runtime:
        """After a fork, a new one on ONNX Runtime: the parent's would hang, and so would a new OpenVINO."""
        process = os.getpid()
        if process not in self._runtimes:
            check_fork_support()
            with self._open_locks.setdefault(process, threading.Lock()):
                if process not in self._runtimes:
                    self._runtimes[process] = open_runtime(
                        self._path, "onnxruntime", "auto", False, "cpu", self._input_size
                    )
        return self._runtimes[process]

    @property
    def settings_digest(self) -> str:
        # Defaults are left out, so that outputs of earlier releases keep their digests.
        options = filter(None, (self._input_size, self.tta, self._matting is not None))
        return compute_digest(self._model_digest, self.refine, self.threshold, *options)

    @overload
    def __call__(self, images: ImageSource) -> Prediction: ...

    @overload
    def __call__(self, images: list | tuple) -> list[Prediction]: ...

    def __call__(self, images: Any) -> Prediction | list[Prediction]:
        """One image gives one `Prediction`, and a list of them gives a list.

        An image is a path, encoded bytes, an open binary file, a Pillow image or an RGB array.
        """
        is_one = isinstance(images, str | Encoded | np.ndarray | Mapping) or hasattr(images, "read")
        if is_one or not isinstance(images, Iterable):
            return _raise_if_error(0, self._predict_batch([_detach_or_error(images, copy=False)])[0])
        return list(self.stream(images))

    @overload
    def stream(
        self, images: Iterable[ImageSource], on_error: Literal["raise"] = ...
    ) -> Iterator[Prediction]: ...

    @overload
    def stream(self, images: Iterable[ImageSource], on_error: Literal["yield"]) -> Iterator[Outcome]: ...

    def stream(self, images: Iterable[ImageSource], on_error: str = "raise") -> Iterator[Outcome]:
        """Predictions in order, with reading and running overlapped, in flat memory.

        With `on_error="yield"`, an input that cannot be read yields its `InputError`, and the rest continue.
        """
        if on_error not in ("raise", "yield"):
            raise InputError(f"on_error must be 'raise' or 'yield', got {on_error!r}")
        return self.map_outcomes(
            images, _raise_if_error if on_error == "raise" else lambda index, outcome: outcome
        )

    def predict_video(
        self,
        input_path: str | os.PathLike,
        output_path: str | os.PathLike,
        output: str | None = None,
        background: Background | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Write what `mmsod predict` does: an `.mp4`, a `.webm`, or a `.frames` directory of PNGs."""
        rendering = Rendering.create(output, "png", background, **options)
        guard = OverwriteGuard([self._path, Path(input_path)], overwrite)
        video.convert_video(self, Path(input_path), Path(output_path), rendering, guard)

    def map_outcomes[Result](
        self, images: Iterable[ImageSource], finish: Callable[[int, Outcome], Result]
    ) -> Iterator[Result]:
        """For mmsod's own use: `stream`, with `finish(index, outcome)` also run on the threads."""

        def process_batch(batch: _Batch) -> list:
            outcomes = self._predict_batch(batch.sources)
            return [finish(index, outcome) for index, outcome in enumerate(outcomes, batch.start)]

        # Two threads a core: one can read or write while the other waits for the engine.
        threads = min(2 * count_usable_cores(), 16)
        batches = _iterate_batches(images, self.runtime.batch_size)
        return itertools.chain.from_iterable(
            map_in_threads(process_batch, batches, threads, lambda batch: batch.memory_fraction)
        )

    def create_frame_processor(
        self, bounding_box: tuple[int, int, int, int] | None = None, largest_component: bool = False
    ) -> FrameProcessor:
        """Return a callable that takes one video's frames in order, and gives each a stable matte."""
        options = dict(bounding_box=bounding_box, largest_component=largest_component)
        return FrameProcessor(self._predict_copy, Rendering.create("cutout", "png", None, **options))

    def _predict_copy(self, frame: ImageSource) -> Prediction:
        """Capture loops reuse their frame buffer."""
        return self(detach_source(frame))

    def _predict_batch(self, sources: list) -> list[Outcome]:
        loaded = [_decode_or_error(source) for source in sources]
        pixels = [item[0].pixels for item in loaded if not isinstance(item, InputError)]
        maps = iter(self._compute_maps(pixels) if pixels else ())
        return [
            item if isinstance(item, InputError) else self._create_prediction(*item, next(maps))
            for item in loaded
        ]

    def _compute_maps(self, images: list[np.ndarray]) -> list[np.ndarray]:
        maps = self.runtime.compute_maps(images, self.refine)
        if not self.tta:
            return maps
        mirrored_maps = self.runtime.compute_maps([image[:, ::-1].copy() for image in images], self.refine)
        return [(plain + mirrored[:, ::-1]) / 2 for plain, mirrored in zip(maps, mirrored_maps)]

    def _create_prediction(
        self, image: DecodedImage, source_digest: str, probability_map: np.ndarray
    ) -> Prediction:
        return Prediction(
            image.pixels,
            probability_map,
            self.threshold,
            image.profile,
            source_rgba=image.rgba,
            has_subject=TASKS[self.spec.task].has_subject,
            matting=self._matting or partial(compute_matte, gain=self.spec.gain),
            dpi=image.dpi,
            frame_count=image.frame_count,
            origin=ProvenanceTag(source_digest, self.settings_digest),
        )


@dataclass
class _Batch:
    start: int
    sources: list = field(default_factory=list)
    memory_fraction: float = 0


def _iterate_batches(images: Iterable[ImageSource], size: int) -> Iterator[_Batch]:
    """Large images make short batches."""
    batch = _Batch(0)
    for index, image in enumerate(images, start=1):
        source = _detach_or_error(image, copy=True)
        batch.sources.append(source)
        batch.memory_fraction += _count_pixels(source) / PIXELS_IN_FLIGHT
        if len(batch.sources) == size or batch.memory_fraction > 0.25:
            yield batch
            batch = _Batch(index)
    if batch.sources:
        yield batch


def _detach_or_error(source: Any, copy: bool) -> Any:
    """Callers reuse frame buffers and close files as they go on, while the threads are still reading."""
    try:
        return detach_source(source, copy)
    except InputError as error:
        return error


def _count_pixels(source: Any) -> int:
    if isinstance(source, np.ndarray):
        return source.size // 3
    if isinstance(source, Image.Image):
        return source.width * source.height
    if _can_be_read_twice(source):
        with suppress(InputError):  # decoding it will report the reason
            height, width = read_header_size(source)
            return height * width
    return 0


def _decode_or_error(source: Any) -> tuple[DecodedImage, str] | InputError:
    if isinstance(source, InputError):
        return source
    try:
        image = decode_image(source)
    except InputError as error:
        return error
    return image, compute_content_digest(source) if _can_be_read_twice(source) else ""


def _can_be_read_twice(source: Any) -> bool:
    return isinstance(source, bytes) or (isinstance(source, str | os.PathLike) and os.path.isfile(source))


def _compute_sampled_digest(model: Path) -> str:
    """Of blocks throughout the file, which tell two trainings apart at a hundredth of the cost."""
    size, blocks = model.stat().st_size, []
    with model.open("rb") as file:
        for offset in range(0, size, size // 64 + 1):
            file.seek(offset)
            blocks.append(file.read(4096))
    return compute_content_digest(b"".join(blocks))


def _raise_if_error(index: int, outcome: Outcome) -> Prediction:
    if isinstance(outcome, InputError):
        raise outcome
    return outcome
