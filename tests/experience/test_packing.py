from unittest import mock

import numpy as np
import pytest

import rlrun
from rlrun.assemble.plan import make_plan
from rlrun.core.state import split
from tests.memory_envs import env
from tests.support import QUICK, configure, in_ci, train

SETTINGS = "algo.hidden=[4] n_envs=2 total_steps=64 normalize.obs=true env.frame_stack=2"


def test_a_discrete_of_200000_takes_a_number_in_the_buffer():
    plan = make_plan(configure(env("Catalogue"), "algo.buffer_size=1e5 algo.hidden=[8]"))
    assert plan.bytes_needed["algo.buffer_size"] == 10**5 * (2 * 5 * 4 + 8 + 4 + 3)


@pytest.mark.sampled
@pytest.mark.parametrize("case", ["dqn-fast", "dqn-torch", "ppo-fast"])
def test_learning_is_that_of_one_hot_rows(case):
    packed = train(QUICK[case], env("Catalogue", size=1500), SETTINGS).parts
    with mock.patch("rlrun.spaces.packing._LARGE", 10**6):
        plain = train(QUICK[case], env("Catalogue", size=1500), SETTINGS).parts
    assert (packed.buffer.columns.vector.shape[1], plain.buffer.columns.vector.shape[1]) == (
        10,
        5206,
    )
    for name, array in split(plain.policy.learner.weights())[1].items():
        np.testing.assert_allclose(packed.policy.learner.weights()[name], array, atol=1e-6)


@pytest.mark.parametrize("size", [2000, in_ci(200_000)])
def test_the_first_and_the_last_items_are_told_apart(size):
    settings = "algo.hidden=[] algo.lr=0.05 algo.learning_starts=50 total_steps=500 callbacks=none"
    run = train(env("Catalogue", size=size), settings, "algo.batch_size=16 normalize.obs=true")
    assert rlrun.evaluate(run.run_dir, episodes=30).mean_reward == 1
