import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.bandits import compiled_ridge as compiled
from rlrun.bandits import simulators as bandits
from rlrun.bandits.ridge import RidgeLearner
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.structured import describe_actions
from rlrun.usercode.targets import build
from tests.support import algo_defaults, assert_same_run, episodes, logged, tiny, train

BANDITS = ["linucb", "lints"]
LEARNERS = [RidgeLearner, compiled.CompiledRidgeLearner]


def learner(algo, space, arms, kind=RidgeLearner, **settings):
    observations, _ = describe_observations(space, dtype="float64")
    env = Spaces(observations, describe_actions(spaces.Discrete(arms)))
    plain = {"intercept": False, "standardize_rewards": False}
    return kind(build(algo_defaults(algo) | plain | settings), env)


def box(*shape):
    return spaces.Box(-np.inf, np.inf, shape)


def test_the_upper_bound_by_hand():
    ucb = learner("linucb", box(2), arms=2, alpha=2.0)
    ucb.fit(np.array([1.0, 0]), 0, 4)  # A = diag(2, 1), theta = (2, 0)
    x = np.array([3.0, 4])
    assert ucb.scores(x, None) == pytest.approx([6, 0])
    assert ucb.scores(x, np.zeros(0)) == pytest.approx([6 + 2 * (9 / 2 + 16) ** 0.5, 2 * 5])


@given(
    st.sampled_from(BANDITS), st.booleans(), st.integers(1, 11), st.integers(1, 5), st.booleans()
)
def test_the_compiled_learner_equals_numpys(algo, shared, width, arms, intercept):
    space = spaces.Dict(item=box(arms, width), user=box(2)) if shared else box(width)
    settings = {"intercept": intercept, "standardize_rewards": True}
    pair = [learner(algo, space, arms, kind, **settings) for kind in LEARNERS]
    rng = np.random.default_rng(0)
    for _ in range(10):
        obs, mask = (
            {"vector": rng.normal(size=(2, spaces.flatdim(space)))},
            rng.random((2, arms)) < 0.7,
        )
        mask[:, -1] = True
        noise = np.hstack([rng.random((2, 1)), rng.normal(size=(2, pair[0].extra_normals))])
        for options in ((None, None), (mask, noise)):
            chosen = [each.act(obs, *options) for each in pair]
            np.testing.assert_array_equal(*chosen)
        reward = rng.normal()
        errors = [each.fit(each.contexts(obs)[0], chosen[0][0, 0], reward) for each in pair]
        assert errors[0] == pytest.approx(errors[1])
    np.testing.assert_allclose(*(each.weights()["root"] for each in pair), atol=1e-12)


@pytest.mark.ci
@pytest.mark.parametrize("kind", LEARNERS)
def test_still_equal_to_direct_ridge_after_100_000_ill_conditioned_rounds(kind):
    rng, ridge = np.random.default_rng(0), learner("linucb", box(8), arms=1, kind=kind, l2=1e-4)
    rotation = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    x = rng.normal(size=(100_000, 8)) * np.logspace(3, -4, 8) @ rotation
    y = x @ rng.normal(size=8) + rng.normal(size=len(x))
    for context, reward in zip(x, y, strict=True):
        ridge.fit(context, 0, reward)
    stacked = np.vstack([x, 1e-2 * np.eye(8)])
    assert np.linalg.cond(stacked) ** 2 > 1e13
    direct = np.linalg.lstsq(stacked, np.append(y, np.zeros(8)))[0]
    np.testing.assert_allclose(ridge.weights()["theta"][0], direct, rtol=1e-6)
    spreads = np.linalg.svd(ridge.weights()["root"][0], compute_uv=False)
    np.testing.assert_allclose(1 / spreads, np.linalg.svd(stacked, compute_uv=False)[::-1], 1e-6)


def test_estimates_and_bounds_equal_mabwisers():
    mab = pytest.importorskip("mabwiser.mab")
    rng, ours = np.random.default_rng(0), learner("linucb", box(4), arms=3, alpha=0.7, l2=2.0)
    x, arms, rewards = rng.normal(size=(300, 4)), rng.integers(3, size=300), rng.normal(size=300)
    for round_ in zip(x, arms, rewards, strict=True):
        ours.fit(*round_)
    for alpha, normals in ((0.0, None), (0.7, np.zeros(0))):
        theirs = mab.MAB([0, 1, 2], mab.LearningPolicy.LinUCB(alpha=alpha, l2_lambda=2.0))
        theirs.fit(arms, rewards, x)
        expected = list(theirs.predict_expectations(x[:1]).values())
        np.testing.assert_allclose(ours.scores(x[0], normals), expected, 1e-9)


