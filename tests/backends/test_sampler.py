"""The compiled sampler gives just what the NumPy one does."""

import copy

import numpy as np
import pytest

from rlrun.backends.fast.samplers.uniform import FastSampler
from rlrun.experience.samplers.uniform import Sampler
from tests.support import quick, train

CASES = [
    (quick("dqn-fast"), True),
    (f"{quick('dqn-fast', 'Masked')} n_envs=3 algo.buffer_size=50", True),
    (f"{quick('sac-fast')} env.max_episode_steps=30", True),
    (f"{quick('dqn-fast')} normalize.obs=true", False),
    (f"{quick('dqn-fast')} normalize.reward=true", False),
    (f"{quick('dqn-fast')} env.vector=true n_envs=2", False),
    (quick("dqn-fast", "Spot"), False),
]


@pytest.mark.sampled
@pytest.mark.parametrize(("settings", "is_plain"), CASES)
def test_the_same_batches_which_later_draws_leave_alone(settings, is_plain):
    algo = train(settings, "total_steps=200").parts.algorithm
    assert type(algo.make_sampler()) is FastSampler and algo.buffer.is_plain == is_plain

    def batches(sampler_class):
        sampler = sampler_class(algo.buffer, np.random.default_rng(0))
        requests = [(300, 0.99, 1), (300, 0.99, 1), (300, 0.5, 1), (1, 0.5, 1), (7, 0.9, 3)]
        return [sampler.sample(*request) for request in requests]

    for compiled, plain in zip(batches(FastSampler), batches(Sampler), strict=True):
        np.testing.assert_equal(compiled._asdict(), plain._asdict())
        assert compiled.action.dtype == plain.action.dtype


def test_a_copy_reads_its_own_buffer():
    buffer = train(quick("dqn-fast"), "total_steps=100").parts.buffer
    sampler = FastSampler(buffer, np.random.default_rng(0))
    sampler.sample(8, 0.9, 1)
    twin = copy.deepcopy(sampler)
    twin.buffer.columns.reward[:] = 7
    assert twin.sample(8, 0.9, 1).reward.tolist() == [7] * 8
    assert sampler.sample(8, 0.9, 1).reward.tolist() == [1] * 8
