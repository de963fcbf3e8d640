"""What `rlrun check` suggests for an env that has no preset."""

import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from rlrun.cli.check import first_choice
from rlrun.spaces.structured import describe_actions


@pytest.mark.parametrize(
    ("space", "steps_per_second", "algo"),
    [
        (spaces.Discrete(3), 20_000, "ppo"),
        (spaces.Box(-1, 1, (2,)), 20_000, "ppo"),
        (spaces.Discrete(3), 50, "dqn"),
        (spaces.Box(-1, 1, (2,)), 50, "sac"),
        (spaces.Box(-np.inf, np.inf, (2,)), 50, "ppo"),
        (spaces.MultiDiscrete([2, 3]), 50, "ppo"),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (1,))), 50, "ppo"),
    ],
)
def test_a_slow_env_gets_a_replay_algorithm_that_takes_its_actions(space, steps_per_second, algo):
    assert first_choice(describe_actions(space), steps_per_second)[0] == algo


def test_the_suggested_settings_pass_the_check(cli):
    (settings,) = re.findall(r"Also try (.*), since", cli("check", "env=FrozenLake-v1")[1])
    code, out, err = cli("check", "env=FrozenLake-v1", *settings.split())
    assert code == 0 and "/general" in out + err


@pytest.mark.parametrize(
    "settings",
    ["env=CartPole-v1", "algo=linucb env=bandit-simple", "algo=recurrent_ppo env=FrozenLake-v1"],
)
def test_there_is_no_advice_with_a_preset_or_a_bandit_or_memory(cli, settings):
    code, out, _ = cli("check", *settings.split())
    assert code == 0 and "Settings:" not in out


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("algo", "env"),
    [("ppo", "Pendulum-v1"), ("sac", "Pendulum-v1"), ("sac", "Taxi-v4"), ("dqn", "Taxi-v4")],
)
def test_a_general_preset_takes_the_actions_that_its_algorithm_does(cli, algo, env):
    code, _, err = cli("check", f"algo={algo}", f"env={env}", "preset=general")
    assert code == 0, err


UNTIDY = """
import gymnasium as gym, numpy as np
class Lift(gym.Env):
    observation_space = gym.spaces.Dict(load=gym.spaces.Box(-np.inf, np.inf, (1,)))
    action_space = gym.spaces.Discrete(2)
    def __init__(self, load=1.0): self.obs = {"load": np.float32([load])}
    def legal_moves(self): return [True, False]
    def reset(self, seed=None, options=None): return self.obs, {}
    def step(self, action):
        assert action == 0
        return self.obs, 0.0, True, False, {}
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "is_warned"),
    [
        ("env.kwargs.load=-900 preset=none", True),
        ("env.kwargs.load=-900", False),
        ("env.kwargs.load=-900 preset=none normalize.obs=true", False),
        ("", False),
    ],
)
def test_large_observations_are_told_to_be_normalised(cli, settings, is_warned):
    Path("lift.py").write_text(UNTIDY)
    code, out, _ = cli("check", "env=lift.py:Lift", "env.mask=legal_moves", *settings.split())
    assert code == 0 and ("typically 900" in out and "normalize.obs=true" in out) == is_warned


def test_an_env_that_rejects_a_random_action_is_told_of_masks(cli):
    Path("lift.py").write_text(UNTIDY)
    code, _, err = cli("check", "env=lift.py:Lift")
    assert code == 1 and "AssertionError" in err and "env.mask=" in err


def test_the_removals_offered_for_another_algorithms_file_work(cli):
    Path("mine.yaml").write_text("algo: {name: ppo, n_epochs: 2, clip_range: 0.1, lr: 0.01}")
    code, _, err = cli("check", "experiment=mine.yaml", "algo=a2c")
    removals = re.findall(r"'(~.*?)'", err)
    assert code == 2 and sorted(removals) == ["~algo.clip_range", "~algo.n_epochs"]
    assert cli("check", "experiment=mine.yaml", "algo=a2c", *removals)[0] == 0
