import numpy as np
import pytest

from rlrun.callbacks import Context
from tests.support import BACKENDS, build, episodes, tiny, train

IDLE = "callbacks=none algo.learning_starts=1e6"


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_successor_is_true_in_a_buffer_that_has_wrapped(backend):
    settings = f"backend={backend} env.kwargs.length=3 algo.buffer_size=10 total_steps=47"
    buffer = train(tiny("Counter"), IDLE, settings).shared.buffer
    batch = buffer.transitions(np.arange(10), gamma=0.5)
    assert set(batch.obs["vector"].ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(batch.next_obs["vector"], batch.obs["vector"] + 1)
    assert (batch.discount == 0.5).all()


def test_envs_of_different_lengths_keep_their_episodes_apart():
    trainer = build(tiny("Counter"), IDLE, "n_envs=3 total_steps=90")
    envs = Context(trainer.shared).envs
    for env, length in zip(envs, (2, 3, 5), strict=True):
        env.length = length
    trainer.learn()
    columns = trainer.shared.buffer.columns
    np.testing.assert_array_equal(columns.next_vector[:90], columns.vector[:90] + 1)
    assert sorted(n for _, n in episodes(trainer.run_dir)) == [2] * 15 + [3] * 10 + [5] * 6
    assert trainer.manifest["step"] == sum(env.steps_taken for env in envs) == 90


@pytest.mark.parametrize(("ending", "last"), [("truncated", [0.125, 0.25, 0.5]), ("both", [0] * 3)])
def test_n_step_returns_stop_at_an_episodes_end_and_at_the_newest_step(ending, last):
    settings = f"n_envs=2 total_steps=24 algo.buffer_size=14 env.kwargs.ending={ending}"
    buffer = train(tiny("Counter"), IDLE, settings).shared.buffer
    batch = buffer.transitions(buffer.latest(7)[:, 1], gamma=0.5, n_steps=3)
    assert batch.obs["vector"].ravel().tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert batch.next_obs["vector"].ravel().tolist() == [3, 4, 5, 5, 5, 2, 2]
    assert batch.reward.tolist() == [1.75, 1.75, 1.75, 1.5, 1, 1.5, 1]
    assert batch.discount.tolist() == [0.125, 0.125, *last, 0.25, 0.5]
