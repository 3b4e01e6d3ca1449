import mmsod.compat  # noqa: F401
from mmsod.evaluation.metrics import BinaryMetric, PortraitMetric, SaliencyMetric, ShadowMetric

__all__ = ["BinaryMetric", "PortraitMetric", "SaliencyMetric", "ShadowMetric"]
