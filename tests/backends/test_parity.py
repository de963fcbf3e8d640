"""Each algorithm takes the same step on the fast backend as on torch, and so as autograd."""

from operator import methodcaller

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from rlrun.algos.base.on_policy import PolicyBatch
from rlrun.nn.networks import PICKED, RESETS, state_key
from rlrun.spaces.structured import describe_actions
from rlrun.usercode.targets import build
from tests.backends.parity import assert_same_state, attached, fenced_memory
from tests.support import algo_defaults, replay_batch

NETWORK = {
    "hidden": st.lists(st.integers(1, 40), max_size=3),
    "activation": st.sampled_from(["relu", "tanh", "elu", "gelu", "silu"]),
    "layer_norm": st.booleans(),
    "max_grad_norm": st.sampled_from([None, 0.05]),
}
CRITIC = {"critic_hidden": st.none() | st.lists(st.integers(3, 20), max_size=2)}
ACTIONS = [
    spaces.Discrete(3),
    spaces.MultiDiscrete([2, 17]),
    spaces.MultiBinary(2),
    spaces.Box(-1, 1, (3,)),
]


def rounds(name, n_inputs, action_space, settings, **reading):
    """Twice: the algorithm on both backends in the same state, and makers of random numbers."""
    if settings["layer_norm"]:  # over one or two units, its gradient is all rounding error
        settings["hidden"] = [max(width, 3) for width in settings["hidden"]]
    rng = np.random.default_rng(0)
    with fenced_memory():
        pair = [
            attached(
                build(algo_defaults(name) | settings), backend, n_inputs, action_space, **reading
            )
            for backend in ("torch", "fast")
        ]
        reference, compiled = (algo.learner for algo in pair)
        reference.load_weights(compiled.weights())  # so that a target differs from its source
        for _ in range(2):
            compiled.load_weights(reference.weights())
            compiled.load_state_dict(reference.state_dict())
            yield pair, rng, lambda *shape: rng.standard_normal(shape, np.float32)
            assert_same_state(reference, compiled)


def agree(pair, method, *arguments):
    owners = [algo.learner for algo in pair] if method == "act" else pair
    results = list(map(methodcaller(method, *arguments), owners))
    parts = [result if isinstance(result, tuple) else [result] for result in results]
    for reference, compiled in zip(*parts, strict=True):
        assert compiled == pytest.approx(reference, rel=2e-4, abs=5e-5)
    return results[0]


def transitions(rng, floats, n_inputs, action, **more):
    obs, next_obs = ({"vector": floats(len(action), n_inputs)} for _ in range(2))
    discount = rng.choice(np.float32([0, 0.9]), len(action))
    return replay_batch(obs, action, 2 * floats(len(action)), discount, next_obs, **more)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["dqn", "qr_dqn", "pqn", "sac"])
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 18), st.integers(1, 33)),
    st.fixed_dictionaries(NETWORK | {"double": st.booleans(), "dueling": st.booleans()}),
    st.booleans(),
    st.booleans(),
)
def test_those_that_value_each_choice(name, sizes, settings, masked, weighted):
    n_inputs, n_actions, rows = sizes
    settings |= {"tau": 0.3, "n_quantiles": 1 + rows % 19}
    settings["dueling"] &= name == "dqn"
    settings = {key: value for key, value in settings.items() if key in algo_defaults(name)}
    for pair, rng, floats in rounds(name, n_inputs, spaces.Discrete(n_actions), settings):
        mask = rng.random((rows, n_actions)) < 0.5
        mask[np.arange(rows), rng.integers(n_actions, size=rows)] = True
        batch = transitions(
            rng,
            floats,
            n_inputs,
            rng.integers(n_actions, size=(rows, 1)),
            next_mask=mask if masked else None,
            weight=rng.random(rows) if weighted else None,
        )
        agree(pair, "act", batch.obs, batch.next_mask, None)
        if name == "pqn":
            agree(pair, "best_values", batch.obs, batch.next_mask)
            agree(pair, "gradient_step", batch.obs, batch.action, batch.reward, 0.01)
        elif name == "sac":
            agree(pair, "discrete_step", batch._replace(mask=batch.next_mask), 0.003)
        else:
            agree(pair, "gradient_step", batch, 0.01)
            for algo in pair:
                algo.update_target()


