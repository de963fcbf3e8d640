import csv
import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from rlrun.analysis.finding import find_runs
from tests.analysis.common import fake_run
from tests.support import A2C, REPOSITORY, applied, logged, manifest, train


@pytest.fixture
def compared(cli):
    def run(*arguments):
        code, out, err = cli("compare", *(arguments or ["runs"]), "--json")
        assert code == 0, err
        return json.loads(out)

    return run


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_ls_shows_what_differs_and_flags_what_is_broken(cli):
    assert cli("ls")[:2] == (0, "There are no runs in runs.\n") and cli("ls", "nope")[0] == 2
    fake_run([1, 5], "algo.lr=0.1")
    fake_run([2], "algo.lr=0.2 total_steps=200 seed=3", status="running")
    fake_run([3], "algo=ppo")
    (fake_run([1]) / "run.json").write_text("{")
    (fake_run([1]) / "config.yaml").write_text("algo: 3")
    Path("runs/empty_1").mkdir()
    Path("runs/notes").mkdir()
    found = {Path(row["path"]).name: row for row in json.loads(cli("ls", "--json")[1])}
    assert [row["status"] for row in found.values()] == [
        "finished",
        "interrupted",
        "finished",
        *["broken"] * 3,
    ]
    second = found["dqn_CartPole-v1_2"]
    assert (second["seed"], second["step"], second["best_mean_reward"]) == (3, 100, 2)
    assert second["settings"] == {"algo.lr": 0.2} and found["ppo_CartPole-v1_1"]["settings"] == {}
    out = cli("ls")[1]
    assert "100/200" in out and "algo.lr=0.1" in out and "Cannot read run.json" in out


def test_groups_scores_and_pairs_by_hand(compared):
    for seed, last in enumerate([1, 2, 3, 100]):
        fake_run([50, last], f"seed={seed} log_every={seed + 1}", name=f"seed{seed}")
        fake_run([0, 3], f"seed={seed} algo.lr=0.5")
    found = compared()
    summary = [(g["label"], g["seeds"], g["iqm"], g["worst"]) for g in found["groups"]]
    assert summary == [("dqn algo.lr=0.5", 4, 3, 3), ("dqn algo.lr=0.0005", 4, 2.5, 1)]
    assert [pair["probability"] for pair in found["pairs"]] == [2.5 / 4]
    assert found["score"] == "final" and "Too few seeds" in found["warnings"][0]
    assert compared("runs", "--score", "best")["groups"][0]["iqm"] == 50
    assert compared("runs", "--score", "mean")["groups"][0]["iqm"] == 26.25
    assert not list(Path().glob("comparison*"))


@pytest.mark.parametrize(
    ("settings", "fields", "paired"),
    [
        ("algo.gamma=0.9", {}, True),
        ("callbacks.eval.every=7", {}, True),
        ("callbacks.stop_on_reward=true", {}, True),
        ("", {"backend": "torch"}, True),
        ("", {"resumes": [{"step": 50, "changes": {"algo.lr": 0.001}}]}, True),
        ("", {"callback_objects": ["Mine"]}, True),
        ("callbacks.eval.max_steps=2", {}, False),
        ("env=Acrobot-v1", {}, False),
        ("env.kwargs.sutton_barto_reward=true", {}, False),
        ("env.max_episode_steps=9", {}, False),
        ("env.vector=true", {}, False),
        ("env.atari=false", {}, False),
        ("env.raw_scores=true", {}, False),
        ("env.opponent=tests.fragile_envs:always_one", {}, False),
        ("env.eval_opponent=tests.fragile_envs:always_one", {}, False),
        ("env.opponent=tests.fragile_envs:always_one env.eval_opponent=random", {}, True),
    ],
)
def test_different_set_ups_are_never_pooled(compared, settings, fields, paired):
    fake_run([1, 2])
    fake_run([1, 2], "seed=1", settings, **fields)
    found = compared()
    assert len({(group["env"], group["label"]) for group in found["groups"]}) == 2
    assert bool(found["pairs"]) == paired


