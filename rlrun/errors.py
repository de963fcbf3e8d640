"""Errors that are shown to the user as one or two lines, without a traceback."""

import difflib
import errno
import functools
import importlib.util
import linecache
import logging
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class ConfigError(Exception):
    """A mistake in the config or the command. Exit code 2."""


class UnknownKey(ConfigError):
    """A config has a `key` that its class does not take."""

    key = ""


class RunError(Exception):
    """A run cannot go on, for a cause that the message names. Exit code 1."""


class Diverged(RunError):
    """A loss or a weight has become NaN or infinite."""


class Interrupted(BaseException):
    """Abandons work that a resumed run will do again, such as an evaluation."""


class Abandoned(Interrupted):
    """Raised inside the user's code, when it hangs after a signal to stop."""


def place_of(error: BaseException) -> str:
    """The innermost line of the user's own code in a traceback, or else the innermost of all."""
    return place_in(traceback.extract_tb(error.__traceback__))


def place_in(frames: Sequence[traceback.FrameSummary]) -> str:
    """As `place_of`, for the frames of a stack."""
    if not frames:
        return "an unknown line"
    frame = next((each for each in reversed(frames) if is_users_file(each.filename)), frames[-1])
    return f"{frame.filename}, line {frame.lineno}"


def at_line(file: str, number: int, text: str) -> ConfigError:
    """An error that names a line of the user's code, and quotes it."""
    linecache.checkcache(file)  # it may have been edited since it was last quoted
    quoted = linecache.getline(file, number).strip()
    return ConfigError(f"{file}, line {number}: {text}\n    {quoted}")


def is_users_file(file: str) -> bool:
    """False for rlrun, the standard library and installed packages."""
    homes = Path(__file__).parent, Path(sysconfig.get_path("stdlib"))
    is_installed = "site-packages" in file or "dist-packages" in file or file.startswith("<frozen")
    return not (is_installed or any(map(Path(file).is_relative_to, homes)))


def located(error: BaseException) -> str:
    """One line in place of a traceback."""
    text = " ".join(summary(error).split()).rstrip(".")[:300]
    return text if isinstance(error, ConfigError | RunError) else f"{text} ({place_of(error)})"


@functools.cache
def warn_once(message: str) -> None:
    """For what every copy of an env, or every evaluation, would say again."""
    logging.getLogger(__name__).warning(message)


def summary(error: BaseException) -> str:
    """For a manifest. An error of the user's own code needs its type to make sense."""
    is_ours = isinstance(error, ConfigError | RunError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that is spelled most like `word`, whatever the letter case."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest spelling, or else the choices."""
    choices = list(known)
    if match := nearest(word, choices):
        return f"Did you mean {prefix}{match}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There is nothing to choose."


def missing_extra(purpose: str, extra: str, packages: str) -> ConfigError:
    """The error for an optional package that is not installed."""
    return ConfigError(f"{purpose} needs rlrun's `{extra}` extra. Run: pip install {packages}")


def require_extra(purpose: str, extra: str, packages: str, *modules: str) -> None:
    """Raises that error unless the `modules` are installed. It imports none of them."""
    if not all(map(importlib.util.find_spec, modules)):
        raise missing_extra(purpose, extra, packages)


def has_torch() -> bool:
    """rlrun installs it, except on Intel Macs, for which there is no recent release."""
    return bool(importlib.util.find_spec("torch"))


def require_torch(purpose: str) -> None:
    if not has_torch():
        raise ConfigError(
            f"{purpose} needs torch. Run: pip install torch. An Intel Mac has none that is recent "
            "enough, and trains with backend=fast."
        )


@contextmanager
def on_failure(undo: Callable[[], object]) -> Iterator[None]:
    """Calls `undo` if the block raises anything."""
    try:
        yield
    except BaseException:
        undo()
        raise
