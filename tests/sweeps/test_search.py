import os
import signal
from pathlib import Path
from statistics import fmean

import pytest

from rlrun.config.compose import Composer
from rlrun.config.resolve import resolve
from rlrun.sweeps import planning
from rlrun.sweeps.reopening import reopen
from tests.support import assert_same_run, in_ci, manifest, wait_for
from tests.sweeps.common import GATED, SMALL, SWEEP, jobs, launcher, sweeping, waiting

optuna = pytest.importorskip("optuna")
pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")

SEARCH = "-m", "hydra/sweeper=optuna"


def trials():
    return optuna.load_study(study_name="rlrun", storage=f"sqlite:///{SWEEP}/study.db").trials


@pytest.mark.ci
def test_a_trial_is_the_mean_over_seeds_a_diverged_one_is_passed_and_the_winner_runs(cli):
    grid = "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1", "search=none"
    code, out, err = cli(
        *SEARCH, *grid, *SMALL, "algo.lr=1e30,0.01", "seed=1,2", *launcher("joblib")
    )
    assert code == 1 and "diverged" in err
    failed, best = sorted(trials(), key=lambda trial: -trial.params["algo.lr"])
    ours = [job for job in jobs() if job["trial"] == best.number]
    assert failed.state.name == "FAIL" and best.value == fmean(job["score"] for job in ours)
    assert len(ours) == 2 and f"Trial {best.number} is the best of 2" in out
    assert cli(f"experiment={SWEEP}/best.yaml", "name=winner", "logger=csv")[0] == 0
    assert_same_run("runs/winner_1", f"runs/{ours[0]['run']}")


@pytest.mark.ci
def test_an_interrupted_search_finishes_its_open_trial_and_can_grow(cli):
    size = "hydra.sweeper.n_trials=1", "hydra.sweeper.sampler.seed=3"
    with sweeping(*SEARCH, *size, GATED, *SMALL) as sweep:
        wait_for(waiting)
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(60) == 130
    assert "would make a search's trials differ" in cli("resume", SWEEP, "total_steps=999")[2]
    assert cli("resume", SWEEP, "hydra.sweeper.n_trials=2")[0] == 0
    assert [trial.value for trial in trials()] == [job["score"] for job in jobs()]
    assert trials()[0].params != trials()[1].params and len(manifest("runs/x_1")["resumes"]) == 1


def test_a_resume_refuses_what_would_spoil_the_study(cli):
    Path("e.yaml").write_text("algo: {max_grad_norm: 1.0}")
    planning.create(Composer(), [SEARCH[1], "experiment=e.yaml", "search=none", "algo.lr=0.1,0.2"])
    before = (SWEEP / "sweep.json").read_text()
    assert "must be a whole number" in cli("resume", SWEEP, "hydra.sweeper.n_trials=abc")[2]
    assert "cannot change" in cli("resume", SWEEP, "hydra.sweeper.direction=minimize")[2]
    Path("e.yaml").write_text("algo: {max_grad_norm: 2.0}")
    assert "algo.max_grad_norm was 1.0" in cli("resume", SWEEP)[2]
    assert (SWEEP / "sweep.json").read_text() == before


@pytest.mark.parametrize(
    "algo", [in_ci(a) if a == "maskable_ppo" else a for a in Composer().choices("algo")]
)
def test_each_algorithm_ships_a_space_whose_edges_are_valid(algo):
    env = {"sac": "Pendulum-v1", "td3": "Pendulum-v1", "maskable_ppo": "Taxi-v4"}.get(algo)
    sweep = planning.create(Composer(), [SEARCH[1], f"algo={algo}", f"env={env or 'CartPole-v1'}"])
    assert len(sweep.read()["search"]["space"]) >= 2


def test_the_user_overrides_the_space_by_key_or_by_file():
    def space(*arguments, folders=()):
        sweep = planning.create(
            Composer(folders), [SEARCH[1], "algo=sac", "env=Pendulum-v1", *arguments]
        )
        return sweep.read()["search"]["space"]

    found = space("algo.lr=0.1,0.2", "algo.gamma=0.5", "algo={batch_size:4}")
    assert found.keys() == {"algo.lr", "algo.tau"} and found["algo.lr"] == "0.1,0.2"
    Path("mine/search").mkdir(parents=True)
    Path("mine/search/narrow.yaml").write_text("algo:\n  tau: interval(0.1, 0.2)")
    assert space("search=narrow", folders=["mine"]) == {"algo.tau": "interval(0.1, 0.2)"}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("callbacks=none", "Keep callbacks.eval"),
        ("hydra.sweeper.n_jobs=-1", "hydra.sweeper.n_jobs must be"),
        ("search=none", "nothing to search"),
        ("search=dqm", "Did you mean search=dqn?"),
        ("algo.gamma=interval(0.9,1.1)", "algo.gamma must be"),
        ("seed=interval(0,9)", "List the seeds"),
    ],
)
def test_mistakes_leave_nothing_behind(cli, mistake, message):
    code, _, err = cli(*SEARCH, mistake)
    assert code == 2 and message in err and not Path("runs").exists()


@pytest.mark.ci
def test_two_searches_with_one_storage_are_kept_apart(cli):
    storage = f"sqlite:///{Path.cwd()}/all.db"
    for _ in range(2):
        assert (
            cli(*SEARCH, *SMALL, "hydra.sweeper.n_trials=1", f"hydra.sweeper.storage='{storage}'")[
                0
            ]
            == 0
        )
    assert [study.n_trials for study in optuna.get_all_study_summaries(storage)] == [1, 1]


def test_a_default_that_rlrun_has_changed_since_is_pinned():
    sweep = planning.create(Composer(), [SEARCH[1], "search=none", "algo.lr=0.1,0.2"])
    stored = sweep.read()
    stored["search"]["sample"]["config"]["algo"] |= {"hidden": [3], "activation": "tanh"}
    sweep.write(stored)
    reopen(sweep, [])
    algo = resolve(Composer(), sweep.read()["search"]["fixed"]).algo
    assert (algo["hidden"], algo["activation"]) == ([3], "tanh")


@pytest.mark.ci
def test_a_trial_whose_job_was_terminated_counts_once_it_is_resumed(cli):
    with sweeping(*SEARCH, "hydra.sweeper.n_trials=2", GATED, *SMALL) as sweep:
        wait_for(waiting)
        os.kill(waiting()[0], signal.SIGTERM)
        wait_for(lambda: len(waiting()) == 2)
        Path("shut").unlink()
        assert sweep.wait(60) == 1
    assert cli("resume", SWEEP)[0] == cli("resume", SWEEP)[0] == 0
    first, second = (job["score"] for job in jobs())
    assert [trial.value for trial in trials()] == [None, second, first]
