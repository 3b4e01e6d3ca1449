"""What this machine can do, found without importing torch."""

import functools
import os
import platform
import re
from pathlib import Path


@functools.cache
def _read_cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def _has_extension(pattern: str) -> bool:
    """`ONEDNN_MAX_CPU_ISA` limits PyTorch's and OpenVINO's kernels to an older instruction set."""
    is_limited = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("SSE41", "AVX", "AVX2", "AVX512_CORE")
    return not is_limited and re.search(rf"\b({pattern})\b", _read_cpu_info()) is not None


def cpu_has_avx2() -> bool:
    return re.search(r"\bavx2\b", _read_cpu_info()) is not None


def cpu_has_bfloat16() -> bool:
    """Natively. Emulated bfloat16 is slower than float32."""
    return _has_extension("(avx512_|amx_)?bf16")


def cpu_has_vnni() -> bool:
    """Without these instructions, int8 kernels add pairs of products in 16 bits, which can saturate."""
    return _has_extension("avx512_vnni")


def get_cpu_name() -> str:
    name = re.search(r"model name\s*: (.*)", _read_cpu_info())
    return name[1] if name else platform.processor() or platform.machine()
