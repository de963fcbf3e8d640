"""Where a run came from: the command, library versions and the git commit."""

import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rlrun.core.secrets import masked
from rlrun.core.version import __version__
from rlrun.system import shell
from rlrun.system.cpu import vector_features
from rlrun.system.process import command_arguments

_LIBRARIES = ("gymnasium", "numpy", "torch", "numba", "llvmlite", "hydra-core", "safetensors")

# These count only where they are in use: each module, and the packages that may provide it.
_OPTIONAL_LIBRARIES = {
    "mujoco": ("mujoco",),
    "ale_py": ("ale-py",),
    "Box2D": ("Box2D", "box2d-py"),
    "cv2": ("opencv-python-headless", "opencv-python"),
    "pandas": ("pandas",),
    "scipy.stats": ("scipy",),
    "sklearn": ("scikit-learn",),
    "networkx": ("networkx",),
}

# Each makes a library pick other instructions than the CPU alone would, which round otherwise.
_CPU_VARIABLES = (
    *("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX", "NUMBA_OPT", "NUMBA_BOUNDSCHECK"),
    *("NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES", "OPENBLAS_CORETYPE"),
    *("ATEN_CPU_CAPABILITY", "MKL_ENABLE_INSTRUCTIONS", "MKL_CBWR", "ONEDNN_MAX_CPU_ISA"),
    "DNNL_MAX_CPU_ISA",
)


def provenance() -> dict[str, Any]:
    """When a run began, and with what code and on what machine."""
    commit = _git("rev-parse", "HEAD")
    # Untracked files do not count, or `runs/` itself would make every checkout dirty.
    dirty = bool(_git("status", "--porcelain", "--untracked-files=no")) if commit else None
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shell.join(["rlrun", *map(masked, command_arguments())]),
        "git_commit": commit,
        "git_dirty": dirty,
    }


def versions(also: Iterable[str] = ()) -> dict[str, str]:
    """Of the libraries in use, and of those that `also` names."""
    found = {"rlrun": __version__, "python": platform.python_version()}
    in_use = [
        n for module, names in _OPTIONAL_LIBRARIES.items() if module in sys.modules for n in names
    ]
    for name in dict.fromkeys([*_LIBRARIES, *in_use, *also]):
        if name not in found:
            with suppress(importlib.metadata.PackageNotFoundError):
                found[name] = importlib.metadata.version(name)
    return found


def cpu_features() -> str:
    """Those that bear on arithmetic, and the variables that overrule them."""
    overruling = [f"{name}={os.environ[name]}" for name in _CPU_VARIABLES if name in os.environ]
    return " ".join(vector_features() + overruling)


def _git(*arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
