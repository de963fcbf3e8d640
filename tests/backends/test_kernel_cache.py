"""A cache of kernels that is damaged, full or shared costs a compile, and never a run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import limiting

SCRIPT = """
import logging; logging.basicConfig(level="INFO")
import numpy as np
from rlrun.backends.fast.kernels.elementwise import tanh
from rlrun.backends.fast.runtime.tape import TapeStep, Storage, Tape
x = Storage(1, np.float32([0.5]))
Tape([TapeStep(tanh, (x, x, 1))]).run(); print(x.array[0])
"""


def compiles(variables=(), **options):
    env = os.environ | {"RLRUN_CACHE_DIR": "cache"} | dict(variables)
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(0.462117, abs=1e-5)
    return done.stderr


@pytest.mark.ci
def test_a_damaged_file_is_compiled_again_once():
    compiles()
    for pattern, kept in (("*.nbi", 0), ("*.nbc", 100)):
        for file in Path("cache").rglob(pattern):
            file.write_bytes(file.read_bytes()[:kept])
        assert "Compiling" in compiles() and "Compiling" not in compiles()


@pytest.mark.ci
def test_a_full_disk_gets_one_warning():
    said = compiles(**limiting("FSIZE", 100))
    assert said.count("Cannot keep kernels") == 1


@pytest.mark.ci
def test_each_kind_of_cpu_has_a_folder_of_its_own():
    compiles(), compiles({"NUMBA_CPU_NAME": "generic"})
    assert len(list(Path("cache").iterdir())) == 2


def test_the_folder_is_named_after_the_source_in_every_subfolder(monkeypatch):
    from rlrun.backends.fast.runtime.jit import _cache_folder

    monkeypatch.setenv("RLRUN_CACHE_DIR", "cache")
    folders, read = set(), Path.read_bytes
    for edited in ("nothing", "tiles.py", "step_tapes.py", "returns.py", "episodes.py"):
        monkeypatch.setattr(
            Path, "read_bytes", lambda path, name=edited: read(path) + b"#" * (path.name == name)
        )
        folders.add(_cache_folder.__wrapped__())
    assert len(folders) == 5
