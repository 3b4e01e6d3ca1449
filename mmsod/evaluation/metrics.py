"""MMEngine metrics: thin adapters over `mmsod.scoring`."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmseg.registry import METRICS

from mmsod.errors import InputError
from mmsod.io.masks import compute_contour
from mmsod.io.outputs import quantize_map, write_bytes, write_png
from mmsod.io.provenance import OverwriteGuard, compute_content_digest
from mmsod.scoring.binary import measure_overlap
from mmsod.scoring.papers import get_paper_scores
from mmsod.scoring.scorer import Scorer, Statistics
from mmsod.scoring.tables import ImageScores, format_per_image_csv, to_text
from mmsod.tasks import PORTRAIT, SALIENCY, SHADOW
from mmsod.utils.parallel import count_usable_cores


def check_output(directory: str | Path, sample: dict, overwrite: bool) -> Path:
    """`directory/dataset/name.png`, rejected if it holds anything but this image's earlier result."""
    image = sample["img_path"]
    path = Path(
        directory, sample.get("dataset_name", ""), f"{sample.get('pair_name') or Path(image).stem}.png"
    )
    if path.exists():
        guard = OverwriteGuard([image, sample.get("seg_map_path", "")], overwrite)
        guard.check(image, compute_content_digest(image), path)
    return path


def save_output(directory: str | Path, sample: dict, pixels: np.ndarray, overwrite: bool) -> None:
    write_png(check_output(directory, sample, overwrite), pixels, compute_content_digest(sample["img_path"]))


