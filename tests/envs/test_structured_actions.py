from contextlib import closing

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.algos.base.on_policy import PolicyBatch
from rlrun.errors import RunError
from rlrun.spaces.masks import check_mask
from rlrun.spaces.structured import describe_actions
from tests.memory_envs import env, panel_actions
from tests.support import (
    BACKENDS,
    CONTINUOUS_ONLY,
    ON_POLICY,
    QUICK,
    assert_same_run,
    build,
    train,
)

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], start=[[4, 0]]),
        spaces.MultiBinary([2, 1]),
        spaces.Box(-3, 5, (2,)),
        spaces.Box(0, 9, (), np.int32),
    ]
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=2), inner, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=6,
)


@given(SPACES)
def test_every_action_is_a_member_of_the_space_and_of_its_batch(space):
    actions = describe_actions(space)
    rows = actions.random(np.random.default_rng(0).random((3, actions.size)), None)
    batch, batched = actions.decode_batch(rows), batch_space(space, 3)
    assert batched.contains(batch)
    for row, member in zip(rows, iterate(batched, batch), strict=True):
        assert space.contains(actions.decode(row))
        np.testing.assert_equal(actions.decode(row), member)


def test_a_row_has_the_choices_and_then_the_reals():
    actions = describe_actions(panel_actions("mixed"))
    expected = {"dial": [12.5, 0], "gears": (3, [0, 1]), "levers": [0, 5]}
    np.testing.assert_equal(actions.decode(np.float32([2, 0, 1, 1, 0, -0.5, 7])), expected)


FLAT = [1, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    "mask",
    [
        FLAT,
        [FLAT[:3], FLAT[3:7], FLAT[7:]],
        {"gears": ([1, 0, 1], None), "levers": ([1, 1], [0, 0, 1]), "dial": None},
        {"gears": FLAT[:7], "levers": FLAT[7:]},
    ],
)
def test_a_mask_may_be_flat_or_have_the_structure(mask):
    assert check_mask(mask, describe_actions(panel_actions("mixed"))).tolist() == FLAT


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"gear": [1]}, "Did you mean gears"),
        ({"dial": [1, 1]}, "must be None, as it is a Box"),
        ({"gears": ([1, 1], None)}, "the part 0 of the action mask has 2 entries, and must have 3"),
        ({"gears": ([0, 0, 0], None)}, "allows no action"),
    ],
)
def test_a_bad_mask_names_its_part(mask, message):
    with pytest.raises(RunError, match=message):
        check_mask(mask, describe_actions(panel_actions("mixed")))


