"""The entry point: picks the verb, and turns errors into exit codes."""

import importlib
import logging
import signal
import sys
from typing import NoReturn

from rlrun.errors import ConfigError, nearest
from rlrun.system.faults import reporting_faults
from rlrun.system.process import hiding_arguments, letting_threads_sleep
from rlrun.system.terminal import report, show_notices

# Each verb's module and function. It is imported only when it is asked for.
VERBS = {
    **{verb: (verb, "run") for verb in ("check", "resume", "ls", "compare", "report")},
    **{verb: ("using", verb) for verb in ("video", "record", "export")},
    "eval": ("evaluate", "run"),
    "import": ("importing", "run"),
}


def main() -> NoReturn:
    show_notices(logging.getLogger("rlrun"))
    try:
        with (
            hiding_arguments(arguments := sys.argv[1:]),
            letting_threads_sleep(),
            reporting_faults(owns_process=True),
        ):
            code = _dispatch(arguments)
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except Exception as error:
        code = report(error)
    sys.exit(code)


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in VERBS:
        module, function = VERBS[first]
        return getattr(importlib.import_module(f"rlrun.cli.{module}"), function)(arguments[1:])
    if first in ("-sc", "--shell-completion"):
        return importlib.import_module("rlrun.cli.completion").run(arguments[1:])
    if first.isalpha():
        verb = nearest(first, VERBS)
        advice = f"Did you mean `rlrun {verb}`?" if verb else "To train, give only key=value pairs."
        raise ConfigError(f"Unknown command {first!r}. {advice} See `rlrun --help`.")
    return importlib.import_module("rlrun.cli.train").run(arguments)