def test_lints_samples_follow_the_posterior_as_it_shrinks():
    rng, sampler = np.random.default_rng(0), learner("lints", box(1), arms=2, alpha=0.5)
    rewards = rng.random((400, 2)) < [0.2, 0.6]
    for seen, row in enumerate(rewards, start=1):
        for arm in (0, 1):
            sampler.fit(np.ones(1), arm, float(row[arm]))
        if seen in (3, 40, 400):
            samples = np.array([sampler.scores(np.ones(1), z) for z in rng.normal(size=(5000, 2))])
            assert samples.var(axis=0) == pytest.approx([0.25 / (1 + seen)] * 2, 0.08)
            assert samples.mean(axis=0) == pytest.approx(
                rewards[:seen].sum(0) / (1 + seen), abs=0.015
            )


def test_a_shared_model_draws_one_weight_vector_for_all_candidates():
    rng, sampler = (
        np.random.default_rng(0),
        learner("lints", spaces.Dict(item=box(3, 2)), 3, alpha=1.0),
    )
    items = np.array([[1.0, 0], [1, 1], [0, 2]])
    sampler.fit(items, 1, 1.0)
    samples = [sampler.scores(items, z) for z in rng.normal(size=(20_000, sampler.extra_normals))]
    np.testing.assert_allclose(
        np.cov(samples, rowvar=False), items @ np.linalg.inv([[2, 1], [1, 2]]) @ items.T, atol=0.08
    )


def test_user_features_can_change_the_ranking():
    ucb = learner("linucb", spaces.Dict(item=box(2, 1), user=box(1)), arms=2)
    views = {user: {"vector": np.array([[-1.0, 1, user]])} for user in (-1, 1)}
    for user, obs in views.items():
        ucb.fit(ucb.contexts(obs)[0], 1, user)
    assert [ucb.act(obs, None, None)[0, 0] for obs in views.values()] == [0, 1]


def test_ties_are_broken_by_the_seeded_stream():
    def arms(seed):
        settings = f"algo=linucb env=bandit-simple algo.batch_size=600 total_steps=599 seed={seed}"
        return train(settings, "callbacks=none").parts.buffer.columns.action[:599, 0].tolist()

    assert np.bincount(arms(0)) == pytest.approx([200] * 3, abs=35)
    assert arms(0) == arms(0) != arms(1)


@pytest.mark.sampled
@pytest.mark.parametrize("algo", BANDITS)
def test_bandit_simple_is_solved_in_500_steps(cli, algo):
    assert cli(f"algo={algo}", "env=bandit-simple", "total_steps=500", "name=x")[0] == 0
    assert logged("runs/x_1", "eval/mean_reward") == {500: 10}
    assert json.loads(cli("eval", "runs/x_1", "--json")[1])["mean_reward"] == 10
    regret = logged("runs/x_1", "rollout/cumulative_regret")
    assert list(regret) == [100, 200, 300, 400, 500]
    assert regret[500] == sum(10 - reward for reward, _ in episodes("runs/x_1"))


@pytest.mark.sampled
@pytest.mark.parametrize("algo", BANDITS)
@pytest.mark.parametrize("env", ["bandit-linear", "bandit-items"])
def test_regret_grows_sublinearly(algo, env):
    run = train(f"algo={algo} env={env} total_steps=4000 callbacks=none").run_dir
    regret = logged(run, "rollout/cumulative_regret")
    assert 0 < regret[4000] < 2 * regret[500]  # eight times the rounds


def test_the_wheel_pays_by_quadrant_outside_delta():
    env, seen = bandits.Wheel(delta=0.5, noise=0), set()
    for seed in range(100):
        (x, y), _ = env.reset(seed=seed)
        expected = [1.2, 1, 1, 1, 1]
        if np.hypot(x, y) > 0.5:
            expected[{(1, 1): 1, (-1, 1): 2, (-1, -1): 3, (1, -1): 4}[np.sign(x), np.sign(y)]] = 50
        steps = [env.step(arm) for arm in range(5)]
        assert [step[1] for step in steps] == expected and np.hypot(x, y) <= 1
        assert steps[0][4]["regret"] == max(expected) - 1.2
        seen.add(np.argmax(expected))
    assert seen == set(range(5))


def test_items_offers_25_of_100_and_pays_the_dot_product():
    env = bandits.Items()
    offers = [env.reset(seed=seed)[0]["item"] for seed in range(60)]
    assert np.unique(offers[-1], axis=0).shape == (25, 16)
    assert len(np.unique(np.concatenate(offers), axis=0)) == 100
    assert env.step(3)[1] == pytest.approx(offers[-1][3] @ env.user)


