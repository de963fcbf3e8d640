import json

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from rlrun.usercode.targets import build
from tests.backends.parity import attached
from tests.support import BACKENDS, algo_defaults, logged, replay_batch, run_process, tiny, train

FIT = (
    "total_steps=2500 callbacks=none algo={gamma:0.9,hidden:[],lr:0.05,lr_schedule:linear,"
    "learning_starts:20,train_freq:2,target_update_interval:20,batch_size:32}"
)


def q_values(trainer, vector):
    weights = trainer.parts.algorithm.learner.weights()
    return np.asarray(vector) @ weights["q.0.weight"].T + weights["q.0.bias"]


@pytest.mark.sampled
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


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
def test_values_along_a_chain_with_a_polyak_target(backend):
    trainer = train(tiny("Chain"), FIT, f"backend={backend} n_envs=3 algo.tau=0.5")
    assert q_values(trainer, np.eye(4)[:3]).max(axis=1) == pytest.approx([0.81, 0.9, 1], abs=0.01)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("double", "mask", "weight", "error", "loss"),
    [
        (False, None, None, -50, 49.5),  # y = 1 + 0.5 * 100 against Q = 1
        (False, None, [0.5], -50, 24.75),
        (False, [True, True, False], None, -2, 1.5),  # the large Q is illegal: y = 1 + 0.5 * 4
        (True, None, None, -0.5, 0.125),  # the online network picks action 1: y = 1 + 0.5 * 1
    ],
)
def test_the_loss_matches_hand_worked_values(backend, double, mask, weight, error, loss):
    settings = algo_defaults("dqn") | {"hidden": [], "double": double, "tau": 0.25}
    dqn = attached(build(settings), backend, 1, Discrete(3))
    learner, flat = dqn.learner, np.zeros((3, 1), np.float32)
    learner.load_weights({"q.0.weight": flat, "q.0.bias": np.float32([4, 1, 100])})
    learner.sync_targets()
    learner.load_weights({"q.0.weight": flat, "q.0.bias": np.float32([1, 2, 0])})
    obs, mask = {"vector": np.ones((1, 1), np.float32)}, mask and np.array([mask])
    step = obs, np.array([[0]]), np.float32([1]), np.float32([0.5]), obs, mask
    found, errors = dqn.gradient_step(replay_batch(*step, weight and np.array(weight)), 0.1)
    assert (found, errors.item()) == pytest.approx((loss, error))
    assert learner.weights()["q.0.bias"] == pytest.approx([1.1, 2, 0])  # Adam's first step is lr
    dqn.update_target()
    assert learner.state_dict()["target"]["q.0.bias"] == pytest.approx([3.275, 1.25, 75])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dueling_head_adds_the_value_to_centred_advantages(backend):
    settings = algo_defaults("dqn") | {"hidden": [], "dueling": True}
    dqn = attached(build(settings), backend, 1, Discrete(2))
    dqn.learner.load_weights({"q.0.weight": np.zeros((3, 1)), "q.0.bias": np.array([1, 5, 10])})
    obs, zeros = {"vector": np.ones((2, 1), np.float32)}, np.zeros(2)
    _, q = dqn.gradient_step(replay_batch(obs, np.array([[0], [1]]), zeros, zeros, obs), 0.1)
    assert q.ravel().tolist() == [8, 12]


@pytest.mark.ci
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
