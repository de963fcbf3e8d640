import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from rlrun.cli.sweep import _conduct
from rlrun.config.compose import Composer
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps import planning
from rlrun.sweeps.reopening import reopen
from rlrun.system.limits import usable_cores
from tests.processes import ON_WINDOWS, press_ctrl_c, symlink
from tests.support import (
    REPOSITORY,
    assert_same_run,
    episodes,
    logged,
    manifest,
    run_process,
    train,
    wait_for,
)
from tests.sweeps.common import (
    GATED,
    SMALL,
    SWEEP,
    jobs,
    launcher,
    parent_of,
    statuses,
    sweeping,
    waiting,
)


@pytest.mark.ci
@pytest.mark.parametrize("name", ["basic", "joblib", "submitit_local"])
def test_each_job_equals_that_job_alone(cli, tmp_path, name):
    code, out, _ = cli("total_steps=1100", "-m", "algo=dqn,a2c", "name=a[1, 2]", *launcher(name))
    assert code == 0 and [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert {job["run"] for job in jobs()} == {"a[1, 2]_1", "a[1, 2]_2"}
    for job, algo in zip(jobs(), ["dqn", "a2c"], strict=True):
        run = Path("runs", job["run"])
        assert job["label"] == f"algo={algo}" and job["run"] in out
        assert job["score"] == pytest.approx(logged(run, "eval/mean_reward")[manifest(run)["step"]])
        assert cli(*shlex.split(manifest(run)["command"])[1:], f"root={algo}")[0] == 0
        assert_same_run(run, f"{algo}/a[1, 2]_1")


@pytest.mark.ci
def test_failures_show_at_once_cost_no_other_job_and_can_be_resumed(cli):
    fates = "env.kwargs.fate=wait,raise,die,exit"
    with sweeping("-m", GATED, fates, *SMALL, *launcher("joblib")) as sweep:
        wait_for(lambda: Path("out.txt").read_text().count("failed:") == 3)
        assert sweep.poll() is None
        Path("shut").unlink()
        assert sweep.wait(60) == 1
    assert statuses() == ["finished", "failed", "failed", "failed"]
    for job, why in zip(
        jobs()[1:], ["own bug", "code 9" if ON_WINDOWS else "signal 9", "code 0"], strict=True
    ):
        run = manifest(f"runs/{job['run']}")
        assert run["status"] == "failed" and why in run["error"] and why in job["error"]
    assert "Traceback" in (SWEEP / "jobs/2/output.log").read_text()
    assert "1 finished, 3 failed" in Path("out.txt").read_text()

    Path("mended").touch()
    assert cli("resume", SWEEP)[0] == 0 and statuses() == ["finished"] * 4
    assert len(list(Path("runs").glob("x_*"))) == 4


@pytest.mark.parametrize(("name", "at_once"), [("basic", 1), ("joblib", 2)])
@pytest.mark.ci
def test_ctrl_c_saves_the_running_jobs_and_resume_does_the_rest(cli, name, at_once):
    with sweeping("-m", GATED, f"seed=range({at_once + 1})", *SMALL, *launcher(name)) as sweep:
        wait_for(lambda: len(waiting()) == at_once)
        press_ctrl_c(sweep)
        assert sweep.wait(60) == 130
    assert statuses() == ["interrupted"] * at_once + ["pending"]
    assert "Traceback" not in Path("out.txt").read_text()
    assert 100 <= manifest("runs/x_1")["checkpoint_step"] < 200

    shutil.move("runs", "moved")
    assert cli("resume", "moved/.sweeps/sweep_1")[0] == 0
    assert len(list(Path("moved").glob("x_*"))) == at_once + 1
    alone = train(GATED, *SMALL, f"seed={manifest('moved/x_1')['seed']}")
    assert_same_run("moved/x_1", alone.run_dir)


@pytest.mark.ci
def test_a_killed_sweep_stops_its_jobs_and_can_be_extended(cli):
    with sweeping("-m", GATED, "seed=0,1", *SMALL) as sweep:
        wait_for(waiting)
        assert "still running" in cli("resume", SWEEP)[2]
        sweep.kill()
        wait_for(lambda: manifest("runs/x_1")["status"] == "interrupted")
    assert "cannot change algo.hidden" in cli("resume", SWEEP, "algo.hidden=[3]")[2]
    assert cli("resume", SWEEP, "total_steps=300")[0] == 0
    for run in ("runs/x_1", "runs/x_2"):
        assert manifest(run)["step"] == 300
        assert "schedule_steps: 200" in Path(run, "config.yaml").read_text()
    assert cli("resume", SWEEP)[0] == 0 and len(manifest("runs/x_1")["resumes"]) == 1
    assert "would change nothing" in cli("resume", SWEEP, "algo.lr=0.1")[2]


@pytest.mark.ci
def test_a_requeued_job_resumes_its_own_directory():
    with sweeping("-m", GATED, *SMALL, *launcher("submitit_local")) as sweep:
        wait_for(waiting)
        os.kill(
            parent_of(parent_of(waiting()[0])), signal.SIGUSR2
        )  # as Slurm warns of a time limit
        wait_for(lambda: len(waiting()) == 2)
        Path("shut").unlink()
        assert sweep.wait(60) == 0
    (resumed,) = manifest("runs/x_1")["resumes"]
    assert resumed["step"] >= 100 and not Path("runs/x_2").exists()


@pytest.mark.ci
def test_a_worker_without_the_users_files_gets_them_from_the_sweep(cli):
    Path("mine").mkdir()
    Path("mine/swept_length.py").write_text("LENGTH = 7")
    Path("mine/env.py").write_text(
        "import gymnasium, swept_length\n"
        "def make(): return gymnasium.make('Acrobot-v1', max_episode_steps=swept_length.LENGTH)"
    )
    planning.create(Composer(), ["env=mine/env.py:make", *SMALL])
    shutil.rmtree("mine")
    assert _conduct(SweepDirectory(SWEEP)) == 0
    assert {length for _, length in episodes("runs/x_1")} == {7}
    assert manifest("runs/x_1")["env"] == f"{Path.cwd() / 'mine/env.py'}:make"


@pytest.mark.ci
def test_a_job_on_the_copy_of_an_edited_module_records_where_the_original_is():
    source = "import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')\n"
    Path("edited_env.py").write_text(source)
    planning.create(Composer(), ["env=edited_env:make", *SMALL])
    Path("edited_env.py").write_text(source + "# edited")
    assert _conduct(SweepDirectory(SWEEP)) == 0
    assert run_process("eval", "x_1", cwd="runs").returncode == 0


@pytest.mark.ci
def test_parallel_jobs_share_the_cores(cli):
    wide = "algo.hidden=[720,720] total_steps=5 seed=0,1 callbacks=none"
    assert cli("-m", *SMALL[:1], *wide.split(), "name=x", *launcher("joblib"))[0] == 0
    assert manifest("runs/x_1")["threads"] == max(1, usable_cores() // 2)


@pytest.mark.ci
@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_a_limit_on_threads_is_no_limit_on_jobs(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with sweeping("-m", GATED, "seed=0,1", *SMALL, launcher("joblib")[0]):
        wait_for(lambda: len(waiting()) == 2)


def test_an_experiment_file_can_hold_the_sweep():
    Path("e.yaml").write_text(
        "defaults: [{override /hydra/launcher: basic}]\n"
        "hydra: {sweeper: {params: {seed: 'range(2)', algo.lr: '0.1,0.2'}}}"
    )
    found = planning.create(Composer(), ["experiment=e.yaml", "seed=5"]).jobs()
    assert [(job.config["seed"], job.config["algo"]["lr"]) for job in found] == [(5, 0.1), (5, 0.2)]


def test_a_resume_cannot_flatten_the_grid(cli):
    planning.create(Composer(), ["algo.lr=0.1,0.2", *SMALL])
    code, _, err = cli("resume", SWEEP, "algo={lr:0.3}")
    assert code == 2 and "varies algo.lr" in err


def test_a_stranger_that_takes_a_deleted_runs_name_is_left_alone(cli):
    shutil.copytree(REPOSITORY / "tests/fixtures/sweep-format-1", "runs")
    shutil.rmtree(lost := Path("runs/a2c_CartPole-v1_1"))
    assert train("algo=a2c total_steps=5 seed=77").run_dir == lost
    assert "has lost its run" in cli("ls", SWEEP.parent)[1]
    reopen(SweepDirectory(SWEEP), ["total_steps=90"])
    found = [(job.run, job.status) for job in SweepDirectory(SWEEP).jobs()]
    assert found == [(None, "pending")] * 2


def test_a_link_in_a_received_sweep_is_refused(cli):
    shutil.copytree(REPOSITORY / "tests/fixtures/sweep-format-1", "runs")
    symlink(Path("precious").absolute(), SWEEP / "jobs/2/output.log")
    code, _, err = cli("resume", SWEEP)
    assert code == 2 and "output.log is a link" in err and not Path("precious").exists()


@pytest.mark.ci
def test_a_warning_that_many_jobs_give_is_shown_once_and_then_names_the_others(cli):
    Path("sticky.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Sticky(CartPoleEnv):\n"
        "    def close(self): raise OSError('stuck')\n"
    )
    code, _, err = cli(
        "-m", *SMALL, "env=sticky.py:Sticky", "env.max_episode_steps=9", "seed=0,1,2"
    )
    told = re.findall(r"^Warning: (.*jobs? [\d, ]+): The env's close", err, re.MULTILINE)
    assert code == 0 and told == ["job 1", "also jobs 2, 3"]
