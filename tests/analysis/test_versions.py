"""Runs whose configs are equal are kept apart if their code or their files were not."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.envs.making import data_files
from rlrun.runs.checksums import may_be_one
from tests.data_envs import Anything, anything, random_steps
from tests.support import A2C, REPOSITORY, manifest

SHOP = """
import gymnasium as gym, numpy as np, rlrun
from tariffs import price
SCALE = 1
RULES = []
@RULES.append
def bonus(): return 0
class Shop(gym.Env):
    "Sells."
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    def __init__(self, level=0, log=None, region="north"):
        self.level, self.log = float(level) + RULES[0]() + np.loadtxt(f"{region}.csv"), log
    def reset(self, seed=None, options=None): return np.float32([0]), {}
    def step(self, action):
        if self.log:
            with open(self.log, "a") as file: file.write("x")
        demand = float(open("demand.txt").read())
        return np.float32([0]), SCALE * price() * demand + self.level, True, False, {}
class Mine(rlrun.Callback):
    note = 1
if __name__ == "__main__":
    print(1)
"""
SMALL = f"{A2C} total_steps=10 callbacks.eval.episodes=1"


@pytest.fixture
def run(cli):
    """Runs a command with the user's files imported anew, as another process would."""

    def afresh(*arguments):
        for name in [each for each in sys.modules if each.startswith(("_rlrun_user_", "tariffs"))]:
            del sys.modules[name]
        code, _, err = cli(*" ".join(arguments).split())
        assert code == 0, err
        return err

    Path("shop.py").write_text(SHOP)
    Path("tariffs.py").write_text("def price(): return 2\ndef unused(): return 3\n")
    Path("demand.txt").write_text("5")
    Path("north.csv").write_text("0")
    return afresh


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


def groups(*paths):
    report = rlrun.compare(*paths or ["runs"]).to_dict()
    return sorted(group["seeds"] for group in report["groups"]), len(report["pairs"])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("shop.py", "SCALE = 1", "SCALE = 1000"), "shop.py:Shop"),
        (("tariffs.py", "return 2", "return 20"), "shop.py:Shop"),
        (("demand.txt", "5", "6"), "demand.txt"),
        (("shop.py", "return 0", "return 10"), "shop.py:Shop"),
        (("north.csv", "0", "1"), "north.csv"),
        (("shop.py", '"Sells."', "# It sells."), None),
        (("shop.py", "note = 1", "note = 22"), None),
        (("shop.py", "print(1)", "print(22)"), None),
        (("tariffs.py", "return 3", "return 30"), None),
    ],
)
def test_an_edit_that_the_env_can_reach_makes_another_task(run, change, named):
    run(SMALL, "env=shop.py:Shop")
    edit(*change)
    run(SMALL, "env=shop.py:Shop seed=1")
    assert groups() == ([1, 1] if named else [2], 0)
    said = run("eval runs/x_1"), run("compare runs")
    assert all(f"{named} " in each for each in said) if named else "changed" not in said[0]


def test_an_edit_of_what_learns_makes_another_group_of_the_same_task(run):
    settings = SMALL, "env=shop.py:Shop callbacks.mine._target_=shop.py:Mine"
    run(*settings)
    edit("shop.py", "note = 1", "note = 22")
    run(*settings, "seed=1")
    assert groups() == ([1, 1], 1)


@pytest.mark.ci
def test_so_does_other_recorded_data(run):
    for seed, rows in enumerate([20, 20, 30]):
        np.savez("data.npz", **random_steps(Anything(), rows))
        run(f"algo=bc {anything()} data=data.npz total_steps=2 seed={seed}")
    assert groups() == ([1, 2], 1)


def test_an_environment_variable_counts_by_its_value_unless_it_is_a_credential(run, monkeypatch):
    for seed, level in enumerate("112"):
        monkeypatch.setenv("LEVEL", level)
        monkeypatch.setenv("LEVEL_TOKEN", level)
        for name in ("LEVEL", "LEVEL_TOKEN"):
            level = f"env.kwargs.level=${{oc.env:{name}}}"
            run(SMALL, f"env=shop.py:Shop {level} seed={seed} root={name}")
    assert groups("LEVEL") == ([1, 2], 0) and groups("LEVEL_TOKEN") == ([3], 0)


def test_a_file_that_the_env_writes_is_no_part_of_the_task(run):
    for seed in range(3):
        run(SMALL, f"env=shop.py:Shop env.kwargs.log=log.txt seed={seed}")
    assert groups() == ([3], 0) and "changed" not in run("eval runs/x_1")


def test_a_moved_project_is_the_same_env(run):
    run(SMALL, "env=shop.py:Shop")
    Path("moved").mkdir()
    shutil.copy("shop.py", "moved")
    run(SMALL, "env=moved/shop.py:Shop seed=1")
    assert groups() == ([2], 0)


def test_a_resume_after_an_edit_scores_its_best_again_and_stands_alone(run):
    edit("shop.py", "SCALE = 1", "SCALE = 1000")
    run(SMALL, "env=shop.py:Shop")
    edit("shop.py", "SCALE = 1000", "SCALE = 1")
    assert "shop.py:Shop has changed" in run("resume runs/x_1 total_steps=20")
    assert manifest("runs/x_1")["best_mean_reward"] == 10
    run(SMALL, "env=shop.py:Shop seed=1 total_steps=20 schedule_steps=10")
    assert groups() == ([1, 1], 1)


def test_all_of_a_large_file_counts(monkeypatch):
    monkeypatch.setattr(data_files, "_PIECE", 2)
    monkeypatch.setattr(data_files, "_FIRST_PIECES", 2)
    found = []
    for text in ("0123456789", "012345678X"):
        Path("f").write_text(text)
        found.append(data_files.checksum_of_file(Path("f")))
    assert not may_be_one(*found) and may_be_one(found[0], found[0].rpartition("-")[0])


def test_new_seeds_join_those_that_0_2_ran(run):
    shutil.copytree(REPOSITORY / "tests/fixtures/release-0.2/runs/gru", "runs/gru_1")
    run("resume runs/gru_1 --trust")
    command = manifest("runs/gru_1")["command"].removeprefix("rlrun ").replace("'", "")
    run(command, "seed=1 callbacks.tripwire=null")
    assert groups() == ([2], 0)
