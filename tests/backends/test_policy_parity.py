"""The compiled learners of the policy algorithms equal the torch learners."""

from operator import methodcaller

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlrun.algos.on_policy import Clipping, PolicyBatch
from rlrun.backends.fast.elementwise import exp_of_negatives, tanh
from rlrun.envs.actions import describe_actions
from rlrun.envs.observations import describe_observations
from rlrun.envs.spaces import Spaces
from rlrun.experience.buffer import Transitions
from rlrun.isolation.targets import build, locate
from tests.backends.parity import assert_same_state
from tests.support import algo_defaults

NETWORK = {
    "hidden": st.lists(st.integers(1, 35), max_size=3),
    "activation": st.sampled_from(["relu", "tanh"]),
    "max_grad_norm": st.sampled_from([None, 0.05]),
}
ACTIONS = [
    spaces.Discrete(3),
    spaces.MultiDiscrete([2, 17]),
    spaces.MultiBinary(2),
    spaces.Box(-1, 1, (3,)),
]


def rounds(name, n_inputs, action_space, settings):
    """Three times: both learners in the same state, and a maker of random floats."""
    observations, _ = describe_observations(spaces.Box(-1, 1, (n_inputs,)))
    env, algo = (
        Spaces(observations, describe_actions(action_space)),
        build(algo_defaults(name) | settings),
    )
    pair = [locate(algo.learners[backend])(algo, env, 0, "cpu") for backend in ("torch", "fast")]
    rng = np.random.default_rng(0)
    pair[0].load_weights(pair[1].weights())
    for _ in range(3):
        pair[1].load_weights(pair[0].weights())
        pair[1].load_state_dict(pair[0].state_dict())
        yield pair, rng, lambda *shape: rng.standard_normal(shape, np.float32)
        assert_same_state(*pair)


def agree(pair, call):
    reference, compiled = map(call, pair)
    assert compiled == pytest.approx(reference, rel=1e-4, abs=2e-5)
    return reference


@given(
    st.integers(1, 18),
    st.integers(1, 21),
    st.sampled_from(ACTIONS),
    st.fixed_dictionaries(
        NETWORK
        | {
            "baseline": st.booleans(),
            "ent_coef": st.sampled_from([0, 0.3]),
            "ortho_init": st.booleans(),
        }
    ),
    st.sampled_from([None, Clipping(0.2), Clipping(0.1, value=0.5)]),
    st.booleans(),
)
def test_the_actor_critic(n_inputs, rows, action_space, settings, clipping, masked):
    space = describe_actions(action_space)
    for pair, rng, floats in rounds("pg", n_inputs, action_space, settings):
        obs, mask = {"vector": floats(rows, n_inputs)}, None
        if masked and not space.continuous:
            mask = rng.random((rows, sum(space.counts))) < 0.6
            mask[:, [head.start for head in space.heads]] = True
        noise = (rng.standard_normal if space.continuous else rng.random)((rows, space.size))
        agree(pair, methodcaller("act", obs, mask, None))
        action = agree(pair, methodcaller("act", obs, mask, noise))
        action = action.astype(np.float32) if space.continuous else action
        old = agree(pair, methodcaller("log_probs", obs, mask, action)) + 0.3 * floats(rows)
        if settings["baseline"]:
            agree(pair, methodcaller("values", obs))
        batch = PolicyBatch(obs, mask, action, floats(rows), floats(rows), floats(rows), old)
        agree(pair, methodcaller("fit", batch, 0.01, clipping))


@pytest.mark.parametrize("name", ["sac", "td3"])
@given(
    st.integers(1, 18),
    st.integers(1, 9),
    st.integers(1, 21),
    st.fixed_dictionaries(NETWORK),
    st.booleans(),
)
def test_sac_and_td3(name, n_inputs, size, rows, settings, fixed_temperature):
    settings |= {"ent_coef": 0.2} if name == "sac" and fixed_temperature else {}
    for pair, rng, floats in rounds(name, n_inputs, spaces.Box(-1, 1, (size,)), settings):
        obs, next_obs = ({"vector": floats(rows, n_inputs)} for _ in range(2))
        discount = rng.choice(np.float32([0, 0.9]), rows)
        batch = Transitions(
            obs, np.tanh(floats(rows, size)), floats(rows), discount, next_obs, None
        )
        for noise in (None, rng.standard_normal((rows, size))):
            agree(pair, methodcaller("act", obs, None, noise))
        if name == "sac":
            agree(pair, methodcaller("fit", batch, floats(rows, size), floats(rows, size), 0.003))
        else:
            agree(pair, methodcaller("fit_critics", batch, floats(rows, size), 0.003))
            agree(pair, methodcaller("fit_actor", obs, 0.003))
        for learner in pair:
            learner.sync_target(0.3)


def test_tanh_is_right_to_float32_and_keeps_nan():
    x = np.float32([*np.linspace(-12, 12, 20_001), 1e-20, 1e30, -np.inf, np.nan])
    tanh(found := x.copy())
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), rtol=5e-7)


def test_exp_is_right_to_float32_keeps_nan_and_gives_no_denormals():
    x = np.float32([*np.linspace(-87, 0, 20_001), -1e-20, np.nan])
    exp_of_negatives(found := x.copy())
    np.testing.assert_allclose(found, np.exp(x.astype(float)), rtol=3e-7)
    exp_of_negatives(tiny := np.float32([-88, -1e30, -np.inf]))
    assert not tiny.any()
