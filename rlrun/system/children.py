"""rlrun's own child processes, which notice when their parent lets go of them, or dies."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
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
