import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.algos.base.on_policy import PolicyBatch
from rlrun.backends.fast.backend import FastBackend
from rlrun.experience.returns import ReturnFunctions
from tests.support import BACKENDS, ON_POLICY, build, logged, quick, tiny, train

OBS = {"vector": np.zeros((2, 1), np.float32)}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return f"backend={request.param}"


def flat(backend, settings):
    """No hidden layer and zero weights, so that the biases are the logits and the value."""
    algo = build(
        tiny("Counter"), "algo.hidden=[] callbacks=none", backend, settings
    ).parts.algorithm
    algo.learner.load_weights({name: 0 * value for name, value in algo.learner.weights().items()})
    return algo


def gradient(algo, name):
    return 10 * algo.learner.state_dict()["optimizer"]["mean"][name]  # after one step of Adam


def batch(advantage):
    return PolicyBatch(OBS, None, np.array([[0], [1]]), np.float32(advantage), np.float32([1, 3]))


plain_and_compiled = pytest.mark.parametrize(
    "returns", [ReturnFunctions(), FastBackend("a test").returns()], ids=["plain", "compiled"]
)
ENDINGS = st.lists(st.sampled_from([None, "truncated", "terminated"]), min_size=1, max_size=12)


@plain_and_compiled
@given(endings=ENDINGS, gamma=st.floats(0, 1), lam=st.floats(0, 1))
def test_gae_equals_its_definition(returns, endings, gamma, lam):
    size, cuts = len(endings), np.array([ending is not None for ending in endings])
    terminated = np.array([ending == "terminated" for ending in endings])
    rewards, values, at_cuts = np.random.default_rng(0).standard_normal((3, size), "f")
    ahead = np.where(cuts, at_cuts, [*values[1:], at_cuts[-1]]) * ~terminated
    errors = rewards + gamma * ahead - values
    expected = [
        sum((gamma * lam) ** (u - t) * errors[u] for u in range(t, size) if not any(cuts[t:u]))
        for t in range(size)
    ]
    columns = (column[:, None] for column in (rewards, values, at_cuts, terminated, cuts))
    found = returns.advantages(*columns, gamma, lam)[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@plain_and_compiled
def test_explained_variance(returns):
    errors = np.float32([4, 5, 6])
    assert returns.explained_variance(errors, np.float32([0, 2, 4])) == 0.75
    assert returns.explained_variance(errors, np.float32([7, 7, 7])) == 0


def test_pg_returns_and_gradient_by_hand(backend):
    trainer = build(
        tiny("Counter"),
        backend,
        "env.kwargs={length:3,ending:terminated} total_steps=3 callbacks=none",
        "algo=pg algo={n_steps:3,hidden:[],normalize_returns:false}",
    )
    pg = trainer.parts.algorithm
    assert pg.lr == 4e-4
    pg.learner.load_weights({name: 0 * value for name, value in pg.learner.weights().items()})
    trainer.learn()
    returns = np.array([2.9701, 1.99, 1])
    np.testing.assert_allclose(pg.rollout(1.0).advantage, returns, 1e-6)
    # d(-log pi(a)) / d(logit j) = 1/2 - [j == a], and the observations are 0, 1 and 2.
    slopes = returns[:, None] * (0.5 - np.eye(2)[pg.buffer.columns.action[:, 0]]) / 3
    np.testing.assert_allclose(gradient(pg, "actor.0.bias"), slopes.sum(0), 1e-5, 1e-7)
    np.testing.assert_allclose(gradient(pg, "actor.0.weight")[:, 0], [0, 1, 2] @ slopes, 1e-5, 1e-7)


def test_without_a_baseline_pg_counts_nothing_beyond_a_cut():
    settings = "algo=pg algo={n_steps:5,gamma:0.5} env.kwargs.length=3 total_steps=5"
    pg = train(tiny("Counter"), settings).parts.algorithm
    assert pg.rollout(1.0).advantage.tolist() == [1.75, 1.5, 1, 1.5, 1]


def test_the_a2c_loss_by_hand(backend):
    algo = flat(backend, "algo=a2c algo={ent_coef:0.1,max_grad_norm:null}")
    metrics, ln2 = algo.gradient_step(batch([2, -1]), 0.1), math.log(2)
    expected = {
        "policy_loss": ln2 / 2,
        "entropy_loss": -ln2,
        "value_loss": 5,
        "loss": 0.4 * ln2 + 2.5,
    }
    assert metrics == pytest.approx({f"train/{tag}": value for tag, value in expected.items()})
    assert gradient(algo, "actor.0.bias") == pytest.approx([-0.75, 0.75])
    assert gradient(algo, "critic.0.bias") == pytest.approx([-2])


def test_gradients_are_clipped_by_their_global_norm(backend):
    algo = flat(backend, "algo=a2c algo.max_grad_norm=0.5")
    algo.gradient_step(batch([2, -1]), 0.1)
    assert gradient(algo, "critic.0.bias") == pytest.approx(
        [-2 * 0.5 / math.hypot(0.75, 0.75, 2)], 1e-5
    )


@pytest.mark.parametrize(
    ("advantage", "loss", "slope"),
    [
        ([1, -1], -(1.2 - 0.8) / 2, 0),  # both ratios have gone far enough
        ([-1, 1], -(-2 + 0.625) / 2, (2 * 0.5 + 0.625 * 0.5) / 2),  # both went the wrong way
    ],
)
def test_the_ppo_loss_by_hand(backend, advantage, loss, slope):
    algo = flat(backend, "algo=ppo algo={max_grad_norm:null,normalize_advantage:false}")
    metrics, _ = algo.gradient_step(batch(advantage), np.log([0.25, 0.8]), np.zeros(2), 0.2, 0.1)
    assert metrics["train/policy_gradient_loss"] == pytest.approx(loss, 1e-5)
    assert metrics["train/clip_fraction"] == 1
    assert metrics["train/approx_kl"] == pytest.approx((1 - 0.375 - math.log(2 * 0.625)) / 2, 1e-5)
    assert gradient(algo, "actor.0.bias") == pytest.approx([slope, -slope], abs=1e-6)


def test_value_clipping_by_hand(backend):
    ppo, old_values = flat(backend, "algo=ppo algo.clip_range_vf=0.5"), np.float32([2, 0.1])
    metrics, _ = ppo.gradient_step(batch([0, 0]), np.log([0.5, 0.5]), old_values, 0.2, 0.1)
    assert metrics["train/value_loss"] == pytest.approx((0.5**2 + 3**2) / 2)  # values 1.5 and 0


def test_target_kl_ends_an_update_early(backend):
    common = quick("ppo-torch"), backend, "total_steps=16 algo={n_epochs:30,batch_size:16,lr:0.02}"
    assert train(*common).manifest["n_updates"] == 30
    limited = train(*common, "algo.target_kl=0.001")
    steps = limited.parts.algorithm.learner.state_dict()["optimizer"]["step"]
    assert 1 <= steps == limited.manifest["n_updates"] < 10


def test_ppo_logs_its_diagnostics_and_follows_the_clip_schedule():
    settings = "total_steps=64 log_every=32 algo={clip_range_schedule:linear,clip_range_final:0.1}"
    run = train(quick("ppo-torch"), "env=Pendulum-v1", settings).run_dir
    assert logged(run, "train/clip_range") == pytest.approx({32: 0.15, 64: 0.1})
    for tag in ("entropy_loss", "value_loss", "approx_kl", "explained_variance", "std", "loss"):
        assert list(logged(run, f"train/{tag}")) == [32, 64]


def test_orthogonal_initialisation(backend):
    weights = build("algo=ppo callbacks=none", backend).parts.algorithm.learner.weights()
    for name, gain in {"actor.1": math.sqrt(2), "actor.2": 0.01, "critic.2": 1}.items():
        singular_values = np.linalg.svd(weights[f"{name}.weight"], compute_uv=False)
        np.testing.assert_allclose(singular_values, gain, 1e-4)


def values(trainer, vectors):
    return trainer.parts.algorithm.values({"vector": np.float32(vectors)}).ravel()


FIT = "callbacks=none algo={gamma:0.9,hidden:[],lr:0.05,lr_schedule:linear,max_grad_norm:null}"


@pytest.mark.sampled
@pytest.mark.parametrize("case", ON_POLICY)
@pytest.mark.parametrize(("kwargs", "value"), [("length:5", 10), ("length:1,ending:both", 1)])
def test_a_time_limit_is_not_the_end_of_the_return(case, kwargs, value):
    settings = f"env.kwargs={{constant:true,{kwargs}}} algo={{n_steps:4,lr:0.15}} total_steps=1600"
    assert values(train(quick(case, "Counter"), FIT, settings), [[1]]) == pytest.approx(value, 0.02)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("case", "setting"), [*((case, "") for case in ON_POLICY), ("a2c-fast", "algo.gae_lambda=0")]
)
def test_values_along_a_chain_with_rollouts_of_two(case, setting):
    trainer = train(quick(case, "Chain"), FIT, setting, "algo.n_steps=2 total_steps=800")
    assert values(trainer, np.eye(4)[:3]) == pytest.approx([0.81, 0.9, 1], abs=0.01)


def test_an_unfinished_rollout_is_not_learned_from(cli):
    assert train(quick("a2c-torch"), "total_steps=23").manifest["n_updates"] == 2
    assert (
        "total_steps, or lower algo.n_steps." in cli("algo=ppo", "preset=none", "total_steps=50")[2]
    )
