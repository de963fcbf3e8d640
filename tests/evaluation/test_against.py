"""`rlrun eval --against`, cases, and the metric that picks the best checkpoint."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.config.cases import check_cases
from rlrun.core.intervals import mean_interval
from rlrun.envs.cases import seeded_cases
from tests import judged_envs
from tests.judged_envs import LEARNS, RESETS, Coin, Dial, Quiz, quiz, rule
from tests.support import files_of, manifest, train

CASES = [
    {"name": "007", "seed": 3, "options": {"level": 5}},
    {"name": "dear, é", "kwargs": {"prize": 2.5}, "options": {"level": 6}},
    {"name": "=plain"},
]
AS_CSV = 'name,seed,options.level,kwargs.prize\n007,3,5,\n"dear, é",,6,2.5\n=plain,,,\n'


def test_each_kind_of_baseline_plays_the_same_episodes(cli):
    run = train(LEARNS, quiz()).run_dir
    other = train(LEARNS, quiz(), "env.frame_stack=2 normalize.obs=true total_steps=256").run_dir
    before = files_of(run)
    names = [rule(name) for name in ("right", "wrong", "peeking", "RightOnce", "Planner")]
    arguments = "--against", *names, "random", run, other, "env.kwargs.prize=2", "--out", "rows.csv"
    found = json.loads(cli("eval", run, *arguments, "--json")[1])
    against = found["against"]
    assert [against[name]["mean_reward"] for name in names] == [8, 0, 8, 2, 8]
    assert (against[str(run)]["difference"], against[str(run)]["wins"]) == (0, 0)
    alone = rlrun.evaluate(other, episodes=100, kwargs={"prize": 2})
    assert against[str(other)]["mean_reward"] == alone.mean_reward and files_of(run) == before
    with Path("rows.csv").open() as file:
        rows = list(csv.DictReader(file))
    leads = np.array([float(row["reward"]) - float(row["random/reward"]) for row in rows])
    margin = 1.984 * leads.std(ddof=1) / 10  # Student's t, for 99 degrees of freedom
    random, plain = against["random"], (leads.mean() - margin, leads.mean() + margin)
    assert (len(rows), random["wins"], random["losses"]) == (100, sum(leads > 0), sum(leads < 0))
    assert random["difference"] == pytest.approx(leads.mean())
    assert (random["low"], random["high"]) == pytest.approx(plain, abs=0.05)


def test_the_best_constant_action_is_found():
    assert rlrun.evaluate("constant", Dial).mean_reward == 0
    assert rlrun.evaluate("constant", Coin, episodes=500).low > 0.6


def test_a_constant_action_gives_way_to_the_mask():
    result = rlrun.evaluate("constant", "Taxi-v4", episodes=2, max_episode_steps=5)
    assert result.mean_reward == -5  # an illegal pickup would cost 10


def test_a_rule_needs_no_run(cli):
    out = cli("eval", rule("RightOnce"), *quiz(prize=3).split(), "--against", rule("wrong"))[1]
    assert "reward   3 " in out and "better in 100 and worse in 0 of 100" in out
    result = rlrun.evaluate(judged_envs.wrong, Quiz(), against={"mine": judged_envs.right})
    assert result.against["mine"]["difference"] == -4 and not Path("runs").exists()
    assert "Add env=" in cli("eval", rule("right"))[2]


def test_a_rules_reals_are_clipped_and_its_draws_repeat():
    assert rlrun.evaluate(lambda obs, mask: 99, Dial).mean_reward == -10
    first, second = (rlrun.evaluate(lambda o, m: np.random.rand(1), Dial) for _ in range(2))
    assert first.rewards.tolist() == second.rewards.tolist() and first.std_reward > 0


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["--against", "rnadom"], "Unknown baseline 'rnadom'"),
        (["--against", "runs/x_2"], "does not fit this env"),
        (["--against", "runs/x_3"], "other env.wrappers"),
        (["--cases", "none.csv"], "Cannot read none.csv"),
        (["--cases", "a.csv", "--out", "a.csv"], "write over the cases"),
        (["--out", "rows.txt"], ".csv"),
    ],
)
def test_mistakes_are_named(cli, given, expected):
    for settings in (quiz(), "env=CartPole-v1", f"{quiz()} env.wrappers=[gymnasium.Wrapper]"):
        train(LEARNS, settings, "total_steps=8")
    code, _, err = cli("eval", "runs/x_1", *given)
    assert code == 2 and expected in err


@given(st.integers(0, 2**63 - 1), st.integers(1, 50))
def test_n_episodes_meet_n_levels_once_each(seed, count):
    assert sorted(case.seed % count for case in seeded_cases(seed, count)) == [*range(count)]


def test_three_levels_are_each_played_once():
    run = train(LEARNS, quiz(levels=3), "total_steps=8").run_dir
    RESETS.clear()
    played = {case.seed for case in rlrun.evaluate(run, episodes=3).cases}
    assert sorted(level for seed, level, _ in RESETS if seed in played) == [0, 1, 2]
    result = rlrun.evaluate(judged_envs.RightOnce, lambda: Quiz(levels=3), 30, against="random")
    assert result.against["random"]["episodes"] == 3


def test_cases_are_played_once_each_and_the_run_keeps_them(cli):
    Path("cases.csv").write_text(AS_CSV, encoding="utf-8")
    given = "env.test_cases=cases.csv env.eval_cases=[{options:{level:1}},{options:{level:2}}]"
    run = train(LEARNS, quiz(), given, f"env.baseline={rule('right')}").run_dir
    Path("cases.csv").unlink()
    assert np.load(run / "evaluations.npz")["results"].shape == (4, 2)
    test = manifest(run)["test"]
    assert test["episodes"] == 3 and test["against"][rule("right")]["mean_reward"] == 6
    RESETS.clear()
    result = rlrun.evaluate(run, against=())
    assert [row["name"] for row in result.rows()] == ["007", "dear, é", "=plain"]
    assert RESETS[-3] == (3, 5, 1) and [each[1:] for each in RESETS[-2:]] == [(6, 2.5), (None, 1)]
    assert result.mean_reward == test["mean_reward"]
    assert (
        rlrun.evaluate(run, seed=0, episodes=None).mean_reward == manifest(run)["best_mean_reward"]
    )
    assert (
        cli("eval", run, "--out", "rows.csv")[0] == 0 and "'=plain" in Path("rows.csv").read_text()
    )


def test_cases_reach_a_compiled_env_and_a_vector_env():
    wide = "env.eval_cases=[{options:{low:0.205,high:0.209}}] callbacks.eval.test_episodes=0"
    assert train(LEARNS, wide, "total_steps=8").manifest["best_mean_reward"] == 1
    vector = "env=CartPole-v1 env.vector=true n_envs=2"
    assert train(LEARNS, vector, wide, "total_steps=8").manifest["best_mean_reward"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", AS_CSV),
        (
            "a.csv",
            "\ufeffMy cases\n\n" + AS_CSV.replace("\n", "\r\n").replace("name,seed", "Name, Seed"),
        ),
        ("a.csv", "name;seed;options.level;kwargs.prize\n007;3;5;\ndear, é;;6;2,5\n=plain;;;\n"),
        ("a.yaml", json.dumps(CASES)),
    ],
)
def test_a_file_of_cases_reads_as_their_list(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    assert check_cases(name, "cases") == CASES


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "name,level\na,1\n", "options.KEY"),
        ("a.csv", "level\n1\n", "options.KEY"),
        ("a.csv", "seed\n-1\n", "case 1: seed must be"),
        ("a.csv", "name;kwargs.size\na;1,234\n", "could be two numbers"),
        ("a.csv", "name\na\na\n", "2 cases named 'a'"),
        ("a.csv", "options.low\n-1\n(2)\n", "line 3, column 'options.low'"),
        ("a.csv", "name,seed\na,1\nTotal,1\n", "looks like a sum"),
        ("a.yaml", "- {sead: 1}", "Did you mean seed?"),
        ("a.yaml", "- {name: 1.10}", "in quotes"),
        ("a.yaml", "small: {seed: 1}", "must hold cases"),
    ],
)
def test_a_wrong_file_of_cases_is_named(name, text, expected):
    Path(name).write_text(text)
    with pytest.raises(rlrun.ConfigError, match=expected.replace("?", ".")):
        check_cases(name, "cases")


def test_a_case_that_changes_the_spaces_is_refused_before_training(cli):
    given = "env=FrozenLake-v1", "env.test_cases=[{name:big,kwargs:{map_name:8x8}}]"
    code, _, err = cli(*given)
    assert code == 2 and "In the case big" in err and not Path("runs").exists()


def test_a_secret_in_a_case_is_stored_as_a_reference():
    config = rlrun.Config().environment(test_cases=[{"options": {"api_key": "sk-12345678"}}])
    assert "sk-12345678" not in json.dumps(config.to_dict())


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "sign", "name"),
    [
        ("callbacks.eval.metric=info/ones", 1, "info/ones"),
        ("callbacks.eval={metric:info/ones,lower_is_better:true}", -1, "info/ones"),
        ("callbacks.eval={metric:success_rate,lower_is_better:true}", -1, "successes"),
    ],
)
def test_the_metric_picks_the_best(settings, sign, name):
    run = train(LEARNS, quiz(), "env.info_keys.ones=sum", settings, "callbacks.eval.every=64")
    history, found = np.load(run.run_dir / "evaluations.npz"), run.manifest
    ranks = zip(
        sign * history[name].mean(1), history["results"].mean(1), history["timesteps"], strict=True
    )
    assert found["best_step"] == max(ranks)[2]
    assert found["best_mean_reward"] < history["results"].mean(1).max()
    metric = found["test"]["metric"]
    random = metric["against"]["random"]
    assert random["difference"] == pytest.approx(sign * (metric["value"] - random["value"]))


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: rng.normal(size=10), 0),
        (lambda rng: -rng.exponential(size=30), -1),
        (lambda rng: 1.0 * (rng.random(20) < 0.9), 0.9),
        (lambda rng: rng.normal(200, 20, 100) - 300 * (rng.random(100) < 0.1), 170),
    ],
)
def test_an_interval_holds_the_mean_about_19_times_in_20(draw, mean):
    rng = np.random.default_rng(0)
    intervals = np.array([mean_interval(draw(rng)) for _ in range(1000)])
    assert 0.935 <= ((intervals[:, 0] <= mean) & (mean <= intervals[:, 1])).mean() <= 0.98
