"""Surviving a fork. A child inherits an engine's objects but not its threads, so it hangs if it uses or
frees one.
"""

import ctypes
import os
import sys
import weakref
from typing import Any

_THREAD_OWNERS: weakref.WeakSet = weakref.WeakSet()
_inherited_modules: set[str] = set()


def retain_after_fork(owner: Any) -> None:
    _THREAD_OWNERS.add(owner)


def is_inherited(module: str) -> bool:
    """Whether this process was forked from one that had imported the library."""
    return module in _inherited_modules


def _handle_fork() -> None:
    _inherited_modules.update(name for name in ("openvino", "torch") if name in sys.modules)
    for owner in list(_THREAD_OWNERS):
        # A reference that not even the interpreter's exit gives up.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_handle_fork)
