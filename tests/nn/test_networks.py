"""The keys that shape a network mean the same on both backends, and in an exported file."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import rlrun
from tests.support import BACKENDS, build, needs, quick, train

MODULES = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "gelu": nn.GELU, "silu": nn.SiLU}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("activation", MODULES)
def test_an_mlp_with_layer_norm_equals_one_of_torchs_own_modules(backend, activation):
    settings = f"algo={{activation:{activation},layer_norm:true,critic_hidden:[7],lr:0.1}}"
    algo = train(quick(f"a2c-{backend}"), settings, "total_steps=40 callbacks=none").parts.algorithm
    plain = nn.Sequential(nn.Linear(4, 7), nn.LayerNorm(7), MODULES[activation](), nn.Linear(7, 1))
    weights, names = (
        algo.learner.weights(),
        {"0": "critic.0", "1": "critic.0.norm", "3": "critic.1"},
    )
    plain.load_state_dict(
        {
            f"{theirs}.{kind}": torch.tensor(weights[f"{ours}.{kind}"])
            for theirs, ours in names.items()
            for kind in ("weight", "bias")
        }
    )
    obs = np.random.default_rng(0).standard_normal((9, 4), np.float32)
    assert (weights["critic.0.norm.weight"] != 1).any()
    expected = plain(torch.tensor(obs)).detach()
    np.testing.assert_allclose(algo.values({"vector": obs}), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("case", ["sac-fast", "td3-torch"])
def test_critic_hidden_leaves_the_actor_alone(case):
    learner = build(quick(case), "algo.critic_hidden=[5,6]").parts.algorithm.learner
    assert learner.state_dict()["critics"]["q2.1.weight"].shape == (6, 5)
    assert learner.weights()["actor.0.weight"].shape == (16, 3)


def test_critic_hidden_needs_a_critic(cli):
    code, _, err = cli("algo=pg", "preset=none", "algo.critic_hidden=[8]")
    assert code == 2 and "algo.baseline=true" in err


@needs("onnxruntime")
@pytest.mark.parametrize("activation", ["elu", "gelu", "silu"])
def test_it_exports(cli, activation):
    settings = f"algo={{activation:{activation},layer_norm:true,lr:0.01}} total_steps=60"
    code, _, err = cli("export", train(quick("sac-fast"), settings).run_dir)
    assert code == 0, err


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(6, 7, 2), (5, 5, 1)])
def test_the_small_cnn_sees_every_cell_of_a_board(backend, shape):
    class Board(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, shape), gym.spaces.Box(-9, 9, (1,))

        def reset(self, *, seed=None, options=None):
            return np.zeros(shape, np.float32), {}

        def step(self, action):
            return self.reset()[0], 0.0, True, False, {}

    config = rlrun.Config("td3").environment(Board, image=True).resources(backend=backend)
    with config.set(callbacks="none").training(buffer_size=9).build() as trainer:
        cells = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape)
        empty, *others = trainer.policy.act_batch(np.concatenate([0 * cells[:1], cells]))
    assert (np.abs(others - empty) > 1e-6).all()
