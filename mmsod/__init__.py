"""CPD and ITSD for MMSegmentation. Import `mmsod.plugin` to register them; this module stays light."""

import importlib
from typing import TYPE_CHECKING, Any

from mmsod.errors import InputError, MissingDataError, TrainingStopped

if TYPE_CHECKING:
    from mmsod.inference.prediction import Prediction
    from mmsod.inference.predictor import Predictor

__version__ = "0.2.0"
__all__ = ["InputError", "MissingDataError", "Prediction", "Predictor", "TrainingStopped", "__version__"]


def __getattr__(name: str) -> Any:
    if name in ("Prediction", "Predictor"):
        return getattr(importlib.import_module(f"mmsod.inference.{name.lower()}"), name)
    raise AttributeError(f"module 'mmsod' has no attribute {name!r}")
