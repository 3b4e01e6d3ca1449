import argparse
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from mmsod.bundled_models import DEFAULT_MODEL
from mmsod.cli.batch import DONE, FAILED, SKIPPED, BatchRun
from mmsod.cli.jobs import Job, plan_jobs
from mmsod.cli.options import MODEL_HELP, add_engine_options, add_input_size_option, parse_model
from mmsod.errors import InputError
from mmsod.inference.predictor import Predictor
from mmsod.inference.rendering import OPTIONS, OUTPUTS, Rendering, parse_option
from mmsod.inference.video import FRAMES_SUFFIX
from mmsod.io.containers import has_video_signature
from mmsod.io.files import get_suffix
from mmsod.io.images import IMAGE_SUFFIXES
from mmsod.io.outputs import IMAGE_FORMATS, normalize_format
from mmsod.io.provenance import OverwriteGuard
from mmsod.io.video_writer import VIDEO_FORMATS
from mmsod.io.videos import VIDEO_SUFFIXES, is_video

_STANDARD_STREAM = Path("-")
_FORMATS = (*IMAGE_FORMATS, *VIDEO_FORMATS)
# From this many images on, the engine is tuned for throughput; and from this many, a GPU repays its start.
_MIN_THROUGHPUT_IMAGES, _MIN_GPU_IMAGES = 8, 100
_EXAMPLES = """examples:
  mmsod predict photo.jpg --output cutout -o cutout.png
  mmsod predict products/ --background white --crop --format jpg -o out
  mmsod predict call.mp4 --model portrait --background blur -o blurred.mp4
  mmsod predict street/ --model shadow --output overlay -o out --skip-existing
  cat photo.jpg | mmsod predict - --output cutout -o - > cutout.png"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EXAMPLES, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="images, directories and videos, or - for standard input",
    )
    add("-o", "--out", required=True, help="a directory; for one input also a file, or - for standard output")
    add("--output", choices=OUTPUTS, help="default: map, or cutout with --background")
    add("--background", metavar="B", help="behind the cut-out: a color, 'blur' or an image")
    add("--format", type=normalize_format, choices=_FORMATS, help="default: png for images, mp4 for videos")
    for name, option in OPTIONS.items():
        syntax: dict = (
            dict(metavar=option.metavar) if option.metavar else dict(action="store_const", const="true")
        )
        add(f"--{name.replace('_', '-')}", help=option.help, **syntax)
    add("--overwrite", action="store_true", help="also replace files that are not the same inputs' results")
    add("--skip-existing", action="store_true", help="skip inputs whose results are already there")
    add("--no-refine", action="store_true", help="upsample large images' maps bilinearly")
    add("--model", type=parse_model, default=DEFAULT_MODEL, metavar="M", help=MODEL_HELP)
    add_input_size_option(parser)
    add("--tta", action="store_true", help="average with the mirrored image's map")
    add_engine_options(parser)


def run(args: argparse.Namespace) -> None:
    to_pipe = args.out == "-"
    with ExitStack() as stack:
        uses_pipes = to_pipe or _STANDARD_STREAM in args.inputs
        temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()) if uses_pipes else ".")
        inputs = [_spool_stdin(temp_directory) if path == _STANDARD_STREAM else path for path in args.inputs]
        target = (
            _get_piped_target(args, inputs, temp_directory) if to_pipe else _get_named_target(args, inputs)
        )
        format = normalize_format(get_suffix(target)) if target else args.format
        rendering = _create_rendering(args, format)
        jobs = (
            [_create_single_job(inputs[0], target)]
            if target
            else _create_directory_jobs(inputs, Path(args.out), format, rendering)
        )
        _run_jobs(args, jobs, rendering)
        if to_pipe:
            with jobs[0].target.open("rb") as result:
                shutil.copyfileobj(result, sys.stdout.buffer)


def _spool_stdin(directory: Path) -> Path:
    """Standard input as a file, since videos are read by seeking."""
    path = directory / "stdin"
    with path.open("w+b") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
        file.seek(0)
        suffix = ".mp4" if has_video_signature(file.read(12)) else ".png"  # both readers go by the content
    return path.rename(path.with_suffix(suffix))


def _is_one_file(inputs: list[Path]) -> bool:
    return len(inputs) == 1 and not inputs[0].is_dir()


def _get_piped_target(args: argparse.Namespace, inputs: list[Path], temp_directory: Path) -> Path:
    if not _is_one_file(inputs):
        raise InputError("standard output takes the result of one image or video")
    if sys.stdout.isatty():
        raise InputError("standard output is a terminal: redirect it to a file or a pipe")
    default_format = "mp4" if is_video(inputs[0]) else "png"
    return temp_directory / f"result.{args.format or default_format}"


def _get_named_target(args: argparse.Namespace, inputs: list[Path]) -> Path | None:
    """The file that --out names, or None if it is a directory."""
    suffix = get_suffix(args.out)
    if not _is_one_file(inputs) or suffix not in IMAGE_SUFFIXES | VIDEO_SUFFIXES or Path(args.out).is_dir():
        return None
    if normalize_format(suffix) not in _FORMATS:
        raise InputError(f"{args.out}: mmsod writes {', '.join(_FORMATS)}")
    if args.format not in (None, normalize_format(suffix)):
        raise InputError(f"{args.out} is not in --format {args.format}")
    return Path(args.out)


def _create_rendering(args: argparse.Namespace, format: str | None) -> Rendering:
    image_format = format if format and format in IMAGE_FORMATS else "png"
    options = {
        name: parse_option(name, text) for name in OPTIONS if (text := getattr(args, name)) is not None
    }
    rendering = Rendering.create(args.output, image_format, args.background, **options)
    if format == "mp4" and rendering.is_transparent:
        raise InputError(
            "mp4 has no transparency: give a --background, choose webm, or name a directory for the frames"
        )
    return rendering


def _create_single_job(source: Path, target: Path) -> Job:
    job, format = Job(source, target, is_video(source)), normalize_format(get_suffix(target))
    if job.is_video != (format in VIDEO_FORMATS):
        type_name, formats = ("video", VIDEO_FORMATS) if job.is_video else ("still image", IMAGE_FORMATS)
        raise InputError(
            f"{source} is a {type_name}, so its format must be {' or '.join(formats)}, got {format}"
        )
    return job


def _create_directory_jobs(
    inputs: list[Path], out: Path, format: str | None, rendering: Rendering
) -> list[Job]:
    default_video_suffix = FRAMES_SUFFIX if rendering.is_transparent else ".mp4"
    jobs = plan_jobs(
        inputs, out, f".{rendering.format}", ".webm" if format == "webm" else default_video_suffix
    )
    out.mkdir(parents=True, exist_ok=True)
    return jobs


def _run_jobs(args: argparse.Namespace, jobs: list[Job], rendering: Rendering) -> None:
    has_video = any(job.is_video for job in jobs)
    is_small = len(jobs) < _MIN_GPU_IMAGES and not has_video
    predictor = Predictor(
        args.model,
        args.engine,
        args.precision,
        refine=not args.no_refine,
        throughput=len(jobs) >= _MIN_THROUGHPUT_IMAGES or has_video,
        device="cpu" if args.device == args.engine == "auto" and is_small else args.device,
        input_size=args.input_size,
        tta=args.tta,
    )
    guard = OverwriteGuard([args.model, args.background or "", *(job.source for job in jobs)], args.overwrite)
    start = time.perf_counter()
    counts = BatchRun(predictor, rendering, guard, args.skip_existing).run(jobs)
    seconds = time.perf_counter() - start
    summary = (
        f"{counts[DONE]} done, {counts[SKIPPED]} skipped, {counts[FAILED]} failed in {seconds:.1f} s "
        f"({counts[DONE] / seconds:.3g} per second) with {predictor.runtime.name}"
    )
    if counts[FAILED]:
        raise InputError(summary)
    print(summary, file=sys.stderr if args.out == "-" else sys.stdout)