ON_POLICY = {
    "pg": {"baseline": st.booleans(), "normalize_returns": st.booleans()},
    "a2c": CRITIC | {"normalize_advantage": st.booleans()},
    "ppo": CRITIC | {"clip_range_vf": st.sampled_from([None, 0.5])},
}
SHARED = NETWORK | {"ent_coef": st.sampled_from([0, 0.3]), "ortho_init": st.booleans()}


@pytest.mark.sampled
@pytest.mark.parametrize("name", ON_POLICY)
@given(st.integers(1, 18), st.integers(1, 21), st.sampled_from(ACTIONS), st.booleans(), st.data())
def test_the_on_policy_algorithms(name, n_inputs, rows, action_space, masked, data):
    settings = data.draw(st.fixed_dictionaries(SHARED | ON_POLICY[name]))
    space = describe_actions(action_space)
    for pair, rng, floats in rounds(name, n_inputs, action_space, settings):
        obs, mask = {"vector": floats(rows, n_inputs)}, None
        if masked and not space.continuous:
            mask = rng.random((rows, sum(space.counts))) < 0.6
            mask[:, [head.start for head in space.heads]] = True
        noise = (rng.standard_normal if space.continuous else rng.random)((rows, space.size))
        agree(pair, "act", obs, mask, None)
        action = agree(pair, "act", obs, mask, noise)
        batch = PolicyBatch(obs, mask, action, floats(rows), floats(rows))
        if name == "ppo":
            old = agree(pair, "_unroll", obs, mask, action)[1] + 0.3 * floats(rows, 1)
            agree(pair, "gradient_step", batch, old, floats(rows), 0.2, 0.01)
        else:
            agree(pair, "gradient_step", batch, 0.01)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["sac", "td3", "tqc", "ddpg"])
@given(
    st.tuples(st.integers(1, 18), st.integers(1, 9), st.integers(1, 21)),
    st.fixed_dictionaries(NETWORK | CRITIC),
    st.booleans(),
)
def test_the_actor_critics_with_targets(name, sizes, settings, fixed_temperature):
    n_inputs, size, rows = sizes
    settings |= {"tau": 0.3} | ({"ent_coef": 0.2} if name == "sac" and fixed_temperature else {})
    for pair, rng, floats in rounds(name, n_inputs, spaces.Box(-1, 1, (size,)), settings):
        batch = transitions(rng, floats, n_inputs, np.tanh(floats(rows, size)))
        for noise in (None, rng.standard_normal((rows, size))):
            agree(pair, "act", batch.obs, None, noise)
        if name in ("sac", "tqc"):
            agree(pair, "gradient_step", batch, floats(rows, size), floats(rows, size), 0.003)
        else:
            agree(pair, "critic_step", batch, floats(rows, size), 0.003)
            agree(pair, "actor_step", batch.obs, 0.003)


@pytest.mark.ci
def test_layers_wide_enough_to_skip_zeros_in_some_of_their_columns():
    settings = {"hidden": [400, 300], "activation": "relu", "layer_norm": False}
    for pair, rng, floats in rounds("td3", 5, spaces.Box(-1, 1, (2,)), settings):
        batch = transitions(rng, floats, 5, np.tanh(floats(70, 2)))
        agree(pair, "critic_step", batch, floats(70, 2), 1e-4)
        agree(pair, "actor_step", batch.obs, 1e-4)


@pytest.mark.ci
@given(
    st.tuples(st.integers(1, 18), st.integers(1, 9), st.integers(4, 21)),
    st.lists(st.sampled_from([3, 16, 21]), max_size=2),
    st.sampled_from([0, 100]),
)
def test_crossq(sizes, hidden, warmup):
    n_inputs, size, rows = sizes
    settings = {"hidden": hidden, "critic_hidden": hidden, "renorm_warmup_steps": warmup}
    settings |= {"layer_norm": False, "activation": "tanh", "batch_norm_momentum": 0.3}
    for pair, rng, floats in rounds("crossq", n_inputs, spaces.Box(-1, 1, (size,)), settings):
        batch = transitions(rng, floats, n_inputs, floats(rows, size))
        agree(pair, "draw", batch.obs, floats(rows, size))
        both = {"vector": 4 * floats(2 * rows, n_inputs) + 7}, floats(2 * rows, size)
        agree(pair, "critic_step", batch, *both, floats(rows), 0.0)
        agree(pair, "actor_step", batch.obs, floats(rows, size), 0.0)
        agree(pair, "act", batch.obs, None, None)


