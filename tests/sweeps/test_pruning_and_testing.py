"""A search prunes on the mean over seeds, keeps its workers busy, and tests its winner."""

import csv
import json
from pathlib import Path
from statistics import fmean

import psutil
import pytest
from rich.console import Console

import rlrun
from rlrun.cli.sweep_watcher import Watcher
from rlrun.config.compose import Composer
from rlrun.errors import Interrupted
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps import planning
from rlrun.sweeps.jobs import JobMaker
from rlrun.sweeps.search.trials import rungs_of
from tests.analysis.common import fake_run
from tests.processes import kill_all
from tests.support import assert_same_run, configure, in_ci, logged, manifest, wait_for
from tests.sweeps.common import SMALL, SWEEP, jobs, launcher, sweeping, waiting

optuna = pytest.importorskip("optuna")

SEARCH = "-m", "hydra/sweeper=optuna", "search=none"
SCRIPTED = [
    f"env={Path(__file__).with_name('scripted_env.py')}:Scripted",
    *"algo=a2c algo.hidden=[4] total_steps=80 logger=csv name=x".split(),  # noqa: SIM905
    "callbacks.eval={every:40,episodes:2}",
]
IN_ORDER = "hydra/sweeper/sampler=grid"


def trials(sweep=SWEEP):
    return optuna.load_study(study_name="rlrun", storage=f"sqlite:///{sweep}/study.db").trials


@pytest.mark.parametrize(
    ("every", "expected"),
    [(100, {1: 100, 2: 200, 4: 400}), (150, {2: 150, 4: 300}), (400, {4: 400}), (401, {})],
)
def test_a_rung_is_the_last_evaluation_within_its_eighths(every, expected):
    assert (
        rungs_of(configure(f"total_steps=800 callbacks.eval.every={every}").to_dict()) == expected
    )


@pytest.mark.ci
def test_a_poor_trial_is_pruned_on_its_mean_and_the_winner_is_tested(cli):
    """The start has level 0. The median pruner waits for five trials, and then stops level 1."""
    code, out, err = cli(
        *(*SEARCH, IN_ORDER, *SCRIPTED, "env.kwargs.level=2,3,4,5,6,1,9", "env.kwargs.luck=0.5"),
        *("seed=0,1", "hydra.sweeper.pruner=median", "hydra.sweeper.test_seeds=range(7,9)"),
    )
    assert code == 0, err
    assert [trial.state.name for trial in trials()] == [
        "PRUNED",  # as it lies outside the space
        *["COMPLETE"] * 5,
        *("PRUNED", "COMPLETE"),
    ]
    runs = {n: [f"runs/{job['run']}" for job in jobs() if job["trial"] == n] for n in (0, 6, 7)}
    at_the_rung = [logged(run, "eval/mean_reward")[40] for run in runs[6]]
    assert at_the_rung[0] != at_the_rung[1]
    assert trials()[6].intermediate_values == {4: pytest.approx(fmean(at_the_rung))}
    assert [(manifest(run)["status"], manifest(run)["step"]) for run in runs[6]] == [
        ("pruned", 40)
    ] * 2

    ranking = out.partition("trial  status")[2].splitlines()[1:9]
    assert [line.split()[0] for line in ranking] == list("75432106")
    rows = {line.split()[0]: line.split() for line in out.splitlines() if line}
    for role, level in (("winner", 9), ("start", 0)):
        scores = [logged(f"runs/x-{role}_{n}", "eval/mean_reward")[80] for n in (1, 2)]
        assert (
            float(rows[role][2]) == pytest.approx(fmean(scores), 1e-4)
            and 0 < scores[0] - level < 0.5
        )
    assert [manifest(f"runs/x-winner_{n}")["seed"] for n in (1, 2)] == [7, 8]

    best = json.loads(cli("compare", SWEEP, "--json")[1])
    assert [r["seed"] for g in best["groups"] if g["label"] == "x-winner" for r in g["runs"]] == [
        7,
        8,
    ]
    flattered = {Path(each["path"]) for each in best["left_out"] if "fresh" in each["why"]}
    assert flattered == {*map(Path, runs[0] + runs[7])}
    assert cli(f"experiment={SWEEP}/best.yaml", "name=unpaused", "logger=csv")[0] == 0
    assert_same_run("runs/unpaused_1", runs[7][0])


@pytest.mark.ci
def test_the_report_finds_the_key_that_matters_and_the_sampler_is_seeded(cli):
    space = "env.kwargs.level=interval(0.0,1.0)", "env.kwargs.decoy=interval(0.0,1.0)"
    search = *SEARCH, *SCRIPTED, *space, "hydra.sweeper.pruner=hyperband"
    code, out, err = cli(*search, "hydra.sweeper.n_trials=14", "hydra/sweeper/sampler=random")
    assert code == 0 and "mattered most: env.kwargs.level" in out, err
    assert {trial.state.name for trial in trials()} == {"COMPLETE", "PRUNED"}
    with (SWEEP / "report/trials.csv").open() as file:
        best = next(csv.DictReader(file))
    assert float(best["mean"]) == pytest.approx(
        max(t.params["env.kwargs.level"] for t in trials()[1:])
    )
    assert "env.kwargs.decoy" in (SWEEP / "report/report.html").read_text()

    again = SWEEP.with_name("sweep_2")
    assert cli(*search, "hydra.sweeper.n_trials=1", "hydra/sweeper/sampler=random")[0] == 0
    assert cli("resume", again, "hydra.sweeper.n_trials=2")[0] == 0
    assert [trial.params for trial in trials(again)] == [trial.params for trial in trials()[:2]]


