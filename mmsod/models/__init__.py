import mmsod.compat  # noqa: F401
from mmsod.models import attention, backbones, decode_heads, losses, preprocessor, segmentors

__all__ = ["attention", "backbones", "decode_heads", "losses", "preprocessor", "segmentors"]