@pytest.mark.parametrize("backend", BACKENDS)
def test_log_probs_and_entropies_are_those_of_torchs_distributions(backend):
    settings = f"algo=a2c backend={backend} algo.hidden=[] algo.ortho_init=false algo.ent_coef=1"
    with closing(build(settings, env("Panel", mask="dict"), "algo.log_std_init=-0.5")) as run:
        algo, weights = run.parts.algorithm, run.parts.policy.get_weights()
        out = torch.tensor(weights["actor.0.weight"][:, 1] + weights["actor.0.bias"])
        logits = out[:12].masked_fill(~torch.tensor(FLAT).bool(), -torch.inf).split([3, 2, 2, 2, 3])
        parts = [torch.distributions.Categorical(logits=each) for each in logits]
        parts.append(torch.distributions.Normal(out[12:], np.exp(-0.5)))
        action = [2, 0, 1, 1, 2, [0.3, -1.2]]
        log_prob = sum(
            p.log_prob(torch.tensor(a)).sum() for p, a in zip(parts, action, strict=True)
        )
        arguments = {"vector": np.float32([[0, 1, 0]])}, np.array([FLAT]), np.hstack(action)[None]
        assert algo._unroll(*arguments)[1].item() == pytest.approx(log_prob.item(), 1e-5)
        batch = PolicyBatch(*arguments, np.zeros(1), np.zeros(1))
        entropy = sum(part.entropy().sum().item() for part in parts)
        assert algo.gradient_step(batch, 0.0)["train/entropy_loss"] == pytest.approx(-entropy, 1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("case", ON_POLICY)
@pytest.mark.parametrize("parts", ["mixed", "choices"])
def test_the_env_gets_only_legal_members_of_its_space(case, parts):
    run = train(QUICK[case], env("Panel", parts=parts, mask="dict"), "n_envs=2 total_steps=64")
    policy, space = run.parts.policy, panel_actions(parts)
    masks = [{"gears": ([0, 0, 1], None)}] * 3
    assert run.manifest["n_updates"] and space.contains(policy.act(1, deterministic=False))
    assert policy.act(0, {"gears": ([0, 1, 0], None)})["gears"][0] == 2
    assert policy.act_batch([0, 1, 2], masks)["gears"][0].tolist() == [3, 3, 3]


@pytest.mark.ci
@pytest.mark.parametrize(
    "where",
    [
        "env.workers=2",
        env("Panel", "SameStep", mask="flat"),
        env("Panel", "SameStep", mask="dict"),
        env("Panel", "NextStep", mask="dict"),
    ],
)
def test_workers_and_vector_envs(cli, where):
    settings = (
        f"{QUICK['ppo-fast']} {env('Panel', mask='dict')} {where} n_envs=2 algo.recurrent=gru"
    )
    assert train(settings, "total_steps=64").manifest["n_updates"]


@pytest.mark.ci
def test_a_compiled_env_gets_the_numbers_in_the_order_of_its_space(cli):
    settings = f"{QUICK['ppo-fast']} {env('CompiledPanel')} n_envs=2 total_steps=64"
    compiled, python = train(settings), train(settings, "env.native=false")
    assert compiled.manifest["native_env"] and not python.manifest["native_env"]
    assert_same_run(compiled.run_dir, python.run_dir)
    seen = compiled.parts.buffer.columns.next_vector
    assert (seen[:, 0] >= 10).all() and set(seen[:, 2]) == {1, 3} and set(seen[:, 5]) == {-1, 0}
    code, out, _ = cli("check", *settings.split())
    assert code == 0 and "Actions: Dict('dial': Box" in out and "steps equal the Python" in out


@pytest.mark.ci
@pytest.mark.parametrize(
    ("settings", "best"),
    [
        (
            f"algo=ppo {env('Panel', mask='dict')} algo.n_steps=256 algo.lr=3e-3 total_steps=8000",
            16,
        ),
        (f"algo=a2c {env('Panel')} algo.lr=3e-3 n_envs=8 total_steps=30000 backend=torch", 16),
        (f"algo=sac {env('Panel', parts='boxes')} algo.lr=3e-3 total_steps=2500", 4),
        (f"algo=td3 {env('Panel', parts='boxes')} total_steps=3500", 4),
    ],
)
def test_every_part_is_learned(settings, best):
    run = train(settings, "algo.hidden=[32] algo.gamma=0 callbacks=none")
    assert rlrun.evaluate(run.run_dir, episodes=20).mean_reward > best - 0.5


@pytest.mark.sampled
@pytest.mark.parametrize("case", [*CONTINUOUS_ONLY[::2], "dqn-fast"])
def test_an_algorithm_that_cannot_take_them_says_which_can(cli, case):
    code, _, err = cli(*QUICK[case].split(), *env("Panel").split())
    assert code == 2 and "These would do: a2c, pg, ppo, recurrent_ppo." in err


def test_an_unknown_part_or_an_empty_dict_is_refused():
    for space, message in [({"say": spaces.Text(5)}, "takes Text actions"), ({}, "empty Dict")]:
        with pytest.raises(rlrun.ConfigError, match=message):
            describe_actions(spaces.Tuple([spaces.Dict(space)]))
