"""Scripts that measure the figures of the docs, on cases that take seconds.

The scripts themselves take hours, so one that the package has outgrown would go unnoticed.
"""

import importlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import REPOSITORY, configure, manifest, needs

pytestmark = pytest.mark.ci


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    level = logging.getLogger("rlrun").level
    yield importlib.import_module
    logging.getLogger("rlrun").setLevel(level)  # some scripts silence it


def test_figures_are_measured_once(script):
    kept, path = script("results").kept, Path("new/figures.json")
    assert kept(path, lambda: {"score": 1.5}) == kept(path, pytest.fail) == {"score": 1.5}


def test_a_row_of_the_presets_has_the_closing_tests_and_the_last_checkpoints(script, tmp_path):
    learning = script("learning")
    row = learning.Row("ppo", "CartPole-v1", "none", goal=501, seeds=2)
    worst_is_best = "callbacks.eval={every:1000,metric:mean_ep_length,lower_is_better:true}"
    runs = learning.train(row, tmp_path, ["total_steps=20000", worst_is_best], workers=1)
    scores = [learning.score(run) for run in runs]
    cells = dict(zip(learning.COLUMNS, learning.cells(row, runs, scores), strict=True))

    tests = [manifest(run)["test"]["mean_reward"] for run in runs]
    assert [each.best for each in scores] == tests
    assert all(each.last > each.best for each in scores)
    assert cells["Worst seed"] == f"{min(tests):.0f}" and cells["Goal"] == "501: **missed**"
    assert learning.train(row, tmp_path, [], workers=1) == runs


@pytest.mark.parametrize("algo", ["dqn", "bc"])
def test_a_general_preset_meets_its_rival_and_leaves_no_run(script, tmp_path, monkeypatch, algo):
    general = script("learning_general")
    monkeypatch.setitem(general.ENVS, "Pole", {"id": "CartPole-v1"})
    results = general.race(algo, "Pole", 2000, tmp_path, seed=0)
    assert len(results) == 3 and all(8 <= each.score <= 500 for each in results)
    assert {run.parts[-3] for run in tmp_path.rglob("run.json")} <= {"teacher"}


def test_every_key_of_the_search_is_a_valid_setting(script):
    search = script("search_general")
    for name, space in search.SPACES.items():
        config = rlrun.Config(name.removeprefix("discrete_")).set(preset="general")
        last = {key: choices[-1] for key, choices in space.choices.items()}
        values = config.set(**last).to_dict()["algo"]
        assert all(values[key[5:]] == last[key] for key in last if key.startswith("algo."))
    assert search.train("a2c", "CartPole-v1", {}, seed=100)["score"] > 100


@needs("stable_baselines3")
def test_the_time_to_a_score_has_both_sides(script, tmp_path):
    racing = script("time_to_score")
    figures = racing.figures_of(racing.Row("Pendulum-v1", 500, 1, {}), 0, tmp_path)
    [run] = tmp_path.rglob("sac_Pendulum-v1_1")
    assert figures["best"] == manifest(run)["test"]["mean_reward"]
    assert figures.keys() == {"best", "last", "seconds", "sb3_step_seconds"}


def test_the_cliffwalk_is_learned(script, tmp_path):
    rare = script("rare_reward")
    assert 0 < rare.updates_to_learn("prioritized", 0, tmp_path) < 5000


def test_a_teachers_steps_are_a_tenth_of_the_diluted_data(script, tmp_path):
    offline = script("learning_offline")
    expert = offline.teach("ppo", "Pendulum-v1", episodes=2, root=tmp_path)
    diluted = np.load(offline.dilute(expert, "Pendulum-v1"))
    assert len(diluted["actions"]) == 10 * 2 * 200
    assert np.array_equal(diluted["actions"][:400], np.load(expert)["actions"])


def test_the_sets_are_scored_beside_their_rules(script, tmp_path, monkeypatch):
    sets = script("learning_sets")
    train, evaluate = sets.trained, rlrun.evaluate
    monkeypatch.setattr(sets, "trained", lambda *a, **keys: train(*a, **keys | {"total_steps": 64}))
    monkeypatch.setattr(
        rlrun, "evaluate", lambda *a, **keys: evaluate(*a, **keys | {"episodes": 20})
    )
    knapsack, tour = sets.knapsack(tmp_path, 0), sets.salesman(tmp_path, 0)
    assert (knapsack["rule"], tour["rule"]) == pytest.approx((20, -4.5), rel=0.1)
    assert sets.orders(tmp_path, 0)["ppo: regret at 6 to 24"] > 0


@needs("optuna")
def test_a_search_for_the_pruners_is_tested_on_new_seeds(script, tmp_path, monkeypatch):
    pruning = script("pruning")
    small = {"total_steps": 1024, "hydra.sweeper.n_trials": 2, "callbacks.eval": "{episodes:1}"}
    search = [word for word in pruning.SEARCH if word.partition("=")[0] not in small]
    monkeypatch.setattr(pruning, "SEARCH", [*search, *(f"{k}={v}" for k, v in small.items())])
    figures = pruning.measure("null", 0, tmp_path)
    assert figures["million steps"] == pytest.approx(2 * 1024 / 1e6)
    assert -500 <= figures["winner"] < 0 and -500 <= figures["start"] < 0


def test_the_diagnosis_is_counted(script, tmp_path, capsys):
    diagnosis, name = script("diagnosis"), "rewards in millions, ppo"
    diagnosis.on_broken({name: diagnosis.BROKEN[name]}, [0], tmp_path)
    assert "Named in 1 of 1." in capsys.readouterr().out


@needs("stable_baselines3")
def test_both_sides_of_a_benchmark_take_the_same_gradient_steps(script, monkeypatch, tmp_path):
    benchmark, workloads = script("benchmark"), script("workloads").WORKLOADS
    small = replace(workloads["ppo-small"], steps=1024)  # 2 rollouts x 4 epochs x 4 minibatches
    monkeypatch.setitem(workloads, "ppo-small", small)
    theirs = script("peers").train_sb3(small, tmp_path, "cpu")
    assert benchmark.measure("ppo-small", "fast")["n_updates"] == theirs["n_updates"] == 32


def test_every_workload_of_the_benchmarks_is_a_valid_config(script):
    workloads = script("workloads")
    for workload in (workloads.WORKLOADS | workloads.ON_A_GPU).values():
        settings = [each.replace(", ", ",") for each in workload.rlrun_settings(evaluates=True)]
        assert configure(*settings).n_envs == workload.n_envs
