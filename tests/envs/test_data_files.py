"""A file that an env's argument names may be refreshed, or be out of a relative path's reach."""

from pathlib import Path

import pytest

from rlrun.envs.making.data_files import find_data_files
from rlrun.envs.recipe import Recipe
from tests.support import A2C

ENV = """
import numpy as np
from tests.applied_envs import Series
def make(csv): return Series(prices=list(np.loadtxt(csv)))
"""
TRAIN = [*A2C.split(), "total_steps=20", "env=prices.py:make", "env.kwargs.csv=my prices.csv"]
RUN = "runs/x_1"


@pytest.fixture
def prices(cli):
    Path("prices.py").write_text(ENV)
    (file := Path("my prices.csv")).write_text("1\n2\n")
    assert cli(*TRAIN)[0] == 0
    return file


def test_eval_and_compare_tell_only_once_the_file_has_changed(cli, prices):
    assert cli(*TRAIN, "seed=1")[0] == 0
    assert "my prices.csv" not in cli("eval", RUN)[2] + cli("compare", "runs")[2]
    prices.write_text("1\n3\n")
    assert "my prices.csv has changed" in cli("eval", RUN)[2]
    assert cli(*TRAIN, "seed=2")[0] == 0
    told = "".join(cli("compare", "runs")[1:])
    assert f"my prices.csv was not the same for {Path('runs/x_1')} and {Path('runs/x_3')}" in told


@pytest.mark.parametrize("command", [["eval"], ["resume", "total_steps=40"]])
def test_from_another_folder_the_error_says_where_the_file_is(cli, prices, monkeypatch, command):
    where = prices.absolute()
    monkeypatch.chdir("runs")
    code, _, err = cli(command[0], "x_1", *command[1:])
    assert code == 2 and f"was {where} in training. Run this from the folder" in err
    where.unlink()
    assert "Put it back" in cli(command[0], "x_1", *command[1:])[2]


def test_only_the_texts_that_name_files_count():
    for name in ("a", "b"):
        Path(name).write_text(name)
    kwargs = {"files": ["a", "absent"], "odd": ["", ".", "\0", "x" * 9999, "~nobody-at-all", 3]}
    found = find_data_files(Recipe(id="any", kwargs=kwargs, eval_kwargs={"sets": {"test": "b"}}))
    assert list(found) == ["a", "b"] and found["a"]["checksum"] != found["b"]["checksum"]
