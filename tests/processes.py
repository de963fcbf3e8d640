"""Starting and signalling processes as a user would, on any system."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rlrun.system.paths import ON_WINDOWS

# As a shell starts it. On Windows, Ctrl-C goes to all that share a console.
IN_A_TERMINAL = (
    {"creationflags": subprocess.CREATE_NO_WINDOW} if ON_WINDOWS else {"process_group": 0}
)
KILLED = signal.SIGTERM if ON_WINDOWS else -signal.SIGKILL  # exit codes
TERMINATED = 128 + (signal.SIGINT if ON_WINDOWS else signal.SIGTERM)

_PRESS = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
ignore = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda event: True)
kernel.SetConsoleCtrlHandler(ignore, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def windows_lacks(what):
    return pytest.mark.skipif(ON_WINDOWS, reason=f"Windows lacks {what}")


def symlink(target, link):
    with suppress(OSError):
        Path(link).symlink_to(target)
    if not Path(link).is_symlink():
        pytest.skip("Wine lacks symbolic links, and so does Windows without its developer mode")


def press_ctrl_c(process):
    if ON_WINDOWS:
        subprocess.run([sys.executable, "-c", _PRESS, str(process.pid)], capture_output=True)
    else:
        os.killpg(process.pid, signal.SIGINT)


def terminate(process):
    """Asks it to end. Windows has only the keyboard for that."""
    if ON_WINDOWS:
        press_ctrl_c(process)
    else:
        process.terminate()


def kill_all(pid):
    """With all that it has started, or on Unix with its whole group."""
    with suppress(ProcessLookupError, psutil.Error):
        if not ON_WINDOWS:
            return os.killpg(pid, signal.SIGKILL)
        for each in [leader := psutil.Process(pid), *leader.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()


def limiting(name, size):
    """The options for a process under one of `ulimit`'s limits, such as `AS` or `FSIZE`."""
    resource = pytest.importorskip("resource", reason="Windows lacks ulimit")
    kind = getattr(resource, f"RLIMIT_{name}")
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}
