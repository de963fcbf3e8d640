"""The losses of QR-DQN, PQN, TQC, CrossQ, DDPG and discrete SAC, against hand-worked values."""

import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rlrun.algos.pqn import _rectification
from rlrun.usercode.targets import build
from tests import support
from tests.backends.parity import attached
from tests.support import BACKENDS, algo_defaults, quick, replay_batch, train

OBS = {"vector": np.zeros((1, 1), np.float32)}
ONE, HALF = np.float32([1]), np.float32([0.5])
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def constant(name, backend, space, settings, **biases):
    """An algorithm whose networks give their biases, which are 0 unless they are named."""
    algo = attached(build(algo_defaults(name) | {"hidden": []} | settings), backend, 1, space)
    state = algo.learner.state_dict() | {"model": algo.learner.weights()}
    for network in algo.learner.networks:
        for key, value in state[network].items():
            if ".renorm." not in key and key != "log_alpha":
                value[...] = 0
        for part, bias in biases.get(network, {}).items():
            state[network][f"{part}.0.bias"][...] = bias
    algo.learner.load_weights(state["model"])
    algo.learner.load_state_dict(state)
    return algo


@each_backend
@pytest.mark.parametrize(
    ("settings", "mask", "targets"),
    [({}, None, [2, 5]), ({}, [True, False], [1, 1.5]), ({"double": True}, None, [1, 1.5])],
)
def test_qr_dqn(backend, settings, mask, targets):
    biases = {"model": {"q": [1.5, 2, 0, 0]}, "target": {"q": [0, 1, 2, 8]}}
    algo = constant("qr_dqn", backend, Discrete(2), settings | {"n_quantiles": 2}, **biases)
    batch = replay_batch(OBS, np.array([[0]]), ONE, HALF, OBS, mask and np.array([mask]))
    loss, error = algo.gradient_step(batch, 0.0)
    # The fractions are 1/4 and 3/4. Against 2 and 5, the quantile 1.5 is short by 0.5 and 3.5,
    # and the quantile 2 by 0 and 3. Against 1 and 1.5, they are over by 0.5 and 0, and 1 and 0.5.
    short, over = 0.25 * (0.125 + 3) + 0.75 * 2.5, 0.75 * 0.125 + 0.25 * (0.5 + 0.125)
    assert loss == pytest.approx((short if targets == [2, 5] else over) / 2)
    assert error.item() == pytest.approx(loss)  # the priority follows the loss


@each_backend
def test_tqc_drops_the_highest_of_the_pooled_quantiles(backend):
    settings = {"n_quantiles": 2, "top_quantiles_to_drop_per_net": 1, "ent_coef": 0}
    biases = {
        "critics": {"q1": [1.5, 2], "q2": [2, 2]},
        "target_critics": {"q1": [8, 2], "q2": [50, 100]},  # the targets are 2 and 5
    }
    algo = constant("tqc", backend, Box(-1, 1, (1,)), settings, **biases)
    batch, noise = replay_batch(OBS, HALF[None], ONE, HALF, OBS), HALF[None]
    metrics, error = algo.gradient_step(batch, noise, noise, 0.0)
    terms = 0.25 * (0.125 + 3) + 0.75 * 2.5 + 0.25 * 2.5 + 0.75 * 2.5
    assert metrics["train/critic_loss"] == pytest.approx(terms / 8)
    assert metrics["train/actor_loss"] == pytest.approx(-7.5 / 4)
    assert error.item() == pytest.approx(terms / 8)


@each_backend
def test_crossq_normalises_both_halves_together_and_holds_its_target_fixed(backend):
    settings = {"critic_hidden": [], "ent_coef": 0.5}
    algo = constant("crossq", backend, Box(-1, 1, (1,)), settings, critics={"q2": [1]})
    state = algo.learner.state_dict()
    for name in ("q1", "q2"):
        state["critics"][f"{name}.0.weight"][...] = [[1, 0]]
    algo.learner.load_state_dict(state)
    both = {"vector": np.float32([[1], [5]])}
    batch = replay_batch(OBS, HALF[None], ONE, HALF, OBS)
    metrics, _ = algo.critic_step(batch, both, np.zeros((2, 1)), np.float32([[-2]]), 0.0)
    q = 2 / math.sqrt(8 + 1e-3)  # the mean is 3 and the variance 8, so Q1 is -q, and then q
    y = 1 + 0.5 * (q + 0.5 * 2)
    assert metrics["train/critic_loss"] == pytest.approx(((-q - y) ** 2 + (1 - q - y) ** 2) / 2)
    state = algo.learner.state_dict()
    assert state["critics"]["q1.0.renorm.mean"] == pytest.approx([0.03, 0])
    assert state["critics"]["q1.0.renorm.variance"] == pytest.approx([1.07, 0.99])
    assert state["critic_optimizer"]["mean"]["q1.0.bias"] == pytest.approx([0.5 * (-q - y)])


@each_backend
def test_ddpg_has_one_critic_and_no_noise_in_its_target(backend):
    biases = {"critics": {"q1": [1]}, "target_critics": {"q1": [6]}}
    algo = constant("ddpg", backend, Box(-1, 1, (1,)), {}, **biases)
    state = algo.learner.state_dict()
    state["target_critics"]["q1.0.weight"][...] = 1
    algo.learner.load_state_dict(state)
    loss, _ = algo.critic_step(replay_batch(OBS, HALF[None], ONE, HALF, OBS), ONE[None], 0.0)
    assert loss == 9 and list(algo.critics.parts) == ["q1"] and algo.policy_delay == 1


