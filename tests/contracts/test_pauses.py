"""The seed fixes the result, and where the trainer pauses does not change it."""

import itertools
import random
import re

import numpy as np
import pytest
import torch

from tests.data_envs import Anything, anything, random_steps
from tests.goal_envs import goal_env
from tests.memory_envs import env
from tests.support import QUICK, assert_same_run, learned, quick, train

BUSY = (
    "log_every=7 callbacks.checkpoint.every=53 callbacks.stop_on_episodes.episodes=1e6 "
    "callbacks.eval={every:61,episodes:2,deterministic:false}"
)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("case", "extra"),
    [
        *itertools.product(QUICK, ["n_envs=1", "n_envs=3 normalize={obs:true,reward:true}"]),
        ("dqn-fast", f"n_envs=3 algo.replay=hindsight {goal_env('Bits', n=3)}"),
        ("ppo-fast", "n_envs=3 algo.recurrent=lstm"),
        ("a2c-torch", f"algo.recurrent=gru {env('Panel', mask='dict')}"),
    ],
)
def test_logging_evaluating_and_saving_leave_the_weights_alone(case, extra):
    common = quick(case), extra, "total_steps=300"
    quiet = train(*common, "callbacks=none")
    np.random.seed(1), torch.manual_seed(1), random.seed(1)
    busy = train(*common, BUSY)
    assert quiet.manifest["n_updates"] > 0
    assert_same_run(quiet.run_dir, busy.run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize("algo", ["bc", "iql", "dqn algo.learning_starts=10 n_envs=2"])
def test_pauses_leave_learning_from_data_alone(algo):
    np.savez("data.npz", **random_steps(Anything(), 41))
    common = f"algo={algo} algo.hidden=[8] data=data.npz total_steps=150", anything()
    busy = train(*common, "log_every=7 callbacks.checkpoint.every=53 callbacks.eval.every=61")
    assert_same_run(train(*common, "callbacks=none").run_dir, busy.run_dir)


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_another_seed_gives_other_weights_and_no_global_generator_moves(case):
    def global_states():
        return np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), random.getstate()

    before = global_states()
    runs = [train(quick(case), f"seed={seed} total_steps=48 callbacks=none") for seed in (0, 1)]
    first, second = (learned(run.run_dir) for run in runs)
    matrices = [
        name for name in first if name.startswith("policy/") and re.search(r"\d.weight$", name)
    ]
    assert matrices and not any(np.array_equal(first[name], second[name]) for name in matrices)
    assert global_states() == before
