import json

import numpy as np
import pytest

from tests.support import BACKENDS, logged, run_process, tiny, train

FIT = (
    "total_steps=2500 callbacks=none algo={gamma:0.9,hidden:[],lr:0.05,lr_schedule:linear,"
    "learning_starts:20,train_freq:2,target_update_interval:20,batch_size:32}"
)


def q_values(trainer, vector):
    weights = trainer._algorithm.learner.weights()
    return np.asarray(vector) @ weights["q.0.weight"].T + weights["q.0.bias"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("kwargs", "options", "value"),
    [
        ("{length:5,ending:truncated}", "", 10),
        ("{length:5,ending:truncated}", "algo={n_steps:3,double:true}", 10),
        ("{length:1,ending:terminated}", "", 1),
        ("{length:1,ending:both}", "algo.n_steps=3", 1),
    ],
)
def test_a_time_limit_is_not_the_end_of_the_return(backend, kwargs, options, value):
    settings = f"backend={backend} env.kwargs={kwargs} env.kwargs.constant=true"
    trainer = train(tiny("Counter"), FIT, settings, options)
    assert q_values(trainer, [1]) == pytest.approx([value, value], rel=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
def test_values_along_a_chain_with_a_polyak_target(backend):
    trainer = train(tiny("Chain"), FIT, f"backend={backend} n_envs=3 algo.tau=0.5")
    assert q_values(trainer, np.eye(4)[:3]).max(axis=1) == pytest.approx([0.81, 0.9, 1], abs=0.01)


def test_without_the_epsilon_callback_it_still_explores():
    run = train("callbacks=none total_steps=2000 log_every=100").run_dir
    epsilon = logged(run, "train/eps")
    assert (epsilon[100], epsilon[200], epsilon[2000]) == pytest.approx((0.525, 0.05, 0.05))


@pytest.mark.parametrize(
    "setting",
    [
        "seed=0",
        *(
            pytest.param(s, marks=pytest.mark.slow)
            for s in ("seed=1", "seed=2", "seed=3", "seed=4", "backend=torch")
        ),
    ],
)
def test_the_main_command_learns_cartpole(setting):
    assert run_process("algo=dqn", "env=CartPole-v1", setting).returncode == 0
    scored = run_process("eval", "runs/dqn_CartPole-v1_1", "--episodes", 100, "--json")
    assert json.loads(scored.stdout)["mean_reward"] >= 475
