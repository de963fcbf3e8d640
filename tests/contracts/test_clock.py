"""Events fire on crossing a multiple of their period; schedules are clamped pure functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun.core.schedules import Schedule, crossings, next_multiple
from tests.support import BACKENDS, QUICK, build, logged, manifest, quick, tiny, train


@given(st.lists(st.integers(1, 50), min_size=1, max_size=20), st.integers(1, 30))
def test_crossings_count_each_multiple_once_whatever_the_strides(strides, period):
    steps = np.cumsum([0, *strides]).tolist()
    counted = sum(map(crossings, steps, steps[1:], [period] * len(strides)))
    assert counted == len(range(period, steps[-1] + 1, period))
    assert crossings(steps[-1], next_multiple(steps[-1], period), period) == 1


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("constant", [1, 1, 1, 1, 1]),
        ("linear", [1, 0.7525, 0.505, 0.01, 0.01]),
        ("exponential", [1, 0.316228, 0.1, 0.01, 0.01]),
        ("cosine", [1, 0.855018, 0.505, 0.01, 0.01]),
    ],
)
def test_schedules_match_hand_worked_values(shape, expected):
    schedule = Schedule(1.0, 0.01, 100, shape)
    assert [schedule(step) for step in (0, 25, 50, 100, 10**9)] == pytest.approx(expected, 1e-5)


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_periods_that_n_envs_does_not_divide(case):
    run = train(
        quick(case), "n_envs=3 total_steps=100 log_every=25 callbacks.eval={every:40,episodes:1}"
    ).run_dir
    assert list(logged(run, "time/fps")) == [27, 51, 75, 102]
    assert list(logged(run, "eval/mean_reward")) == [42, 81, 102]
    assert manifest(run)["step"] == 102


@pytest.mark.sampled
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n_envs", [1, 5, 20])
def test_dqn_counts_syncs_and_updates_in_env_steps(backend, n_envs, monkeypatch):
    trainer = build(
        f"backend={backend} n_envs={n_envs} total_steps=280 callbacks=none",
        "algo={train_freq:4,target_update_interval:7,learning_starts:100,gradient_steps:2}",
    )
    syncs = []
    monkeypatch.setattr(trainer.parts.algorithm, "update_target", lambda: syncs.append(1))
    trainer.learn()
    assert len(syncs) == 40
    assert trainer.parts.algorithm.learner.state_dict()["optimizer"]["step"] == 2 * 180 // 4
    assert trainer.manifest["n_updates"] == 90


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_the_learning_rate_follows_its_schedule(case):
    run = train(
        quick(case),
        "total_steps=160 log_every=80 callbacks=none",
        "algo.lr=0.01 algo.lr_final=0.002 algo.lr_schedule=linear",
    ).run_dir
    assert logged(run, "train/learning_rate") == pytest.approx({80: 0.006, 160: 0.002})


def test_a_budget_below_the_warm_up_warns_and_still_evaluates_and_saves(cli, tmp_path):
    code, _, err = cli(tiny("Counter"), "total_steps=50", "name=short", "preset=none")
    assert code == 0 and "Nothing was learned" in err
    assert logged("runs/short_1", "eval/mean_reward") == {50: 5}
    assert (tmp_path / "runs/short_1/checkpoints/last.safetensors").exists()