@each_backend
def test_discrete_sac_sums_over_the_legal_choices(backend):
    biases = {
        "model": {"actor": [0, math.log(3), 50]},
        "critics": {"q1": [1, 5, 99], "q2": [2, 3, 99]},
        "target_critics": {"q1": [4, 8, 99], "q2": [9, 9, 99]},
    }
    algo = constant("sac", backend, Discrete(3), {"ent_coef_init": 0.2}, **biases)
    mask = np.array([[True, True, False]])
    batch = replay_batch(OBS, np.array([[0]]), ONE, HALF, OBS, mask)._replace(mask=mask)
    metrics, _ = algo.discrete_step(batch, 0.0)
    entropy = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
    y = 1 + 0.5 * (0.25 * 4 + 0.75 * 8 + 0.2 * entropy)
    expected = {
        "train/critic_loss": ((1 - y) ** 2 + (2 - y) ** 2) / 2,
        "train/actor_loss": -(0.25 * 1 + 0.75 * 3 + 0.2 * entropy),
        "train/ent_coef_loss": -math.log(0.2) * (0.89 * math.log(2) - entropy),
        "train/ent_coef": 0.2,
    }
    assert metrics == pytest.approx(expected, 1e-5)


@each_backend
@pytest.mark.parametrize(("asked", "target"), [(0.5, 0.5), (1.0, 0.89 * math.log(2))])
def test_discrete_sac_aims_at_no_more_entropy_than_the_legal_choices_have(backend, asked, target):
    settings = {"ent_coef_init": 0.2, "target_entropy": asked}
    algo = constant("sac", backend, Discrete(6), settings)
    mask = np.array([[True, True, False, False, False, False]])
    batch = replay_batch(OBS, np.array([[0]]), ONE, HALF, OBS, mask)._replace(mask=mask)
    loss = algo.discrete_step(batch, 0.0)[0]["train/ent_coef_loss"]
    assert loss == pytest.approx(-math.log(0.2) * (target - math.log(2)), 1e-4)


@each_backend
@pytest.mark.parametrize(("ending", "last"), [("truncated", 1 + 0.5 * 8), ("terminated", 1)])
def test_pqn(backend, ending, last):
    run = support.build(
        quick(f"pqn-{backend}", "Counter"),
        f"env.kwargs={{constant:true,length:3,ending:{ending}}} n_envs=1 callbacks=none",
        "algo={hidden:[],gamma:0.5,q_lambda:0.25,n_steps:6}",
    )
    run.learn(5, keep_open=True)
    algo = run.parts.algorithm
    algo.learner.load_weights({"q.0.weight": np.zeros((2, 1)), "q.0.bias": np.float32([8, 3])})

    def before(later):
        return 1 + 0.5 * (0.75 * 8 + 0.25 * later)

    expected = [before(before(last)), before(last), last, before(5), 5]
    assert algo.lambda_returns(algo.buffer.latest(5)).ravel() == pytest.approx(expected)
    assert algo.gradient_step(OBS, np.array([[1]]), np.float32([7]), 0.0) == 8


@pytest.mark.ci
def test_pqns_rate_is_rectified_as_in_torchs_radam():
    weight = torch.zeros(1, dtype=float, requires_grad=True)
    optimizer = torch.optim.RAdam([weight], lr=1)
    for step in range(1, 40):
        before, weight.grad = weight.item(), torch.ones(1, dtype=float)
        optimizer.step()
        expected = before - weight.item() if step > 5 else 0
        assert _rectification(step) == pytest.approx(expected, 1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["qr_dqn", "pqn", "discrete_sac", "tqc", "crossq", "ddpg"])
@pytest.mark.parametrize(("kwargs", "value"), [("length:5", 5), ("length:1,ending:both", 1)])
def test_a_time_limit_is_not_the_end_of_the_return(name, kwargs, value):
    more = {
        "qr_dqn": "algo.train_freq=1",
        "pqn": "n_envs=1 algo.n_steps=2",
        "ddpg": "algo={tau:1,train_freq:1}",
        "crossq": "algo={ent_coef:0,train_freq:1,critic_hidden:[]}",
    }.get(name, "algo={ent_coef:0,tau:1,train_freq:1}")
    run = train(
        quick(f"{name}-fast", "Counter"),
        f"env.kwargs={{constant:true,{kwargs}}} total_steps=2000 callbacks=none {more}",
        "algo={gamma:0.8,hidden:[],lr:0.05,lr_schedule:linear}",
    )
    learner, part = run.parts.algorithm.learner, "q" if name in ("qr_dqn", "pqn") else "q1"
    weights = learner.weights() if part == "q" else learner.state_dict()["critics"]
    seen = weights.get(f"{part}.0.renorm.bias", np.float32([1, 0]))  # at the action 0
    weight = weights[f"{part}.0.weight"]
    found = weight @ seen[: weight.shape[1]] + weights[f"{part}.0.bias"]
    assert found.max() == pytest.approx(value, 0.05)


@pytest.mark.parametrize("backend", ["fast", "torch"])
def test_a_dueling_quantile_head_adds_the_states_quantiles_to_centred_advantages(backend):
    settings = algo_defaults("qr_dqn") | {"hidden": [], "n_quantiles": 2, "dueling": True}
    algo = attached(build(settings), backend, 1, Discrete(2))
    algo.learner.load_weights(
        {"q.0.weight": np.zeros((6, 1)), "q.0.bias": np.array([1.0, 2, 3, 6, 10, 20])}
    )
    obs = {"vector": np.zeros((1, 1), np.float32)}
    found = algo.learner.call(lambda algo, obs: algo.quantiles(algo.model, obs), (obs,), {})
    assert found.tolist() == [[9, 18, 11, 22]]
