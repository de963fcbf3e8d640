"""The calls of Windows that Python's standard library does not offer."""

import ctypes
import errno
import functools
import signal
import sys
import time
from ctypes import wintypes

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
_KERNEL.CreateJobObjectW.restype = _KERNEL.GetCurrentProcess.restype = wintypes.HANDLE

_FAIL_AT_ONCE, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33
_LOCKED_BYTE = 2**30  # past a file's end, since no other program can read a byte that is locked
_JOB_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
_WINDOW_CLOSES, _SECONDS_OF_GRACE = 2, 30


def lock(descriptor: int, shared: bool, wait: bool) -> None:
    """As `flock`. The lock ends when the file is closed, or its process dies."""
    handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
    overlapped = (ctypes.c_uint64 * 4)(0, 0, _LOCKED_BYTE, 0)
    flags = _EXCLUSIVE * (not shared) | _FAIL_AT_ONCE * (not wait)
    if not _KERNEL.LockFileEx(handle, flags, 0, 1, 0, overlapped):
        is_taken = ctypes.get_last_error() == _LOCK_VIOLATION
        raise OSError(errno.EAGAIN if is_taken else errno.ENOLCK, "The file cannot be locked")


def take_children_along() -> None:
    """Windows then ends every process that this one starts, as soon as this one has ended."""
    job = wintypes.HANDLE(_KERNEL.CreateJobObjectW(None, None))  # it stays open to the end
    limits = (ctypes.c_uint64 * 18)(0, 0, _KILL_ON_CLOSE)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    _KERNEL.SetInformationJobObject(job, _JOB_LIMITS, limits, ctypes.sizeof(limits))
    _KERNEL.AssignProcessToJobObject(job, wintypes.HANDLE(_KERNEL.GetCurrentProcess()))


@functools.cache
def signal_as_the_window_closes() -> None:
    """Windows would end the process at once. This gives it SIGBREAK, and about 5 s to act."""
    _KERNEL.SetConsoleCtrlHandler(on_console_event, True)


@ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)
def on_console_event(event: int) -> bool:
    if event == _WINDOW_CLOSES:
        signal.raise_signal(signal.SIGBREAK)
        time.sleep(_SECONDS_OF_GRACE)  # the process ends when this returns
    return False
