"""rlrun's own child processes, which notice when their parent lets go of them, or dies."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rlrun.system.process import close_in_forks


def start_tied(arguments: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Runs a module, whose stdin stays open for as long as this process holds on to it."""
    command = [sys.executable, "-P", "-m", *arguments]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, **options)
    assert child.stdin
    close_in_forks(child.stdin)
    return child


def when_untied(action: Callable[[], None]) -> None:
    """Acts once the parent has closed this process's stdin, or has died."""
    tie = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that an env which reads input cannot hang

    def watch() -> None:
        os.read(tie, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()


def kill_with_children(child: subprocess.Popen[bytes]) -> None:
    """For one that was started in a session of its own. It may have ended already."""
    if child.stdin and not child.stdin.closed:  # or else its number may be another's by now
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.stdin.close()
    child.wait()


def die_with_children() -> None:
    """For a process that was started in a session of its own."""
    os.killpg(0, signal.SIGKILL)