@pytest.mark.ci
def test_a_free_worker_goes_on_while_another_hangs_and_a_kill_loses_no_trial(cli):
    env = Path(__file__).with_name("gated_env.py")
    Path("envs.py").write_text(
        f"import runpy, gymnasium\nGated = runpy.run_path({str(env)!r})['Gated']\n"
        "def make(n):\n    return Gated() if n == 0 else gymnasium.make('CartPole-v1')"
    )
    space = IN_ORDER, "env=envs.py:make", "env.kwargs.n=0,1,2,3"
    with sweeping(*SEARCH, *SMALL, *space, *launcher("joblib")) as sweep:
        wait_for(lambda: waiting() and [j["status"] for j in jobs()].count("finished") == 3)
        below = psutil.Process(sweep.pid).children(recursive=True)
        kill_all(next(each.pid for each in below if "rlrun.sweeps" in each.cmdline()))
        sweep.wait(60)
    finished = jobs()[1:]
    assert cli("resume", SWEEP)[0] == 0
    assert jobs()[1:] == finished and [t.value for t in trials()] == [j["score"] for j in jobs()]


@pytest.mark.ci
@pytest.mark.parametrize("name", ["basic", in_ci("submitit_local")])
def test_a_search_with_a_rung_runs_under_each_launcher(cli, name):
    settings = "env.kwargs.level=interval(1.0,2.0)", "hydra.sweeper={n_trials:2,pruner:median}"
    code, _, err = cli(*SEARCH, *SCRIPTED, *settings, *launcher(name))
    assert code == 0, err
    for trial in trials()[1:]:
        level = pytest.approx(trial.params["env.kwargs.level"])
        assert trial.value == level and trial.intermediate_values == {4: level}


def test_compare_says_when_it_shows_a_searchs_own_seeds(cli):
    fake_run([9], trial=0)
    assert "trials of a search" in cli("compare", "runs", "--json")[2]
    fake_run([9], name="repeated")
    fake_run([1], "seed=5", name="repeated")
    found = json.loads(cli("compare", "runs", "--json")[1])
    assert [group["iqm"] for group in found["groups"]] == [1] and len(found["left_out"]) == 2


def test_the_live_display_keeps_its_counters_at_80_columns():
    sweep = planning.create(Composer(), [SEARCH[1], "algo=ppo", "hydra.sweeper.n_trials=40"])
    run = fake_run([1], status="running", step=1_234_567, total_steps=20_000_000)
    label = " ".join(f"algo.key_{n}=0.123456789012" for n in range(9))
    config = {"total_steps": 20_000_000}
    job = Job(1, label, "", config, trial=12, status="running", run=run.name)
    SweepDirectory(sweep.path).write_job(job)
    watcher = Watcher(sweep, sweep.read())
    watcher._draw(job)
    console = Console(width=80, record=True)
    console.print(watcher._progress.get_renderable())
    overall, line = console.export_text().splitlines()
    assert (
        "0/40" in overall
        and "trial 12" in line
        and "1,234,567/20,000,000 algo.key_0=0.1235" in line
    )


def test_a_repeat_of_a_trial_is_known_without_the_trials_own_run(cli):
    sweep = planning.create(Composer(), [*SEARCH[1:], "algo.lr=0.1,0.2"])
    config = configure("preset=none total_steps=100 algo.lr=0.1").to_dict()
    sweep.write_job(Job(1, "", "", config, trial=0))
    repeats = [fake_run([9 - seed], f"algo.lr=0.1 seed={seed}") for seed in (0, 1)]
    assert [group["iqm"] for group in rlrun.compare(repeats).groups] == [8]


def test_a_trial_is_not_judged_while_a_seed_is_still_queued():
    """As after Ctrl-C on a cluster, where the launcher hands back a job that never started."""

    from rlrun.sweeps.search.searching import Search

    class Cancelling:
        def workers_for(self, config):
            return 1

        def run_one(self, job, n_workers):
            if job.number == 1 or job.rung == 1:
                job.status, job.score = "paused", job.rung
                sweep.write_job(job)
            else:
                sweep.set_stopping(True)

    given = "algo.lr=0.1,0.2", "seed=0,1", "hydra.sweeper.pruner=median", "callbacks.eval.every=10"
    sweep = planning.create(Composer(), [*SEARCH[1:], *given])
    stored, maker = sweep.read(), JobMaker(Composer(), here=False)
    with pytest.raises(Interrupted):
        Search(sweep, stored["search"], stored["hydra"]["sweeper"], maker, Cancelling()).run()
    assert trials()[0].intermediate_values == {1: 1}
