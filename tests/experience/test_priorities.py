"""Prioritised replay, against its formulas."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.algos.dqn import DQN
from rlrun.backends.fast.samplers.priorities import FastPrioritizedSampler
from rlrun.core.schedules import Schedule
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.samplers.priorities import PrioritizedSampler
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.structured import describe_actions
from tests.support import QUICK, assert_same_run, quick, train

KINDS = [PrioritizedSampler, FastPrioritizedSampler]


def sampler_of(kind, rows, filled=None, n_envs=1, alpha=0.6):
    """Its beta is 0.4 at first, and 1 after 100 steps."""
    spaces = Spaces(describe_observations(Box(0, 1))[0], describe_actions(Discrete(2)))
    buffer = Buffer(spaces, rows // n_envs, n_envs)
    buffer.advance(filled or rows // n_envs)
    sampler = kind(buffer, np.random.default_rng(0), alpha, Schedule(0.4, 1, 100, "linear"))
    sampler.pick(1)
    return sampler


def shares(sampler, size):
    return np.bincount(sampler.pick(100_000)[0], minlength=size) / 100_000


@pytest.mark.parametrize("kind", KINDS)
def test_frequencies_and_weights(kind):
    sampler, errors = sampler_of(kind, 5), np.array([0.1, -1, 2, 8, 0.5])
    sampler.report(np.arange(5), errors[:, None])
    chances = abs(errors) ** 0.6 / (abs(errors) ** 0.6).sum()
    assert shares(sampler, 5) == pytest.approx(chances, abs=1e-4)
    single = np.concatenate([pick_and_keep(sampler, errors) for _ in range(4000)])
    assert np.bincount(single) / 4000 == pytest.approx(chances, abs=0.02)

    rows, weights = sampler.pick(4)
    unscaled = (5 * chances[rows]) ** -0.43  # beta, after 5 steps
    assert weights == pytest.approx(unscaled / unscaled.max(), 1e-4) and len(set(rows)) > 1


def pick_and_keep(sampler, errors):
    rows, _ = sampler.pick(1)
    sampler.report(rows, errors[rows])
    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_row_gets_the_highest_priority_so_far_and_an_invalid_one_none(kind):
    sampler = sampler_of(kind, 6, filled=2, n_envs=2, alpha=0.5)
    sampler.report(np.arange(4), np.array([9.0, 1, 1, 4]))
    sampler.report(np.array([0]), np.array([1.0]))
    assert shares(sampler, 6) == pytest.approx(np.array([1, 1, 1, 2, 0, 0]) / 5, abs=1e-4)
    sampler.buffer.advance(2)  # it wraps
    sampler.buffer.columns.valid[5] = False
    assert shares(sampler, 6) == pytest.approx(np.array([3, 3, 1, 2, 3, 0]) / 12, abs=1e-4)


@given(st.integers(1, 70), st.lists(st.integers(0, 90), min_size=1, max_size=6))
def test_the_compiled_sampler_draws_the_same_rows_and_a_state_restores_the_tree(size, strides):
    samplers, rng = [sampler_of(kind, size, filled=1) for kind in KINDS], np.random.default_rng(0)
    for stride in strides:
        errors, batches = rng.standard_normal((9, 1), np.float32) ** 3, []
        for sampler in samplers:
            sampler.buffer.advance(stride)
            batches.append(batch := sampler.sample(9, 0.9, 1))
            sampler.report(batch.rows, errors)
        assert batches[0].rows.tolist() == batches[1].rows.tolist()
        assert batches[0].weight == pytest.approx(batches[1].weight, 1e-5)
        assert batches[0].rows.max() < len(samplers[0].buffer)
    for sampler in samplers:
        twin = sampler_of(type(sampler), size, filled=1)
        twin.load_state_dict(sampler.state_dict())
        assert twin.tree.tolist() == sampler.tree.tolist()


def test_the_compiled_collector_feeds_it_as_the_python_one_does():
    settings = quick("dqn-fast"), "algo.replay=prioritized algo.n_steps=3 n_envs=2 total_steps=400"
    compiled, python = train(*settings), train(*settings, "env.native=false")
    assert compiled.manifest["native_env"]
    assert_same_run(compiled.run_dir, python.run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize("case", [case for case in QUICK if "algo.buffer_size" in QUICK[case]])
def test_every_replay_algorithm_reports_errors_and_weighs_its_loss(case):
    settings = quick(case), "algo.replay=prioritized total_steps=60 callbacks=none"
    runs = [train(*settings, f"algo.priority_beta={b} schedule_steps=1e6") for b in (0, 1)]
    assert len(set(runs[0].parts.algorithm.state_dict()["sampler"]["priorities"])) > 15
    first, second = (run.parts.policy.get_weights() for run in runs)
    assert any(not np.array_equal(first[name], second[name]) for name in first)


class Silent(DQN):
    def report_errors(self, batch, errors):
        pass


class Unweighted(DQN):
    def update(self, before, step):
        return {"train/reward": float(self.sample().reward.mean())}


@pytest.mark.parametrize("kind", [Silent, Unweighted])
def test_an_algorithm_that_ignores_priorities_is_stopped(kind):
    with pytest.raises(rlrun.RunError, match="report_errors"):
        train(
            quick("dqn-fast"), f"algo._target_={__name__}:{kind.__name__} algo.replay=prioritized"
        )
