"""A table is scored on all its held-out rows, and a log by a doubly robust estimate."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import manifest, train

LOG = "algo=linucb env=table env.kwargs={path:log.csv,action:arm,reward:paid,propensity:p}"


def write_log(seed=0, rows=4000, usual=0.8):
    """The right arm is the sign of x, and pays 1 with chance 0.2 + 0.6 x^2, or 0.4 on average.
    The other one pays with chance 0.1. The log takes the wrong one with chance `usual`."""
    rng = np.random.default_rng(seed)
    x, is_right = rng.uniform(-1, 1, rows), rng.random(rows) >= usual
    paid = rng.random(rows) < np.where(is_right, 0.2 + 0.6 * x**2, 0.1)
    columns = x, (x > 0) == is_right, paid, np.where(is_right, 1 - usual, usual)
    np.savetxt("log.csv", np.transpose(columns), "%g", ",", header="x,arm,paid,p", comments="")
    return np.transpose(columns)


def sign(obs, mask):
    return str(int(obs["x"] > 0))


@pytest.mark.ci
def test_a_log_gives_the_known_values(cli):
    rows = write_log(rows=20_000)
    run = train(LOG, "total_steps=16000").run_dir
    test, policy = manifest(run)["test"], rlrun.load(run)
    assert test["low"] < 0.4 < test["high"] < test["low"] + 0.08 and test["episodes"] == 4000
    assert manifest(run)["best_step"] == 16000
    result = rlrun.evaluate(run, against="constant")
    held_out = rows[[int(row["name"].split()[1]) - 2 for row in result.rows()]]
    chosen = [policy.act({"x": x}) for x in held_out[:, 0]]
    weights = (chosen == held_out[:, 1]) / held_out[:, 3]
    assert test["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert test["against"]["logged"]["mean_reward"] == pytest.approx(held_out[:, 2].mean())
    assert test["against"]["random"]["mean_reward"] == pytest.approx(0.25, abs=0.02)
    assert result.against["constant"]["mean_reward"] == pytest.approx(0.25, abs=0.03)
    assert json.loads(cli("eval", run, "--json")[1])["low"] == test["low"]


@pytest.mark.ci
def test_the_estimate_is_unbiased_although_its_model_is_wrong():
    results = []
    for seed in range(20):
        write_log(seed)
        kwargs = {"path": "log.csv", "action": "arm", "reward": "paid", "propensity": "p"}
        results.append(rlrun.evaluate(sign, "table", kwargs=kwargs))
    assert np.mean([each.mean_reward for each in results]) == pytest.approx(0.4, abs=0.02)
    assert sum(each.low < 0.4 < each.high for each in results) >= 17


def test_actions_that_the_log_never_took_get_no_interval():
    write_log(usual=1.0)
    kwargs = {"path": "log.csv", "action": "arm", "reward": "paid", "propensity": "p"}
    half_right = rlrun.evaluate(lambda obs, mask: 1, "table", kwargs=kwargs)
    assert half_right.low is None and half_right.figures["effective_sample_size"] == 0


@pytest.mark.ci
def test_a_labelled_table_is_scored_on_each_row_once():
    write_log(rows=500, usual=0.0)
    labels = "env=table env.kwargs={path:log.csv,label:arm,drop:[paid,p]} total_steps=400"
    test = train("algo=linucb", labels).manifest["test"]
    assert test["episodes"] == 100 and test["mean_reward"] > 0.9
    assert test["against"]["random"]["mean_reward"] == 0.5
    assert "picked" in train("algo=a2c", labels).manifest["untested"]


def test_a_log_that_lacks_an_action_on_a_tenth_of_its_rows_gets_no_interval():
    rows = write_log(rows=6000, usual=0.5)
    rows[rows[:, 0] > 0.8, 1:] = 0, 0, 1
    np.savetxt("log.csv", rows, "%g", ",", header="x,arm,paid,p", comments="")
    kwargs = {"path": "log.csv", "action": "arm", "reward": "paid", "propensity": "p"}
    assert rlrun.evaluate(sign, "table", kwargs=kwargs).low is None


def test_a_rule_gets_a_tables_own_cells():
    lines = [f"{age},{city},{'ab'[age > 72]}" for age in range(60, 90) for city in ("Oslo", "Lima")]
    Path("t.csv").write_text("\n".join(["age,city,plan", *lines]))
    seen = []

    def by_age(row, mask):
        seen.append(row)
        return "b" if row["age"] > 72 else "a"

    assert (
        rlrun.evaluate(by_age, "table", kwargs={"path": "t.csv", "label": "plan"}).mean_reward == 1
    )
    assert all(row["age"] % 1 == 0 and row["city"] in ("Oslo", "Lima") for row in seen)
