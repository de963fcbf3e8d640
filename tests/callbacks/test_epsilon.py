import numpy as np
import pytest

from tests.support import BACKENDS, assert_same_run, logged, quick, tiny, train


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [0.8, 0.8, 0.8]),
        ("linear", [0.5, 0.2, 0.2]),
        ("exponential", [0.4, 0.2, 0.2]),
    ],
)
def test_the_schedule_is_logged(schedule, expected):
    epsilon = f"callbacks.epsilon={{schedule:{schedule},start:0.8,final:0.2,decay_steps:200}}"
    run = train(epsilon, "total_steps=300 log_every=100").run_dir
    assert list(logged(run, "train/eps").values()) == pytest.approx(expected)


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
def test_actions_are_random_as_often_as_epsilon_says(backend):
    trainer = train(
        tiny("Counter"),
        f"backend={backend} env.kwargs.constant=true n_envs=10 total_steps=8000",
        "algo={learning_starts:0,train_freq:1e6}",
        "callbacks.epsilon={start:1,final:0.2,decay_steps:4000}",
    )
    strayed = trainer.parts.buffer.columns.action[:8000] != trainer.parts.policy.act([1])
    # Half of the random actions are the greedy one.
    assert strayed.reshape(4, -1).mean(axis=1) == pytest.approx([0.4, 0.2, 0.1, 0.1], abs=0.03)


@pytest.mark.parametrize("case", ["dqn-fast", "dqn-torch"])
def test_the_evaluation_epsilon_changes_scores_and_not_training(case):
    common = quick(case), "total_steps=300 callbacks.eval.every=100"
    runs = [train(*common, f"callbacks.epsilon.eval={value}").run_dir for value in (0, 1)]
    assert_same_run(*runs)
    assert logged(runs[0], "train/eps") == logged(runs[1], "train/eps")
    greedy, random = (np.load(run / "evaluations.npz")["results"] for run in runs)
    assert (random == random[0]).all() and (greedy != random).any()
