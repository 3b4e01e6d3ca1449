"""Visualizing predictions: image, mask and probability map side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from mmseg.structures import SegDataSample

from mmsod.evaluation.metrics import save_output
from mmsod.io.image_grid import draw_contact_sheet
from mmsod.io.images import read_image
from mmsod.io.outputs import quantize_map


def _draw_sample(sample: SegDataSample) -> np.ndarray:
    mask = (sample.gt_sem_seg.data[0] == 1).cpu().numpy() * np.uint8(255)
    probability_map = quantize_map(sample.seg_logits.data[0].float().cpu().numpy())
    group = (sample.get("pair_name", ""), [read_image(sample.img_path), mask, probability_map])
    return np.asarray(draw_contact_sheet([group], "Image, mask and prediction", tile=256))


@HOOKS.register_module()
class PictureHook(Hook):
    """Sends each validation's first `samples` predictions to the visualizer's backends.

    Args:
        samples: How many to draw in each validation.
        draw: In a test, send every prediction to the backends.
        show_dir: In a test, save every prediction's image there instead.
        overwrite: Replace files there that are not the same images' earlier images.
    """

    def __init__(
        self, samples: int = 4, draw: bool = False, show_dir: str | None = None, overwrite: bool = False
    ) -> None:
        self.samples, self.draw, self.show_dir, self.overwrite = samples, draw, show_dir, overwrite

    def before_val_epoch(self, runner: Runner) -> None:
        self._drawn = 0

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence) -> None:
        for sample in outputs[: self.samples - self._drawn]:
            runner.visualizer.add_image(f"val_{self._drawn}", _draw_sample(sample), runner.iter)
            self._drawn += 1

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence) -> None:
        for index, sample in enumerate(outputs):
            if self.show_dir:
                save_output(self.show_dir, sample.metainfo, _draw_sample(sample), self.overwrite)
            elif self.draw:
                runner.visualizer.add_image(f"test_{batch_idx}_{index}", _draw_sample(sample))
