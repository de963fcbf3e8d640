"""Ray runs only in network namespaces with no route out, which takes root and iproute2."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
IN_NAMESPACES = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ip") or os.geteuid() != 0, reason="needs root and `ip`"),
]


def on_two_hosts(hidden, *command):
    Path("runs").mkdir(exist_ok=True)
    return isolated(sys.executable, HERE / "two_hosts.py", *hidden, "--", *command)


def isolated(*command):
    Path("mine").mkdir(exist_ok=True)
    shutil.copy(HERE / "gated_env.py", "mine")
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
    }
    with Path("out.txt").open("w") as out:
        command = [*unshare, HERE / "isolated.sh", *command]
        return subprocess.Popen(command, env=env, stdout=out, stderr=out)


def ended(process):
    try:
        return process.wait(240), Path("out.txt").read_text()
    finally:
        process.kill()