def test_every_run_that_is_left_out_is_listed(compared, cli):
    reasons = {
        fake_run([1]): "repeats seed 0",
        fake_run([9], "seed=1", status="failed"): "it failed",
        fake_run([9], "seed=2", status="running"): "it is interrupted",
        fake_run([], "seed=3"): "never evaluated",
        (cut := fake_run([9], "seed=4")): "damaged",
    }
    (cut / "evaluations.npz").write_bytes(b"PK")
    kept = fake_run([2])
    found = compared("runs", kept)
    assert [run["path"] for run in found["groups"][0]["runs"]] == [str(kept)]
    assert len(found["left_out"]) == len(reasons) and "flatters" in found["warnings"][1]
    assert all(reasons[Path(row["path"])] in row["why"] for row in found["left_out"])
    code, _, err = cli("compare", cut)
    assert code == 2 and "damaged" in err


def test_names_part_runs_only_where_they_share_a_seed(compared):
    fake_run([1], name="before")
    fake_run([2], name="after")
    assert [g["label"] for g in compared()["groups"]] == ["after", "before"]


def test_of_one_seed_twice_the_newer_stays(compared):
    fake_run([1], name="a", started="2026-02")
    older = fake_run([2], name="b", started="2026-01")
    fake_run([3], "seed=1 device=cpu", name="c")
    found = compared()
    assert [group["seeds"] for group in found["groups"]] == [2]
    assert [row["path"] for row in found["left_out"]] == [str(older)]


def test_pairs_of_long_labels_go_by_number(cli):
    fake_run([1], "algo.lr=0.000123456 algo.gamma=0.000123456")
    fake_run([2], "algo.lr=0.5 algo.gamma=0.5")
    lines = [line.split()[:4] for line in cli("compare", "runs")[1].splitlines()]
    assert ["#1", "dqn", "algo.lr=0.5", "algo.gamma=0.5"] in lines
    assert ["#1", "#2", "100", "1.00"] in lines


def test_a_pair_is_compared_by_the_smaller_budget(compared):
    fake_run([1, 2, 99], steps=[700, 1400, 2000])
    fake_run([3, 4], "algo=ppo", steps=[750, 1500])
    (pair,) = compared()["pairs"]
    assert (pair["first_step"], pair["second_step"], pair["probability"]) == (1400, 1500, 0)


def test_a_sweep_names_the_jobs_that_did_not_end(compared):
    shutil.copytree(REPOSITORY / "tests/fixtures/sweep-format-1", "runs")
    fake_run([1])
    found = compared("runs/.sweeps/sweep_1")
    assert [group["seeds"] for group in found["groups"]] == [1] and len(found["left_out"]) == 1


@pytest.mark.ci
def test_names_stay_text_and_nothing_that_a_run_names_is_executed(cli):
    pytest.importorskip("matplotlib")
    name = "=1+[red]<script>$\\x$\x1b[2J_é"
    Path("evil.py").write_text("open('executed', 'w')")
    for run in (fake_run([1, 2], name=name), fake_run([3, 4], name="plain")):
        config = (run / "config.yaml").read_text().replace("rlrun.algos.dqn.DQN", "evil.py:X")
        config = config.replace("name: dqn\n", "name: '=A1'\n").replace(
            "id: CartPole-v1", "id: evil.py:E"
        )
        (run / "config.yaml").write_text(config)
    bomb = "!!python/object/apply:builtins.open [executed, w]"
    (fake_run([1], "seed=1") / "config.yaml").write_text(f"seed: {bomb}")
    Path("runs/E_1/E").mkdir(parents=True)
    Path("runs/E_1/E/args.yml").write_text(f"seed: {bomb}")

    for command in (["ls"], ["compare", "runs", "--out", "out"]):
        code, out, _ = cli(*command)
        assert code == 0 and "[red]<script>" in out and "\x1b" not in out
    assert not Path("executed").exists()
    assert [row["label"][:4] for row in rows("out/groups.csv")] == ["plai", "'=1+"]
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page := Path("out/report.html").read_text())
    assert "img" in tags and "script" not in tags and 'src="data:' in page and "://" not in page
    assert "<script>$\\x$" in "".join(ElementTree.parse("out/steps.svg").getroot().itertext())


