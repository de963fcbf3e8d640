"""Where a run came from: the command, library versions and the git commit."""

import importlib.metadata
import platform
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import rlrun

_LIBRARIES = ("gymnasium", "numpy", "torch", "numba", "hydra-core", "safetensors")


def provenance() -> dict[str, Any]:
    commit = _git("rev-parse", "HEAD")
    # Untracked files do not count, or `runs/` itself would make every checkout dirty.
    dirty = bool(_git("status", "--porcelain", "--untracked-files=no")) if commit else None
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(["rlrun", *sys.argv[1:]]),
        "git_commit": commit,
        "git_dirty": dirty,
    }


def versions() -> dict[str, str]:
    found = {"rlrun": rlrun.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return found


def cpu_name() -> str:
    try:
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    except OSError:
        found = None
    return found[1] if found else platform.machine()


def _git(*arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
