import gc
import logging
import os
import sys
import tempfile
from collections import Counter

import pytest
from hypothesis import settings

from rlrun.cli.main import main

# Before tests.support copies the environment: the tests must not vouch for code in the user's name.
_STATE = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _STATE.name

from tests.support import VARIANTS  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# At the default, walking the objects of torch and numba again and again takes 10 s of each worker.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """It takes a third of a small run's time, and only a power cut could show the difference."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process. Returns its exit code, stdout and stderr."""
    for verb in ("train", "resume"):  # this process goes on, and must collect the run's garbage
        monkeypatch.setattr(f"rlrun.cli.{verb}.settle", lambda: None)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["rlrun", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def warned(monkeypatch):
    """The warnings that rlrun's Python functions give."""
    found, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: found.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("rlrun"), "handlers", [handler])
    return found


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases_so_far = Counter()
    for item in items:
        case = item.callspec.params.get("case") if hasattr(item, "callspec") else None
        if isinstance(case, str) and case.removesuffix("-torch") in VARIANTS:
            item.add_marker(pytest.mark.ci)
        if item.get_closest_marker("sampled") and not item.get_closest_marker("ci"):
            if cases_so_far[item.function] % 5:  # odd, so that both backends get their turn
                item.add_marker(pytest.mark.ci)
            cases_so_far[item.function] += 1
