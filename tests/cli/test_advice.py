"""What `rlrun check` suggests for an env that has no preset."""

import re

import numpy as np
import pytest
from gymnasium import spaces

from rlrun.assemble.advice import first_choice
from rlrun.envs.structured import describe_actions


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
    advice = first_choice(describe_actions(space), steps_per_second)
    assert advice.startswith(f"algo={algo} preset=general, since")


def test_the_suggested_settings_pass_the_check_and_end_the_advice(cli):
    (settings,) = re.findall(r"A good start is (.*), since", cli("check", "env=FrozenLake-v1")[1])
    code, out, err = cli("check", "env=FrozenLake-v1", *settings.split())
    assert code == 0 and "/general" in out + err and "A good start" not in out


@pytest.mark.parametrize("settings", ["env=CartPole-v1", "algo=linucb env=bandit-simple"])
def test_there_is_no_advice_with_a_preset_or_a_bandit(cli, settings):
    code, out, _ = cli("check", *settings.split())
    assert code == 0 and "A good start" not in out


@pytest.mark.parametrize(
    ("algo", "env"),
    [("ppo", "Pendulum-v1"), ("sac", "Pendulum-v1"), ("sac", "Taxi-v4"), ("dqn", "Taxi-v4")],
)
def test_a_general_preset_takes_the_actions_that_its_algorithm_does(cli, algo, env):
    code, _, err = cli("check", f"algo={algo}", f"env={env}", "preset=general")
    assert code == 0, err
