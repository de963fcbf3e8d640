import numpy as np
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlrun.envs.batch import Step
from rlrun.experience.buffer.buffer import Buffer
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.scalers import Moments, ObservationScaler, RewardScaler
from rlrun.spaces.spaces import Spaces, View
from rlrun.spaces.structured import describe_actions


@given(
    st.integers(1, 4),
    st.integers(1, 9),
    st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30),
)
def test_frames_stored_once_read_back_as_the_stacks_that_were_added(stack, length, endings):
    observations, _ = describe_observations(spaces.Box(0, 255, (2, 8, 8), np.uint8), stack)
    buffer = Buffer(Spaces(observations, describe_actions(spaces.Discrete(2))), length, n_envs=2)
    rng, added = np.random.default_rng(0), []

    def frame():
        return rng.integers(0, 256, (2, 2, 8, 8), np.uint8)

    image = np.tile(frame(), (1, stack, 1, 1))
    for ended in map(np.array, endings):
        successor = np.concatenate([image[:, 2:], frame()], axis=1)
        step = Step(View({"image0": successor}, None), np.zeros(2), np.zeros(2, bool), ended, [])
        buffer.add(View({"image0": image}, None), np.zeros((2, 1)), step)
        added.append((image, successor))
        image = np.where(ended[:, None, None, None], np.tile(frame(), (1, stack, 1, 1)), successor)

    for is_successor in (False, True):
        found = buffer.observations(buffer.latest(length).ravel(), is_successor)["image0"]
        expected = np.concatenate([pair[is_successor] for pair in added[-length:]])
        np.testing.assert_array_equal(found, expected)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8))
def test_running_moments_equal_numpys(sizes):
    data, moments = np.random.default_rng(0).normal(1000, 0.01, (sum(sizes), 2)), Moments((2,))
    for batch in np.split(data, np.cumsum(sizes)[:-1]):
        moments.add(batch)
    np.testing.assert_allclose(moments.mean, data.mean(axis=0), 1e-12)
    np.testing.assert_allclose(moments.variance, data.var(axis=0), 1e-6, 1e-15)


def test_only_measurements_are_scaled_and_outliers_are_clipped():
    scaler = ObservationScaler(np.array([True, False]))
    scaler.add(np.float32([[1, 0], [5, 1]]))
    np.testing.assert_allclose(scaler(np.float32([[7, 1], [-99, 0]])), [[2, 1], [-10, 0]])


def test_rewards_are_scaled_by_the_spread_of_the_discounted_return():
    scaler = RewardScaler(n_envs=1, gamma=0.5)
    rewards, valid = np.array([[4], [4]]), np.ones((2, 1), bool)
    scaler.add(rewards, np.array([[False], [False]]), valid)
    scaler.add(rewards, np.array([[True], [False]]), valid)
    np.testing.assert_allclose(scaler(np.float32([1])), 1 / np.std([4, 6, 7, 4]), 1e-6)
