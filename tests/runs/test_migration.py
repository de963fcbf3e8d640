"""The parts of the migration that no stored fixture reaches."""

import json
import re
from unittest import mock

import numpy as np
import pytest

from rlrun.envs.episodes import EpisodeTracker
from rlrun.runs.checkpoint import read_checkpoint
from rlrun.runs.migration.checkpoints import upgrade_checkpoint
from rlrun.runs.migration.configs import upgraded
from rlrun.runs.migration.sweeps import upgraded_sweep
from tests.runs.test_released import FIXTURES, RUNS
from tests.support import REPOSITORY


def as_stored(name):
    with mock.patch("rlrun.runs.checkpoint.upgrade_checkpoint"):
        return read_checkpoint(RUNS[name] / "checkpoints/last.safetensors")


def test_a_reward_of_nan_becomes_an_invalid_row_and_a_large_one_hot_is_packed():
    state = as_stored("dqn")
    columns, rows = state["buffer"]["columns"], len(state["buffer"]["columns"]["reward"])
    columns["reward"][1] = np.nan
    entry = {"path": [], "kind": "one_hot", "shape": [], "counts": [2000], "starts": [0]}
    state["policy"]["spaces"]["observations"]["entries"] = [entry]
    columns["vector"] = columns["next_vector"] = np.eye(2000, dtype=np.float32)[:rows]
    upgrade_checkpoint(state, 1)
    assert columns["valid"][:3].tolist() == [True, False, True] and columns["reward"][1] == 0
    assert columns["vector"].tolist() == [[row] for row in range(rows)]


def test_an_episode_under_way_keeps_its_info():
    state = as_stored("workers")
    info = {"values": {"b": 6.0}, "counts": {"a": 0, "b": 3}, "offered": {"b": ""}}
    state["envs"][0]["seen"] |= {"episode": [2.5, 3, True], "info": info}
    upgrade_checkpoint(state, 1)
    tracker = EpisodeTracker(1, {"a": "sum", "b": "mean"}, ())
    tracker.load_state_dict(state["envs"][0]["seen"]["episode"])
    found = tracker.episode(tracker.totals[0].tolist())
    assert found.to_state() == [2.5, 3, True, {"a": 0, "b": 2}, {"b": ""}]


@pytest.mark.parametrize(
    ("env", "turned_off"),
    [
        ({"id": "CartPole-v1", "max_episode_steps": 9}, set()),
        ({"id": "ALE/Pong-v5"}, {"atari_fire", "cnn_sees_edges"}),
        ({"id": "ALE/Pong-v5", "revision": 2}, set()),
        ({"id": "FrozenLake-v1", "kwargs": {"desc": ["SG"]}}, {"convert_lists"}),
        ({"id": "Taxi-v3", "eval_kwargs": {"a": 1}}, {"compare_eval_spaces"}),
        ({"id": "a.py:A", "max_episode_steps": 9}, {"announce_limit", "cnn_sees_edges"}),
    ],
)
def test_a_revision_becomes_the_keys_that_can_matter(env, turned_off):
    found = upgraded({"env": env})["env"]
    always = {"consecutive_seeds", "split_roles"}
    assert {key for key, value in found.items() if value is False} == turned_off | always
    assert "revision" not in found and upgraded({"env": found})["env"] == found


def test_a_described_search_space_keeps_its_distributions():
    study = pytest.importorskip("rlrun.sweeps.search.study")
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    stored = (FIXTURES / "search-format-1/.sweeps/sweep_1/sweep.json").read_text()
    manifest = json.loads(stored)
    manifest["hydra"]["sweeper"]["search_space"] = {
        "a": {"type": "float", "low": 0.1, "high": 1, "log": True},
        "b": {"type": "int", "low": 2, "high": 8, "step": 2},
        "c": {"type": "int", "low": 2, "high": 8},
        "d": {"type": "categorical", "choices": ["tanh", 3, True]},
    }
    assert study.distributions_of(upgraded_sweep(manifest)["search"]["space"]) == {
        "a": FloatDistribution(0.1, 1, log=True),
        "b": IntDistribution(2, 8, step=2),
        "c": IntDistribution(2, 8),
        "d": CategoricalDistribution(["tanh", 3, True]),
        "algo.lr": FloatDistribution(0.001, 0.01),
    }


def test_no_other_module_speaks_of_an_old_release():
    for path in (REPOSITORY / "rlrun").rglob("*.py"):
        if "migration" not in path.parts:
            assert not re.search(r"rlrun 0\.\d|\brevision\b|_0_[12]\b", path.read_text()), path
