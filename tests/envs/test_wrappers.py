"""Wrappers that would spoil a run are found before it, wherever they are."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

import rlrun
from tests.support import A2C, episodes, in_ci, logged, train
from tests.tiny_envs import Counter


class Calibrated(gym.wrappers.NormalizeObservation):
    pass


def subclass():
    return Calibrated(Counter())


def frozen():
    env = subclass()
    env.update_running_mean = False
    return env


class Fixed(gym.Wrapper):
    def __init__(self):
        super().__init__(Counter())
        self.obs_rms = gym.wrappers.utils.RunningMeanStd()


class Holder(Counter):
    def __init__(self):
        super().__init__()
        self.simulator = gym.wrappers.NormalizeReward(Counter())


def in_sync(num_envs):
    return SyncVectorEnv([lambda: gym.wrappers.NormalizeReward(Counter())] * num_envs)


def in_async(num_envs):
    return AsyncVectorEnv([subclass] * num_envs)


@pytest.mark.parametrize(
    ("env", "key"),
    [
        ("subclass", "obs"),
        ("Holder", "reward"),
        ("in_sync env.vector=true", "reward"),
        in_ci("in_async env.vector=true", "obs"),
        ("frozen env.eval_id=tests.envs.test_wrappers:subclass", "obs"),
        ("frozen", None),
        ("Fixed", None),
    ],
)
def test_running_statistics_are_refused(cli, env, key):
    code, _, err = cli(*f"{A2C} total_steps=4 env={__name__}:{env}".split())
    assert (code == 2 and f"normalize.{key}=true" in err) if key else code == 0


class Scale(VectorWrapper):
    def __init__(self, env, remembers):
        super().__init__(env)
        self.remembers = remembers

    def step(self, actions):
        obs, *middle, info = self.env.step(actions)
        if self.remembers and "final_obs" in info:
            info["final_obs"] = [None if o is None else o / 2 for o in info["final_obs"]]
        return obs / 2, *middle, info


def scaled(num_envs, mode, remembers):
    copies = [lambda: Counter(length=500)] * num_envs
    env = SyncVectorEnv(copies, autoreset_mode=AutoresetMode(mode))
    return gym.wrappers.vector.ClipReward(Scale(env, remembers), 0, 1)


@pytest.mark.parametrize(
    ("mode", "remembers", "is_refused"),
    [("SameStep", False, True), ("SameStep", True, False), ("NextStep", False, False)],
)
def test_a_vector_wrapper_must_change_the_last_observation_too(cli, mode, remembers, is_refused):
    env = f"env={__name__}:scaled env.vector=true env.kwargs={{mode:{mode},remembers:{remembers}}}"
    code, _, err = cli(*f"{A2C} total_steps=4 callbacks=none {env}".split())
    assert (code, "Scale changes the observations" in err) == (2 * is_refused, is_refused)


@pytest.mark.parametrize("more", ["", "backend=torch", in_ci("env.workers=1")])
def test_raw_scores_are_of_the_env_beneath_the_wrappers(more):
    clip = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:0.25}]"
    settings = f"{A2C} env=tests.tiny_envs:Counter env.kwargs.length=4 total_steps=8 {clip} {more}"
    run = train(settings, "env.raw_scores=true")
    assert set(run.parts.buffer.columns.reward.tolist()) == {0.25}
    assert episodes(run.run_dir) == [(4, 4)] * 2 and episodes(train(settings).run_dir)[0] == (1, 4)
    assert logged(run.run_dir, "eval/mean_reward") == {8: 4}
    assert rlrun.evaluate(run.run_dir).mean_reward == 4


def test_the_old_gym_is_told_of_shimmy():
    class Unseeded(Counter):
        def reset(self):
            return np.zeros(1)

    old = type("Old", (type("Env", (), {"__module__": "gym.core"}),), {})
    for env in (lambda: old(), Unseeded):
        with pytest.raises(rlrun.ConfigError, match="pip install shimmy"):
            rlrun.Config().build(env)
