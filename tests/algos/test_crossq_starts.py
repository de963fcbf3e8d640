"""A policy goes between CrossQ and SAC, and acts as it did until it is meant to learn."""

from contextlib import closing

import numpy as np
import pytest

import rlrun
from tests.support import BACKENDS, build, quick, train

OBS = np.random.default_rng(0).normal(0, [0.7, 0.7, 3], (40, 3))
TRAINED = "total_steps=200 callbacks=none algo.lr=0.01"


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("old", "new"), [("crossq", "sac"), ("sac", "crossq"), ("crossq",) * 2])
def test_the_actor_is_held_in_the_first_fifth_of_the_warm_up(backend, old, new):
    source = train(quick(f"{old}-fast"), TRAINED).run_dir
    settings = f"init_from={source} {TRAINED} algo.critic_warmup=1000"
    run = train(quick(f"{new}-{backend}"), settings)
    assert run.manifest["n_updates"] > 40
    expected = rlrun.load(source).act_batch(OBS)
    np.testing.assert_allclose(run.parts.policy.act_batch(OBS), expected, atol=1e-4)


def test_an_actor_from_sac_gets_statistics_under_which_it_acts_as_before():
    source = train(quick("sac-fast"), TRAINED).run_dir
    settings = f"init_from={source} {TRAINED} algo={{critic_warmup:0,lr:1e-9,batch_size:64}}"
    with closing(build(quick("crossq-fast"), settings, "algo.learning_starts=120")) as run:
        run.learn()
    expected = rlrun.load(source).act_batch(OBS)
    np.testing.assert_allclose(run.parts.policy.act_batch(OBS), expected, atol=0.1)
    speeds = run.parts.buffer.columns.vector[:, 2]
    variance = run.parts.policy.get_weights()["actor.0.renorm.variance"][2]
    assert variance == pytest.approx(speeds.var(), 0.4) and speeds.var() > 2
