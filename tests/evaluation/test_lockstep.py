"""Episodes as a batch, and the spacing of the default evaluations."""

from contextlib import closing

import numpy as np
import pytest

from rlrun.assemble.training import assemble
from rlrun.envs.cases import seeded_cases
from rlrun.evaluation.baselines import RandomPlay
from rlrun.evaluation.env import traced_env
from rlrun.evaluation.episodes import EvalSettings, Learned, play
from rlrun.evaluation.lockstep import LockstepEnv
from tests.support import configure, logged, train

SHORT = "preset=none backend=fast env.native=false n_envs=2 env.max_episode_steps=30"


def both_ways(run, contestant, settings, **limits):
    evaluator, cases = run.parts.evaluator, seeded_cases(7, 13)
    with evaluator.opened(traced_env) as batch, evaluator.opened(traced_env, here=True) as single:
        assert isinstance(batch, LockstepEnv) and not isinstance(single, LockstepEnv)
        return [play(contestant, env, cases, settings, **limits) for env in (batch, single)]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("setting", "way"),
    [
        ("algo=ppo env=CartPole-v1", {"deterministic": False}),
        ("algo=ppo env=Pendulum-v1 normalize.obs=true env.frame_stack=2", {"deterministic": False}),
        ("algo=ppo env=CartPole-v1 algo.recurrent=gru", {}),
        ("algo=dqn env=Taxi-v4", {"epsilon": 0.5}),
        pytest.param("algo=dqn env=Taxi-v4 env.workers=2", {"epsilon": 0.5}, marks=pytest.mark.ci),
    ],
)
def test_an_episode_in_a_batch_is_what_it_would_be_alone(setting, way):
    with closing(assemble(configure(SHORT, setting))) as run:
        for contestant in (Learned(run.parts.policy, run.parts.backend), RandomPlay()):
            for limits in ({}, {"budget": 70, "fewest": 2}):
                batch, single = both_ways(run, contestant, EvalSettings(20, **way), **limits)
                assert batch.identities() == single.identities() and len({*batch.identities()}) > 2
                assert (batch.trace.rewards, batch.capped) == (single.trace.rewards, single.capped)


@pytest.mark.ci
def test_a_worker_that_dies_in_an_evaluation_costs_no_episode():
    with closing(assemble(configure(SHORT, "algo=ppo env=CartPole-v1 env.workers=2"))) as run:
        run.parts.crew.steppers[0].link._process.kill()
        batch, single = both_ways(run, RandomPlay(), EvalSettings(20))
        assert batch.identities() == single.identities() and len(run.parts.crew.restarts) == 1


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ("callbacks.eval.episodes=1", range(100, 1001, 100)),
        ("callbacks.eval.episodes=2", [100, 300, 500, 700, 900, 1000]),  # 7 times 20 steps apart
        ("callbacks.eval.episodes=50", [100, 400, 700, 1000]),  # a quarter of the run at most
        ("callbacks.eval={episodes:2,every:100}", range(100, 1001, 100)),
        ("callbacks.eval.episodes=2 callbacks.stop_on_reward.threshold=1", range(100, 1001, 100)),
    ],
)
def test_default_evaluations_are_spaced_by_their_steps(monkeypatch, settings, steps):
    monkeypatch.setattr("rlrun.callbacks.evaluate.USUAL_PERIOD", 100)
    common = "algo=dqn env=MountainCar-v0 env.max_episode_steps=10 env.native=false preset=none"
    run = train(common, "total_steps=1000 algo.learning_starts=2000", settings).run_dir
    assert list(logged(run, "eval/mean_reward")) == list(steps)
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == list(steps)
