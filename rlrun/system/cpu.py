"""The CPU's clock, and what a run records of the CPU, since another one may round otherwise."""

import functools
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

CPU_TICK = 1 / 64 if sys.platform == "win32" else 0.0  # the seconds that `process_time` counts in

_CPUINFO = Path("/proc/cpuinfo")


@functools.cache
def cpu_name() -> str:
    """With the system unless it is Linux, since each has a maths library of its own."""
    if sys.platform == "linux":
        return _field("model name") or platform.machine()
    name = platform.processor()
    if sys.platform == "darwin":  # where that is `arm` for every chip
        with suppress(OSError, subprocess.SubprocessError):
            name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    return f"{name.strip()}, on {platform.system()}"


def vector_features() -> list[str]:
    """Virtual machines with one CPU name differ in these."""
    if flags := (_field("flags") or _field("Features")).split():
        return sorted(f for f in flags if re.match("s?sse|avx|fma|f16c|amx|asimd|sve|bf16", f))
    found = np.show_config("dicts")["SIMD Extensions"]
    return [name.lower() for name in (*found["baseline"], *found.get("found", ()))]


def _field(name: str) -> str:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s*: (.*)", _CPUINFO.read_text(), re.MULTILINE):
            return found[1]
    return ""
