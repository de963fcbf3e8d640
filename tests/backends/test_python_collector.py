"""The compiled steps around a Python env give just what the NumPy ones do."""

from contextlib import closing
from unittest import mock

import pytest

from rlrun.backend import Backend
from rlrun.backends.fast.collect.python import FastPythonCollector
from rlrun.envs.cases import seeded_cases
from rlrun.evaluation.env import EvaluationEnv
from rlrun.evaluation.episodes import EvalSettings, Learned, play
from rlrun.experience.collector import PythonCollector
from tests.memory_envs import env
from tests.support import assert_same_run, build, episodes, quick, train

NORMALIZED = "normalize={obs:true,reward:true}"
CASES = [
    f"{quick('dqn-fast')} env.native=false callbacks.epsilon.decay_steps=60",
    f"{quick('dqn-fast', 'Masked')} n_envs=3 algo.buffer_size=50 {NORMALIZED}",
    f"{quick('ppo-fast', 'Masked')} n_envs=2 env.workers=2",
    f"{quick('ppo-fast')} env=Taxi-v4 n_envs=2 env.max_episode_steps=30",
    f"{quick('a2c-fast')} env.frame_stack=3 n_envs=2 {NORMALIZED}",
    f"{quick('ppo-fast', 'Strict')} env.kwargs.sees=discrete env.kwargs.does=multi",
    f"{quick('dqn-fast', 'Spot')} n_envs=2 env.frame_stack=2",
    f"{quick('sac-fast')} env.native=false env.max_episode_steps=30 {NORMALIZED}",
    f"{quick('td3-fast')} env.native=false n_envs=2 algo.noise_type=ornstein-uhlenbeck",
    f"{quick('ppo-fast')} {env('Panel', mask='dict')} n_envs=2 algo.recurrent=lstm",
]


@pytest.mark.sampled
@pytest.mark.parametrize("settings", CASES)
def test_the_same_weights_buffer_and_episodes(settings):
    compiled = train(settings, "total_steps=300")
    assert type(compiled.parts.collector) is FastPythonCollector
    with mock.patch(
        "rlrun.backends.fast.collect.python.FastPythonCollector",
        PythonCollector,
    ):
        plain = train(settings, "total_steps=300")
    assert type(plain.parts.collector) is PythonCollector
    assert_same_run(compiled.run_dir, plain.run_dir)
    assert episodes(compiled.run_dir) == episodes(plain.run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize("settings", CASES)
@pytest.mark.parametrize("manner", [{}, {"deterministic": False, "epsilon": 0.3}])
def test_the_same_evaluation(settings, manner):
    with closing(build(settings, "env.workers=0")) as run:
        recipe, policy = run.parts.env.recipe, run.parts.policy
    found, expected = (
        play(
            Learned(policy, backend),
            EvaluationEnv(recipe, policy.spaces, 0),
            seeded_cases(0, 3),
            EvalSettings(30, **manner),
        )
        for backend in (run.parts.backend, Backend("the reference"))
    )
    assert found.rewards.tolist() == expected.rewards.tolist()
    assert found.lengths.tolist() == expected.lengths.tolist()
