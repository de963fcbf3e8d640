"""Every algorithm that learns values finds those of a short chain, through its own `update`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rlrun.nn import ops
from tests.data_envs import random_steps
from tests.support import CONTINUOUS_ONLY, QUICK, train

REWARDS = [3, -1, 4]
# With gamma = 1/2. A target that bootstrapped from the step's own state would give 6, -2 and 4.
VALUES = [3 + (-1 + 4 / 2) / 2, -1 + 4 / 2, 4]


class Chain(gym.Env):
    """Three states in a row. With `cost`, action 0 earns that much less than action 1."""

    observation_space = spaces.Box(0, 1, (3,))

    def __init__(self, box=False, cost=0):
        self.action_space, self.cost = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2), cost

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.eye(4, 3, dtype=np.float32)[0], {}

    def step(self, action):
        reward, self.t = REWARDS[self.t] - self.cost * np.all(action == 0), self.t + 1
        return np.eye(4, 3, dtype=np.float32)[self.t], float(reward), self.t == 3, False, {}


def of_q_network(algo, obs):
    return algo.q_values(algo.model, obs) if hasattr(algo, "q_values") else algo.model.q(obs)


def of_critic_of_choices(algo, obs):
    return algo.critics.q1(obs)


def of_critic_of_reals(algo, obs):
    quantiles = algo.critics.q1(obs, algo.policy(obs, None).mode())
    return ops.sum(quantiles) / quantiles.width


def of_value_network(algo, obs):
    return algo.model.critic(obs)


def learned(run, values):
    obs = {"vector": np.eye(3, dtype=np.float32)}
    return run.parts.policy.learner.call(values, (obs,), {})


COMMON = "callbacks=none algo={gamma:0.5,hidden:[8],activation:tanh,lr:0.03,lr_schedule:linear}"
OFF_POLICY = "total_steps=900 algo={train_freq:1,batch_size:16}"
REPLAY = f"{OFF_POLICY} algo.tau=0.2"
SOFT = f"{REPLAY} algo.ent_coef=0"
ROLLOUTS = "total_steps=2400 algo.n_steps=4"
SETTINGS = {
    "dqn": (f"{REPLAY} algo.target_update_interval=1", of_q_network),
    "qr_dqn": (f"{REPLAY} algo.target_update_interval=1", of_q_network),
    "pqn": (f"{ROLLOUTS} algo={{batch_size:4,q_lambda:0.2,layer_norm:false}}", of_q_network),
    "discrete_sac": (SOFT, of_critic_of_choices),
    **dict.fromkeys(["sac", "tqc"], (SOFT, of_critic_of_reals)),
    "crossq": (f"{OFF_POLICY} algo={{ent_coef:0,batch_size:64,lr:0.01}}", of_critic_of_reals),
    **dict.fromkeys(["td3", "ddpg"], (REPLAY, of_critic_of_reals)),
    "pg": (ROLLOUTS, of_value_network),
    "a2c": (f"{ROLLOUTS} algo.gae_lambda=0.2", of_value_network),
    "ppo": (f"{ROLLOUTS} algo={{batch_size:4,gae_lambda:0.2}}", of_value_network),
}


@pytest.mark.parametrize(
    "name", [pytest.param(c, marks=[pytest.mark.ci] * ("torch" in c)) for c in QUICK]
)
def test_the_values_of_a_chain(name):
    settings, values = SETTINGS[name.partition("-")[0]]
    cost = int(values in (of_q_network, of_critic_of_choices))
    env = f"env={__name__}:Chain env.kwargs={{box:{name in CONTINUOUS_ONLY},cost:{cost}}}"
    found = learned(train(QUICK[name], env, COMMON, settings), values)
    assert found[:, -1] == pytest.approx(VALUES, abs=0.2)
    if values is of_q_network:
        assert found[:, 0] == pytest.approx(np.subtract(VALUES, 1), abs=0.3)


@pytest.mark.parametrize("backend", ["fast", pytest.param("torch", marks=pytest.mark.ci)])
def test_iql_finds_them_in_recorded_steps_whatever_their_unit(backend):
    steps, found = random_steps(Chain(), 60), []
    for unit in (1, 0.001):
        np.savez("data.npz", **steps | {"rewards": unit * steps["rewards"]})
        settings = f"algo=iql backend={backend} env={__name__}:Chain data=data.npz {COMMON}"
        run = train(settings, "total_steps=500 algo={tau:0.2,batch_size:16} normalize.obs=false")
        found.append(learned(run, of_critic_of_choices) * np.sqrt(np.mean(np.square(REWARDS))))
    assert found[0][:, 0] == pytest.approx(VALUES, abs=0.2)
    assert found[1] == pytest.approx(found[0], abs=0.01)
