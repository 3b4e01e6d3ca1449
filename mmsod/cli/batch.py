"""Running planned jobs: each failure is named, and the rest go on."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tqdm import tqdm

from mmsod.cli.jobs import Job
from mmsod.cli.messages import replace_parameter_names
from mmsod.errors import InputError
from mmsod.inference.predictor import Outcome, Predictor
from mmsod.inference.rendering import Rendering
from mmsod.inference.video import FRAMES_SUFFIX, convert_video, create_tag
from mmsod.io.outputs import write_bytes
from mmsod.io.provenance import OverwriteGuard, read_tag

DONE, SKIPPED, FAILED = "done", "skipped", "failed"
_PROGRESS: dict = dict(delay=1, mininterval=0.5, leave=False, disable=None)  # on a terminal only


@dataclass
class BatchRun:
    predictor: Predictor
    rendering: Rendering
    guard: OverwriteGuard
    skip_existing: bool = False

    def run(self, jobs: Sequence[Job]) -> Counter:
        """How many were done, skipped and failed."""
        waiting = [job for job in jobs if not (self.skip_existing and self._is_done(job))]
        images = [job for job in waiting if not job.is_video]
        outcomes = self.predictor.map_outcomes(
            (job.source for job in images),
            lambda index, outcome: _try_job(self._save_result, images[index], outcome),
        )
        counts = Counter(tqdm(outcomes, "Images", len(images), unit="image", **_PROGRESS))
        counts.update(_try_job(self._convert_video, job) for job in waiting if job.is_video)
        counts[SKIPPED] = len(jobs) - len(waiting)
        return counts

    def _is_done(self, job: Job) -> bool:
        """From the same input, with the same model and options. A directory's first frame is written last."""
        result = job.target / "000000.png" if job.target.suffix == FRAMES_SUFFIX else job.target
        try:
            return result.exists() and read_tag(result) == create_tag(
                self.predictor, job.source, self.rendering
            )
        except (InputError, OSError):  # running it will report the reason
            return False

    def _save_result(self, job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, InputError):
            raise outcome
        self.guard.check(job.source, outcome.origin.source, job.target)
        try:
            outcome = outcome.select_subject(self.rendering)
        except InputError as error:
            raise InputError(f"{job.source}: {error}") from None
        write_bytes(job.target, outcome.encode_as(self.rendering))
        if outcome.frame_count > 1:
            tqdm.write(
                f"{job.source}: only the first of its {outcome.frame_count} pages or frames was processed",
                file=sys.stderr,
            )
        if self.rendering.uses_matte and outcome.has_subject and outcome.is_empty(self.rendering):
            tqdm.write(f"{job.source}: no subject was found, so the cut-out is empty", file=sys.stderr)

    def _convert_video(self, job: Job) -> None:
        track_progress = partial(tqdm, desc=ascii(job.source.name)[1:-1], unit=" frames", **_PROGRESS)
        convert_video(self.predictor, job.source, job.target, self.rendering, self.guard, track_progress)


def _try_job(action: Callable[..., None], job: Job, *arguments: object) -> str:
    try:
        action(job, *arguments)
    except InputError as error:
        tqdm.write(replace_parameter_names(str(error)), file=sys.stderr)
    except OSError as error:
        tqdm.write(f"{job.source}: could not write {job.target}: {error.strerror or error}", file=sys.stderr)
    else:
        return DONE
    return FAILED