def test_without_the_plot_extra_no_pdf_is_promised(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    fake_run([1, 2])
    code, _, err = cli("compare", "runs", "--out", "out")
    assert code == 0 and "`plot` extra" in err and "beside its LaTeX and CSV files" in err
    assert Path("out/table.tex").is_file() and not list(Path("out").glob("*.pdf"))


@pytest.mark.ci
def test_a_bandits_report_has_regret_and_time(cli):
    pytest.importorskip("matplotlib")
    settings = "algo=linucb env=bandit-linear total_steps=300 callbacks.eval.every=100"
    runs = [train(settings, f"seed={seed}").run_dir for seed in (0, 1)]
    assert cli("compare", "runs")[0] == 0
    assert {path.stem for path in Path("comparison_1").glob("*.png")} == {
        "steps",
        "seconds",
        "regret",
    }
    last = {row["curve"]: row for row in rows("comparison_1/curves.csv")}
    regrets = [logged(run, "rollout/cumulative_regret")[300] for run in runs]
    assert float(last["regret"]["iqm"]) == pytest.approx(np.mean(regrets))
    assert float(last["seconds"]["x"]) == pytest.approx(
        max(manifest(r)["wall_seconds"] for r in runs)
    )


def test_folders_that_the_zoo_wrote(compared):
    shutil.copytree(REPOSITORY / "tests/fixtures/zoo", "logs")
    fake_run([1, 2], steps=[1000, 2000])
    found = compared("logs", "runs")
    zoo = next(group for group in found["groups"] if group["label"] == "zoo/a2c")
    finals = [
        np.load(f"{run['path']}/evaluations.npz")["results"][-1].mean() for run in zoo["runs"]
    ]
    assert [run["seed"] for run in zoo["runs"]] == [1, 2] and zoo["iqm"] == np.mean(finals)
    assert {zoo["label"], "dqn"} in [{pair["first"], pair["second"]} for pair in found["pairs"]]
    assert ["interrupted" in row["why"] for row in found["left_out"]] == [True]
    (record,), _ = find_runs([zoo["runs"][0]["path"]])
    first, second = record.seconds(np.array([1000, 2000]))
    assert 0 < first < second < 60


@pytest.mark.ci
def test_sb3_reads_our_logs():
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    from stable_baselines3.common.results_plotter import ts2xy

    run = train("total_steps=600 callbacks.eval={every:200,episodes:3}").run_dir
    steps, rewards = ts2xy(monitor.load_results(str(run)), "timesteps")
    assert len(steps) == manifest(run)["episodes"] and rewards.sum() == steps[-1] <= 600

    import gymnasium as gym
    from stable_baselines3 import A2C
    from stable_baselines3.common.callbacks import EvalCallback

    env = monitor.Monitor(gym.make("CartPole-v1"))
    callback = EvalCallback(env, n_eval_episodes=3, eval_freq=200, log_path="sb3", verbose=0)
    A2C("MlpPolicy", "CartPole-v1", n_steps=200).learn(600, callback)
    ours, theirs = (np.load(Path(folder, "evaluations.npz")) for folder in (run, "sb3"))
    assert {k: (v.shape, v.dtype) for k, v in ours.items()} == {
        k: (v.shape, v.dtype) for k, v in theirs.items()
    }
    assert ours["timesteps"].tolist() == theirs["timesteps"].tolist()


@pytest.mark.ci
def test_a_logged_tag_is_scored_and_lower_may_be_better(cli):
    for level in (1, 2):
        for seed in (0, 1):
            moved = f"callbacks.curriculum={{attribute:level,start:{level},final:{level}}}"
            settings = f"{A2C} {applied('Levels')} env.info_keys=[level] total_steps=10 seed={seed}"
            assert cli(*f"{settings} {moved}".split())[0] == 0
    asked = "compare", "runs", "--json", "--metric", "rollout/info/level"
    higher = json.loads(cli(*asked)[1])
    lower = json.loads(cli(*asked, "--lower-is-better")[1])
    assert [[g["iqm"] for g in each["groups"]] for each in (higher, lower)] == [[2, 1], [1, 2]]
    assert higher["pairs"][0]["probability"] == lower["pairs"][0]["probability"] == 1
    code, _, err = cli("compare", "runs", "--metric", "rollout/info/levle")
    assert code == 2 and "Did you mean rollout/info/level?" in err