class BinaryMetric(BaseMetric):
    """Scores the 8-bit map that it would save, on threads while the network runs, and keeps sums only.

    Args:
        by_set: Report each dataset separately, as `ECSSD/maxF`, rather than all samples together, as `maxF`.
            Together, saliency scores begin with IoU if any mask is empty.
        output_dir: Save probability maps there, as `<dataset>/<name>.png`.
        target: 'mask', or 'contour' to score against the mask's contour at the network's input size.
        contour_width: The width of that contour. By default, that of the pipeline's `ContourTarget`.
        metrics: The scores to report, in place of the task's.
        overwrite: Replace files in `output_dir` that are not the same images' earlier maps.
        paper: The name of a paper's config, whose published row is shown beside the measured one.
        per_image_file: Write each image's scores to this CSV file, with `paper` as the method.
        prefix: Put before each score's name in the log.
        keep_results: MMSeg's test script sets this along with `output_dir`; it has no effect.
    """

    task: str

    def __init__(
        self,
        by_set: bool = True,
        output_dir: str | None = None,
        target: str = "mask",
        keep_results: bool = False,
        prefix: str = "",
        metrics: Sequence[str] = (),
        overwrite: bool = False,
        paper: str = "",
        per_image_file: str | None = None,
        contour_width: int = 5,
    ) -> None:
        super().__init__(prefix=prefix or self.task)
        self.prefix = prefix
        if target not in ("mask", "contour"):
            raise InputError(f"target is 'mask' or 'contour', got {target!r}")
        self.by_set, self.output_dir, self.target = by_set, output_dir, target
        self.metrics, self.overwrite, self.paper = metrics, overwrite, paper
        self.per_image_file, self.contour_width = per_image_file, contour_width
        self._threads = min(count_usable_cores(), 8)
        self._reset_state()

    def _reset_state(self) -> None:
        self._scorers: dict[str, Scorer] = {}
        self._pending: deque[tuple[str, str, Future[Statistics]]] = deque()
        self._image_rows: list[ImageScores] = []
        self._pool: ThreadPoolExecutor | None = None
        self._seen = 0

    def _create_scorer(self) -> Scorer:
        return Scorer(self.task, metrics=self.metrics)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self._pool = self._pool or ThreadPoolExecutor(self._threads)
        for sample in data_samples:
            probabilities = sample["seg_logits"]["data"][0].float().cpu().numpy()
            mask = (sample["gt_sem_seg"]["data"][0] == 1).cpu().numpy().view(np.uint8)
            name = sample.get("dataset_name", "") if self.by_set else ""
            image_name = sample.get("pair_name") or Path(sample.get("img_path", "")).stem
            self._pending.append(
                (name, image_name, self._pool.submit(self._measure_sample, sample, probabilities, mask))
            )
            self._seen += 1
            self._accumulate_pending(self._threads)

    def _measure_sample(self, sample: dict, probabilities: np.ndarray, mask: np.ndarray) -> Statistics:
        probability_map = quantize_map(probabilities)
        if self.output_dir:
            save_output(self.output_dir, sample, probability_map, self.overwrite)
        if self.target == "contour":  # its width is in the network's pixels
            height, width = sample.get("img_shape", mask.shape)
            fractions = cv2.resize(mask.astype(np.float32), (width, height))
            mask = compute_contour((fractions > 0.5).view(np.uint8), self.contour_width)
        statistics = self._create_scorer().measure(probability_map, mask)
        if not self.by_set:
            statistics |= dict(
                IoU=measure_overlap(probability_map, mask)["IoU"], empty_masks=int(not mask.any())
            )
        return statistics

    def _accumulate_pending(self, max_pending: int) -> None:
        while len(self._pending) > max_pending:
            name, image_name, statistics = self._pending.popleft()
            scorer = self._scorers.setdefault(name, self._create_scorer())
            scorer.add_statistics(statistics.result())
            if self.per_image_file:
                self._image_rows.append(
                    ImageScores(self.paper, name, image_name, scorer.summarize(statistics.result()))
                )

    def evaluate(self, size: int) -> dict[str, float]:
        """Gathers through the process group; MMEngine's way needs a directory that all nodes share."""
        rank, world_size = get_dist_info()
        # The sampler evens out the ranks by repeating samples, at most one at the end of each.
        ends_with_a_repeat = world_size > 1 and rank + (self._seen - 1) * world_size >= size
        self._accumulate_pending(int(ends_with_a_repeat))
        if self._pool:
            self._pool.shutdown()
        metrics = self.compute_metrics(all_gather_object(self._scorers))
        if self.per_image_file:
            rows = sorted(
                (row for rows in all_gather_object(self._image_rows) for row in rows), key=lambda row: row[:3]
            )
            if rank == 0:
                write_bytes(Path(self.per_image_file), format_per_image_csv(rows).encode(errors="replace"))
        self._reset_state()
        return metrics

    def _get_scores(self, scorer: Scorer) -> dict[str, float]:
        """The first score selects `best.pth`. maxF is 0 for an empty mask, whatever is predicted there."""
        scores = scorer.scores()
        if scorer.sums.get("empty_masks") and not self.metrics and scorer.has_curves:
            return dict(IoU=scorer.get_means()["IoU"], **scores)
        return scores

    def compute_metrics(self, results: list[dict[str, Scorer]]) -> dict[str, float]:
        merged: dict[str, Scorer] = {}
        for scorers in results:
            for name, scorer in scorers.items():
                merged.setdefault(name, self._create_scorer()).add_statistics(scorer.sums, scorer.count)
        scores = {name: self._get_scores(scorer) for name, scorer in merged.items()}
        rows, published = {}, get_paper_scores(self.paper) if self.target == "mask" else {}
        for name, row in scores.items():
            rows[f"{name} ({merged[name].count} images)".lstrip()] = row
            if name in published:
                rows[f"{name} in the paper"] = published[name]
        print_log(f"\n{to_text(rows)}", "current")
        return {
            "/".join(filter(None, (self.prefix, name, metric))): value
            for name, row in scores.items()
            for metric, value in row.items()
        }


@METRICS.register_module()
class SaliencyMetric(BinaryMetric):
    """The F, MAE, S and E measures of the salient object benchmarks.

    Args:
        kwargs: Those of `BinaryMetric`.
    """

    task = SALIENCY.name


@METRICS.register_module()
class ShadowMetric(BinaryMetric):
    """The balanced error rate, and its two terms.

    Args:
        kwargs: Those of `BinaryMetric`.
    """

    task = SHADOW.name


@METRICS.register_module()
class PortraitMetric(BinaryMetric):
    """The mean IoU of the foreground.

    Args:
        kwargs: Those of `BinaryMetric`.
    """

    task = PORTRAIT.name
