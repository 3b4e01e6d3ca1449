"""Reading torch's files with only tensors, plain data and MMEngine's log history allowed in them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

_ZIP_SIGNATURE = b"PK\x03\x04"


def safe_load(path: str | Path, map_location: Any = "cpu") -> Any:
    import torch

    from mmsod.utils.legacy_format import load_legacy_file

    with open(path, "rb") as file:
        if file.read(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
            return load_legacy_file(path)
    allowed = _get_log_history_globals()
    with torch.serialization.safe_globals([(value, name) for name, value in allowed.items()]):
        return torch.load(path, map_location, weights_only=True)


def describe_load_error(error: Exception) -> str:
    """Not torch's own message, which advises turning the safety off."""
    unsafe = re.search(r"(Unsupported (global|class)|Trying to load unsupported).*", str(error))
    return (
        f"it holds more than weights ({unsafe[0][:80]})" if unsafe else "it is damaged or of another format"
    )


def _get_log_history_globals() -> dict[str, Any]:
    from collections import Counter

    from mmengine.logging import HistoryBuffer

    def get_history_statistic(owner: Any, name: str) -> Any:
        # HistoryBuffer pickles its methods through getattr, which unrestricted would reach any code.
        if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
            raise ValueError(f"a checkpoint may not read the attribute {name!r}")
        return getattr(HistoryBuffer, name)

    dtypes = [type(np.dtype(type_)) for type_ in ("float32", "float64", "int32", "int64")]
    classes = [HistoryBuffer, Counter, np.ndarray, np.dtype, *dtypes]
    allowed: dict[str, Any] = {f"{type_.__module__}.{type_.__name__}": type_ for type_ in classes}
    allowed["builtins.getattr"] = get_history_statistic
    for core in ("core", "_core"):  # NumPy 1 and 2
        allowed[f"numpy.{core}.multiarray._reconstruct"] = np.zeros(0).__reduce__()[0]
        allowed[f"numpy.{core}.multiarray.scalar"] = np.float64(0).__reduce__()[0]
    return allowed
