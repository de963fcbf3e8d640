"""The compiled steps around a Python env give just what the NumPy ones do."""

from unittest import mock

import pytest

from rlrun.backends.fast.python_collector import FastPythonCollector
from rlrun.experience.collector import PythonCollector
from tests.support import assert_same_run, episodes, quick, train

NORMALIZED = "normalize={obs:true,reward:true}"
CASES = [
    f"{quick('dqn-fast')} env.native=false callbacks.epsilon.decay_steps=60",
    f"{quick('dqn-fast', 'Masked')} n_envs=3 algo.buffer_size=50 {NORMALIZED}",
    f"{quick('ppo-fast', 'Masked')} n_envs=2 env.workers=2",
    f"{quick('ppo-fast')} env=Taxi-v4 n_envs=2 env.max_episode_steps=30",
    f"{quick('a2c-fast')} env.frame_stack=3 n_envs=2 {NORMALIZED}",
    f"{quick('ppo-fast', 'Strict')} env.kwargs.sees=discrete env.kwargs.does=multi",
    f"{quick('sac-fast')} env.native=false env.max_episode_steps=30 {NORMALIZED}",
    f"{quick('td3-fast')} env.native=false n_envs=2 algo.noise_type=ornstein-uhlenbeck",
]


@pytest.mark.parametrize("settings", CASES)
def test_the_same_weights_buffer_and_episodes(settings):
    compiled = train(settings, "total_steps=300")
    assert type(compiled.parts.collector) is FastPythonCollector
    with mock.patch(
        "rlrun.backends.fast.python_collector.FastPythonCollector",
        lambda *parts: PythonCollector(*parts[:-1]),
    ):
        plain = train(settings, "total_steps=300")
    assert type(plain.parts.collector) is PythonCollector
    assert_same_run(compiled.run_dir, plain.run_dir)
    assert episodes(compiled.run_dir) == episodes(plain.run_dir)