@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_batch_delays_updates_and_loses_no_round(n_envs):
    common = f"algo=linucb env=bandit-linear callbacks=none n_envs={n_envs} algo.batch_size=10"
    assert train(common, "total_steps=9").manifest["n_updates"] == 0
    assert train(common, "total_steps=60").manifest["n_updates"] == 60


@pytest.mark.sampled
@pytest.mark.parametrize("algo", BANDITS)
def test_pauses_and_workers_change_nothing(algo):
    common = f"algo={algo} env=bandit-linear total_steps=300 n_envs=3"
    quiet = train(common, "callbacks=none").run_dir
    busy = train(common, "env.workers=2 log_every=6 callbacks.eval={every:50,episodes:3}").run_dir
    assert_same_run(quiet, busy)
    assert (
        logged(quiet, "rollout/cumulative_regret")[300]
        == logged(busy, "rollout/cumulative_regret")[300]
    )


@pytest.mark.sampled
@pytest.mark.parametrize("algo", BANDITS)
@pytest.mark.parametrize(
    "env",
    [
        "env=CartPole-v1",
        tiny("Masked") + " backend=torch",
        tiny("Masked"),
        tiny("Strict") + " env.kwargs.sees=nested",
    ],
)
def test_any_discrete_env_works_and_masks_are_honoured(algo, env):
    assert train(f"algo={algo} total_steps=60", env).manifest["n_updates"] == 60


@pytest.mark.parametrize("algo", BANDITS)
def test_a_loaded_policy_goes_on_learning_and_saves_itself(tmp_path, algo):
    policy = rlrun.load(train(f"algo={algo} env=bandit-simple total_steps=50").run_dir)
    assert policy.act([1, -1]) == 0
    for _ in range(50):
        policy.update([1, -1], 1, 15.0)
    policy.save(tmp_path / "mine.safetensors")
    loaded = rlrun.load(tmp_path / "mine.safetensors")
    assert loaded.act([1, -1]) == 1 and loaded.act([1, -1], mask=[1, 0, 1]) == 0
    explored = [[p.act([30, 30], explore=True) for _ in range(20)] for p in (policy, loaded)]
    assert explored[0] == explored[1]
    for action, reward in ((3, 1.0), (0, float("nan"))):
        with pytest.raises(ValueError, match=r"action|reward"):
            loaded.update([1, -1], action, reward)


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_standardised_fit_is_ridge_on_the_centred_rewards(kind):
    rng = np.random.default_rng(0)
    ridge = learner("linucb", box(2), 2, kind, intercept=True, standardize_rewards=True, l2=2.0)
    x, arms = np.c_[rng.normal(size=(30, 2)), np.ones(30)], rng.integers(2, size=30)
    rewards = rng.normal(500, 7, 30)
    for round_ in zip(x, arms, rewards, strict=True):
        ridge.fit(*round_)
    deviation = max(rewards[:n].std() for n in range(1, 31))
    for arm in (0, 1):
        own, inverse = arms == arm, np.linalg.inv(x[arms == arm].T @ x[arms == arm] + 2 * np.eye(3))
        estimate = rewards.mean() + x[0] @ inverse @ x[own].T @ (rewards[own] - rewards.mean())
        bonus = ridge.algo.alpha * deviation * np.sqrt(x[0] @ inverse @ x[0])
        assert ridge.scores(x[0], np.zeros(0))[arm] == pytest.approx(estimate + bonus)


@pytest.mark.sampled
@pytest.mark.parametrize("algo", BANDITS)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_rewards_offset_and_unit_do_not_matter(algo, seed):
    def arms_chosen(offset, unit):
        class Arms(gym.Env):
            observation_space, action_space = box(1), spaces.Discrete(3)

            def reset(self, seed=None, options=None):
                super().reset(seed=seed)
                return np.ones(1), {}

            def step(self, action):
                paid = [100, 110, 200][action] + self.np_random.normal()
                return np.ones(1), offset + unit * paid, True, False, {}

        config = rlrun.Config(algo).set(total_steps=200, seed=seed, callbacks="none")
        with config.build(Arms) as trainer:
            trainer.learn()
        return np.rint((np.array(episodes(trainer.run_dir))[:, 0] - offset) / unit / 10).tolist()

    chosen = arms_chosen(0, 1)
    assert chosen.count(20) > 180 and chosen == arms_chosen(-3, 0.01) == arms_chosen(1e4, 50)
