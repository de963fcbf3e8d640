"""A child process that notices when its parent lets go of it, or dies."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any


def start_tied(arguments: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Runs a module that calls `when_untied`."""
    command = [sys.executable, "-P", "-m", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **options)


def when_untied(action: Callable[[], None]) -> None:
    """Acts once the parent has closed this process's stdin, or has died."""
    tie = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that an env which reads input cannot hang

    def watch() -> None:
        os.read(tie, 1)
        action()

    threading.Thread(target=watch, daemon=True).start()
