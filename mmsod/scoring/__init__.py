"""The metrics' arithmetic and reports. Nothing here imports torch."""

from mmsod.scoring.scorer import Scorer

__all__ = ["Scorer"]
