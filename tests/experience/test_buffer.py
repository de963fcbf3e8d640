import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import rlrun
from rlrun.algos.dqn import DQN
from rlrun.envs.batch import Step
from rlrun.errors import RunError
from rlrun.experience.buffer.buffer import Buffer
from rlrun.experience.samplers.uniform import Sampler
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.scalers import ObservationScaler, RewardScaler
from rlrun.spaces.spaces import Spaces, View
from rlrun.spaces.structured import describe_actions
from tests.support import BACKENDS, build, episodes, tiny, train

IDLE = "callbacks=none algo.learning_starts=1e6"


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_successor_is_true_in_a_buffer_that_has_wrapped(backend):
    settings = f"backend={backend} env.kwargs.length=3 algo.buffer_size=10 total_steps=47"
    buffer = train(tiny("Counter"), IDLE, settings).parts.buffer
    batch = buffer.transitions(np.arange(10), gamma=0.5)
    assert set(batch.obs["vector"].ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(batch.next_obs["vector"], batch.obs["vector"] + 1)
    assert (batch.discount == 0.5).all()


def test_envs_of_different_lengths_keep_their_episodes_apart():
    trainer = build(tiny("Counter"), IDLE, "n_envs=3 total_steps=90")
    envs = trainer.context.envs
    for env, length in zip(envs, (2, 3, 5), strict=True):
        env.length = length
    trainer.learn()
    columns = trainer.parts.buffer.columns
    np.testing.assert_array_equal(columns.next_vector[:90], columns.vector[:90] + 1)
    assert sorted(n for _, n in episodes(trainer.run_dir)) == [2] * 15 + [3] * 10 + [5] * 6
    assert trainer.manifest["step"] == sum(env.steps_taken for env in envs) == 90


@pytest.mark.parametrize(("ending", "last"), [("truncated", [0.125, 0.25, 0.5]), ("both", [0] * 3)])
def test_n_step_returns_stop_at_an_episodes_end_and_at_the_newest_step(ending, last):
    settings = f"n_envs=2 total_steps=24 algo.buffer_size=14 env.kwargs.ending={ending}"
    buffer = train(tiny("Counter"), IDLE, settings).parts.buffer
    batch = buffer.transitions(buffer.latest(7)[:, 1], gamma=0.5, n_steps=3)
    assert batch.obs["vector"].ravel().tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert batch.next_obs["vector"].ravel().tolist() == [3, 4, 5, 5, 5, 2, 2]
    assert batch.reward.tolist() == [1.75, 1.75, 1.75, 1.5, 1, 1.5, 1]
    assert batch.discount.tolist() == [0.125, 0.125, *last, 0.25, 0.5]


SPACES = Spaces(describe_observations(Box(0, 99, (1,)))[0], describe_actions(Discrete(2)))


def filled(valid, length=20, **options):
    """One env that never ends. Step t sees t, and earns 1 if it is valid and 1000 if not."""
    buffer, no = Buffer(SPACES, length, 1, **options), np.zeros(1, bool)
    for time, is_valid in enumerate(valid):
        view, successor = (View({"vector": np.float32([[t]])}, None) for t in (time, time + 1))
        reward, flags = ([1], None) if is_valid else ([1000], no)
        buffer.add(view, np.zeros((1, 1)), Step(successor, np.array(reward), no, no, [], flags))
    return buffer


def test_no_return_runs_into_an_invalid_row():
    batch = filled([1, 1, 0, 1, 1]).transitions(np.array([0, 1, 3]), gamma=0.5, n_steps=3)
    assert batch.reward.tolist() == [1.5, 1, 1.5]
    assert batch.discount.tolist() == [0.25, 0.5, 0.25]
    assert batch.next_obs["vector"].ravel().tolist() == [2, 2, 5]


def test_the_sampler_draws_only_valid_rows_and_those_evenly():
    rows, weights = Sampler(filled([1, 0, 0, 1, 0, 1]), np.random.default_rng(0)).pick(9000)
    assert np.bincount(rows) == pytest.approx([3000, 0, 0, 3000, 0, 3000], rel=0.06)
    assert weights is None
    with pytest.raises(RunError, match="No step in the buffer is valid"):
        Sampler(filled([0, 0]), np.random.default_rng(0)).pick(4)


def test_an_overwritten_row_is_valid_again():
    assert filled([0, 0, 0, 1, 1], length=3).columns.valid.tolist() == [True, True, False]


def test_invalid_rows_stay_out_of_the_statistics():
    scalers = {
        "obs_scaler": ObservationScaler(np.ones(1, bool)),
        "reward_scaler": RewardScaler(1, 1),
    }
    buffer = filled([1, 1, 0, 1], **scalers)
    with buffer.updating_statistics(4):
        pass
    assert buffer.obs_scaler.moments.mean == pytest.approx([4 / 3])  # of 0, 1 and 3
    assert buffer.reward_scaler.moments.mean == pytest.approx(4 / 3)  # of the returns 1, 2 and 1


def test_a_rollout_leaves_invalid_rows_out_and_bootstraps_before_them():
    a2c = build(tiny("Counter"), "algo=a2c algo={n_steps:4,gamma:0.5,hidden:[]}").parts.algorithm
    weights = {name: 0 * value for name, value in a2c.learner.weights().items()}
    a2c.learner.load_weights(weights | {"critic.0.weight": np.float32([[1]])})  # V(t) = t
    a2c.buffer = filled([1, 1, 0, 1])
    rollout = a2c.rollout(gae_lambda=1.0)
    assert len(rollout.rows) == 4  # a valid row is repeated in place of the other
    assert set(zip(rollout.rows, rollout.returns, strict=True)) == {(0, 2), (1, 2), (3, 3)}


class Marking(DQN):
    def extra_columns(self, spaces):
        return {"mark": rlrun.Column((2,), "int64", default=-1)}

    def update(self, before, step):
        self.buffer.extra["mark"][self.buffer.latest(1)] = step
        return {}


@pytest.mark.parametrize("native", ["true", "false"])
def test_an_extra_column_starts_at_its_default_in_each_new_row(native):
    settings = f"algo._target_={__name__}:Marking algo.buffer_size=6 env.native={native}"
    algo = train(IDLE, settings, "total_steps=11").parts.algorithm
    assert algo.buffer.extra["mark"][:, 0].tolist() == [-1, 8, -1, -1, -1, -1]  # not 4 any more
    batch = algo.sample_batch()
    np.testing.assert_array_equal(batch.extra["mark"][:, 1] == 8, batch.rows == 1)
