"""One writer for each run. The system drops the lock when its process dies, however it dies."""

import errno
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlrun.errors import ConfigError, on_failure
from rlrun.system.process import close_in_forks

if sys.platform == "win32":
    from rlrun.system.windows import lock as _lock
else:
    import fcntl

    def _lock(descriptor: int, shared: bool, wait: bool) -> None:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB * (not wait))


log = logging.getLogger(__name__)

_NAME = ".lock"
_RESERVE = 64 * 1024


class RunLock:
    """Its file also holds some disk space, so that a full disk can still be put in run.json."""

    def __init__(self, directory: Path) -> None:
        try:
            if (path := directory / _NAME).is_symlink():
                path.unlink()
            self._file = path.open("ab", buffering=0)
            close_in_forks(self._file)
            with on_failure(self._file.close):
                self._acquire(directory)
                self._file.write(os.urandom(max(0, _RESERVE - self._file.tell())))
        except OSError as error:
            raise ConfigError(f"Cannot write in {directory}: {error.strerror}.") from None

    def free_reserve(self) -> None:
        self._file.truncate(0)

    def close(self) -> None:
        if not self._file.closed:
            self.free_reserve()
            self._file.close()

    def _acquire(self, directory: Path) -> None:
        for _ in range(10):  # `is_locked` in another process holds it for an instant
            try:
                _lock(self._file.fileno(), shared=False, wait=False)
            except BlockingIOError:
                time.sleep(0.02)
                continue
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
                log.warning(
                    f"{directory} is on a file system without locks. Never run it twice at once."
                )
            return
        raise ConfigError(f"{directory} is still running in another process. Stop that one first.")


def is_locked(directory: Path) -> bool:
    """Whether a live process holds the directory's lock."""
    try:
        with (directory / _NAME).open("rb") as file:
            _lock(file.fileno(), shared=True, wait=False)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def wait_until_free(directory: Path) -> None:
    while is_locked(directory):
        time.sleep(0.1)


@contextmanager
def one_at_a_time(directory: Path) -> Iterator[None]:
    """Waits for any other process that is inside this context for the same directory."""
    if sys.platform == "win32":  # which locks only files
        descriptor = os.open(directory / ".turn", os.O_RDONLY | os.O_CREAT)
    else:
        descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):  # a file system without locks
            _lock(descriptor, shared=False, wait=True)
        yield
    finally:
        os.close(descriptor)