def images_and_more(channels, height, width):
    return spaces.Dict(
        bytes=spaces.Box(0, 200, (channels, height, width), np.uint8),
        floats=spaces.Box(0, 1, (5, 4)),
        vector=spaces.Box(-1, 1, (3,)),
    )


def observed(rng, algo, rows):
    shapes = algo.learner.spaces.observations.shapes
    obs = {name: rng.random((rows, *shape), np.float32) for name, shape in shapes.items()}
    return obs | {"image0": (200 * obs["image0"]).astype(np.uint8)}


@pytest.mark.ci
@hypothesis_settings(max_examples=8)
@given(st.tuples(st.integers(1, 3), st.integers(4, 11), st.integers(4, 11)), st.integers(2, 9))
@example((2, 37, 45), 3)  # the Nature CNN, whose strides leave the last pixels out
def test_a_cnn_that_the_actor_and_the_critic_share(shape, rows):
    plain = {"hidden": [5], "layer_norm": False}
    for pair, rng, floats in rounds("a2c", images_and_more(*shape), spaces.Discrete(3), plain):
        obs = observed(rng, pair[0], rows)
        action = agree(pair, "act", obs, None, rng.random((rows, 1)))
        agree(
            pair, "gradient_step", PolicyBatch(obs, None, action, floats(rows), floats(rows)), 1e-4
        )


@pytest.mark.ci
@hypothesis_settings(max_examples=15)
@given(st.lists(st.tuples(*map(st.sampled_from, ([16, 48], [1, 2], [1, 2]))), max_size=2))
@example([(192, 4, 1), (32, 1, 1)])
@example([(16, 4, 3), (16, 1, 1)])
def test_a_cnn_of_the_users_layers(layers):
    plain = {"hidden": [5], "layer_norm": False}
    space, choices = images_and_more(2, 6, 7), spaces.Discrete(3)
    for pair, rng, floats in rounds("a2c", space, choices, plain, cnn_layers=layers):
        obs = observed(rng, pair[0], 5)
        action = agree(pair, "act", obs, None, rng.random((5, 1)))
        agree(pair, "gradient_step", PolicyBatch(obs, None, action, floats(5), floats(5)), 1e-4)


def test_cnns_in_the_actor_the_critics_and_their_targets():
    space, plain = images_and_more(2, 6, 7), {"hidden": [], "layer_norm": False, "tau": 0.3}
    for pair, rng, floats in rounds("sac", space, spaces.Box(-1, 1, (2,)), plain):
        obs, next_obs = (observed(rng, pair[0], 4) for _ in range(2))
        batch = replay_batch(obs, floats(4, 2), floats(4), np.full(4, 0.9), next_obs)
        agree(pair, "gradient_step", batch, floats(4, 2), floats(4, 2), 1e-4)


@pytest.mark.ci
@given(
    kind=st.sampled_from(["lstm", "gru"]),
    size=st.sampled_from([1, 5, 16, 21]),
    inputs=st.sampled_from([1, 3, 18]),
    length=st.integers(1, 5),
    count=st.sampled_from([1, 2, 7]),
    is_picked=st.booleans(),
)
def test_a_step_through_time(kind, size, inputs, length, count, is_picked):
    settings = {"recurrent": kind, "recurrent_size": size, "hidden": [6], "layer_norm": False}
    mixed = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])
    rows, state = length * count, size * (2 if kind == "lstm" else 1)
    for pair, rng, normal in rounds("a2c", inputs, mixed, settings | {"ortho_init": False}):
        obs = {"vector": normal(rows, inputs), RESETS: rng.random(rows) < 0.3}
        obs |= {state_key(part): normal(count, state) for part in ("actor", "critic")}
        obs |= {PICKED: rng.integers(rows, size=rows)} if is_picked else {}
        action = np.column_stack([rng.integers(3, size=rows), normal(rows, 2)])
        agree(
            pair, "gradient_step", PolicyBatch(obs, None, action, normal(rows), normal(rows)), 1e-3
        )
