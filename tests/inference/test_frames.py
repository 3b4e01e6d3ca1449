"""Live frames, and predictions in notebooks."""

import io

import numpy as np
import pytest
from PIL import Image

from mmsod import InputError, Prediction, Predictor
from mmsod.scoring import Scorer
from tests.helpers import create_disc, paint_mask, read_pixels, run_cli


def test_frame_processor_gives_the_commands_frames(export, tmp_path):
    noise = np.random.default_rng(0).integers(0, 4, (5, 120, 160, 3), np.uint8)
    frames = paint_mask(create_disc()) + noise
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.png", save_all=True, append_images=rest, duration=100)
    run_cli("predict", tmp_path / "a.png", "--model", export, "--output", "cutout", "-o", tmp_path / "out")

    predictor, buffer = Predictor(export, throughput=True), np.empty_like(frames[0])
    process_frame, predictions = predictor.create_frame_processor(), []
    for frame in frames:
        buffer[:] = frame
        predictions.append(process_frame(buffer))
    for index, prediction in enumerate(predictions):
        np.testing.assert_array_equal(
            prediction.cutout, read_pixels(tmp_path / f"out/a.frames/{index:06d}.png")
        )
    assert not np.array_equal(predictions[-1].alpha, predictor.create_frame_processor()(frames[-1]).alpha)


def test_prediction_displays_as_its_cutout():
    prediction = Prediction(paint_mask(create_disc()), np.float32(create_disc()))
    assert repr(prediction) == "<Prediction 160x120, 14.7% foreground>"
    np.testing.assert_array_equal(Image.open(io.BytesIO(prediction._repr_png_())), prediction.cutout)


def test_scorer_takes_predictions_and_float_maps():
    prediction = Prediction(paint_mask(create_disc()), np.float32(0.1 + 0.8 * create_disc(across=0.45)))
    scorers = [Scorer() for _ in range(3)]
    for scorer, value in zip(scorers, (prediction.map_bytes, prediction, prediction.map.astype(float))):
        scorer.add(value, create_disc())
    assert scorers[0].scores() == scorers[1].scores() == scorers[2].scores()
    with pytest.raises(InputError, match=r"range \[0, 1\]"):
        scorers[0].add(255 * prediction.map, create_disc())
