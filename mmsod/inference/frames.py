"""What a video's frames get beyond a prediction: a fast matte, filtered over time."""

from collections.abc import Callable

from mmsod.inference.prediction import Prediction
from mmsod.inference.rendering import Rendering
from mmsod.io.images import ImageSource
from mmsod.matting.matte import compute_fast_matte
from mmsod.matting.temporal_filter import TemporalFilter


class FrameProcessor:
    """Takes one video's frames in order. `Predictor.create_frame_processor` returns one."""

    def __init__(self, predict: Callable[[ImageSource], Prediction], rendering: Rendering) -> None:
        self._predict, self._rendering = predict, rendering
        self._temporal_filter = TemporalFilter()

    def __call__(self, frame: ImageSource) -> Prediction:
        return self.filter_matte(self.add_matte(self._predict(frame)))

    def add_matte(self, prediction: Prediction) -> Prediction:
        """This stage may run on any thread, in any order."""
        prediction = prediction.select_subject(self._rendering)
        if self._rendering.uses_matte and prediction.has_subject:
            prediction.matte = compute_fast_matte(prediction.map, prediction.threshold)
        return prediction

    def filter_matte(self, prediction: Prediction) -> Prediction:
        if prediction.matte is not None:
            prediction.matte = self._temporal_filter(prediction.image, prediction.matte)
        return prediction
