"""The compiled learner equals the torch learner, and so autograd."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlrun.backends.fast import dqn as fast
from rlrun.backends.fast.tiles import product
from rlrun.backends.torch import dqn as reference
from rlrun.envs.actions import describe_actions
from rlrun.envs.observations import describe_observations
from rlrun.envs.spaces import Spaces
from rlrun.experience.buffer import Transitions
from rlrun.isolation.targets import build
from tests.backends.parity import assert_same_state
from tests.support import algo_defaults


def learners(n_inputs, n_actions, **settings):
    observations, _ = describe_observations(spaces.Box(-1, 1, (n_inputs,)))
    env = Spaces(observations, describe_actions(spaces.Discrete(n_actions)))
    algo = build(algo_defaults("dqn") | settings)
    return [backend.DQNLearner(algo, env, 0, "cpu") for backend in (reference, fast)]


def random_batch(rng, rows, n_inputs, n_actions, masked):
    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    mask = rng.random((rows, n_actions)) < 0.5
    mask[np.arange(rows), rng.integers(n_actions, size=rows)] = True
    return Transitions(
        {"vector": floats(rows, n_inputs)},
        rng.integers(n_actions, size=(rows, 1)),
        2 * floats(rows),
        rng.choice(np.float32([0, 0.9]), rows),
        {"vector": floats(rows, n_inputs)},
        mask if masked else None,
    )


@given(
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 18), st.integers(1, 33)),
    settings=st.fixed_dictionaries(
        {
            "hidden": st.lists(st.integers(1, 40), max_size=3),
            "activation": st.sampled_from(["relu", "tanh"]),
            "double": st.booleans(),
            "dueling": st.booleans(),
            "max_grad_norm": st.sampled_from([None, 0.05, 10.0]),
        }
    ),
    masked=st.booleans(),
)
def test_updates_agree_with_torch(sizes, settings, masked):
    n_inputs, n_actions, rows = sizes
    ours, rng = learners(n_inputs, n_actions, **settings), np.random.default_rng(0)
    torch_learner, fast_learner = ours
    torch_learner.load_weights(fast_learner.weights())  # so the target differs from the network
    for tau in (0.3, 1.0, 0.3):
        fast_learner.load_weights(torch_learner.weights())
        fast_learner.load_state_dict(torch_learner.state_dict())
        batch = random_batch(rng, rows, n_inputs, n_actions, masked)
        actions = [learner.act(batch.obs, batch.next_mask, None) for learner in ours]
        np.testing.assert_array_equal(*actions)
        assert fast_learner.fit(batch, 0.01) == pytest.approx(torch_learner.fit(batch, 0.01), 1e-4)
        for learner in ours:
            learner.sync_target(tau)
        assert_same_state(torch_learner, fast_learner)


@pytest.mark.parametrize("backend", [0, 1], ids=["torch", "fast"])
@pytest.mark.parametrize(
    ("double", "mask", "loss"),
    [
        (False, None, 49.5),  # y = 1 + 0.5 * 100 against Q = 1: Huber(50)
        (False, [True, True, False], 1.5),  # the large Q is illegal: y = 1 + 0.5 * 4
        (True, None, 0.125),  # the online network picks action 1: y = 1 + 0.5 * 1
    ],
)
def test_the_loss_matches_hand_worked_values(backend, double, mask, loss):
    learner = learners(1, 3, hidden=[], double=double)[backend]
    flat = np.zeros((3, 1), np.float32)
    learner.load_weights({"q.0.weight": flat, "q.0.bias": np.float32([4, 1, 100])})
    learner.sync_target(1.0)
    learner.load_weights({"q.0.weight": flat, "q.0.bias": np.float32([1, 2, 0])})
    obs, mask = {"vector": np.ones((1, 1), np.float32)}, mask and np.array([mask])
    batch = Transitions(obs, np.array([[0]]), np.float32([1]), np.float32([0.5]), obs, mask)
    assert learner.fit(batch, 0.1) == pytest.approx(loss)
    assert learner.weights()["q.0.bias"] == pytest.approx([1.1, 2, 0])  # Adam's first step is lr
    learner.sync_target(0.25)
    assert learner.state_dict()["target"]["q.0.bias"] == pytest.approx([3.275, 1.25, 75])


@given(st.integers(1, 23), st.integers(1, 40), st.sampled_from([16, 48]), st.booleans())
def test_the_product_equals_numpys_and_stays_in_bounds(rows, inner, columns, relu):
    rng = np.random.default_rng(0)
    a, b, bias = (
        rng.standard_normal(s, np.float32) for s in ((rows, inner), (inner, columns), columns)
    )
    out = np.full((rows + 1, columns), 7, np.float32)
    product(a.T.ravel(), 1, rows, b.ravel(), bias, out.ravel(), rows, inner, columns, relu)
    expected = a.astype(float) @ b + bias
    np.testing.assert_allclose(out[:-1], np.maximum(expected, 0) if relu else expected, atol=1e-4)
    assert (out[-1] == 7).all()
