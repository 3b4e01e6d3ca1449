import mmsod.compat  # noqa: F401
from mmsod.engine.checkpoints import SafeCheckpointHook
from mmsod.engine.ema import FusedAnnealingEMA
from mmsod.engine.layer_decay import LayerDecayConstructor
from mmsod.engine.loop import ResumableTrainLoop
from mmsod.engine.optimizers import BFloat16OptimWrapper
from mmsod.engine.runner import SODRunner
from mmsod.engine.schedule import PiecewiseLR
from mmsod.engine.visualization_hook import PictureHook

__all__ = [
    "BFloat16OptimWrapper",
    "FusedAnnealingEMA",
    "LayerDecayConstructor",
    "PictureHook",
    "PiecewiseLR",
    "ResumableTrainLoop",
    "SODRunner",
    "SafeCheckpointHook",
]
