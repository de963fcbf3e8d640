import multiprocessing
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import rlrun
from rlrun.assemble import workers as choosing
from rlrun.assemble.plan import make_plan
from rlrun.envs.checks.pace import Pace
from rlrun.envs.workers.link import Spinner
from tests.support import (
    QUICK,
    RLRUN,
    assert_same_run,
    build,
    configure,
    episodes,
    in_ci,
    learned,
    logged,
    manifest,
    needs,
    quick,
    records,
    train,
    wait_for,
)

FILE = Path(__file__).parents[1] / "fragile_envs.py"
SMALL = "algo=ppo algo.hidden=[8] algo.n_steps=16 algo.batch_size=16 algo.n_epochs=1 preset=none"
FRAGILE = f"{SMALL} env={FILE}:Fragile n_envs=4 env.workers=2 total_steps=160 name=x logger=csv"
RUN = "runs/x_1"


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors():
    pids = {int(file.name.removeprefix("pid-")) for file in Path().glob("pid-*")} - {os.getpid()}
    assert len(pids) >= 2
    return [pid for pid in pids if is_alive(pid)]


def faults(count, prefix=""):
    for number in range(count):
        Path(f"{prefix}fault{number}").touch()


def assert_same_results(first, second):
    assert_same_run(first, second)
    np.testing.assert_equal(records(first), records(second))


@pytest.mark.ci
@pytest.mark.parametrize(
    "settings",
    [
        f"{SMALL} env={FILE}:Walk env.baseline={FILE}:always_one",
        f"{SMALL} env={FILE}:Walk callbacks.eval.deterministic=false",
        f"{SMALL} env={FILE}:InTurn",
        f"{quick('ppo-fast', 'Masked')} env.kwargs.does=multi",
        f"{quick('dqn-torch', 'Spot')} env.frame_stack=2",
        f"{quick('sac-fast', 'Typed')} normalize.obs=true",
        f"{SMALL} env=Taxi-v4 env.max_episode_steps=20",
        f"{SMALL} env={FILE}:Walk algo.recurrent=gru normalize.obs=true",
        f"{SMALL} env={FILE}:Walk callbacks.curriculum={{attribute:bonus,start:0,final:1}}",
    ],
)
def test_any_number_of_workers_gives_the_same_run(monkeypatch, settings):
    monkeypatch.setattr(choosing, "usable_threads", lambda: 4)  # so that Taxi's trainer has a share
    common = settings, "n_envs=3 total_steps=96 callbacks.eval.every=48"
    assert_same_results(*(train(*common, f"env.workers={count}").run_dir for count in (0, 2)))


@needs("pettingzoo")
@pytest.mark.ci
def test_self_play_is_the_same_in_workers_and_resumes_without_them(cli):
    game = "env=pettingzoo.classic.tictactoe_v3:env env.pool_size=2 env.pool_every=20"
    common = SMALL, game, "n_envs=3 total_steps=192 callbacks.eval.every=96"
    alone = train(*common, "env.workers=0").run_dir
    assert_same_results(alone, train(*common, "env.workers=2").run_dir)
    with closing(build(*common, "env.workers=3")) as part:
        part.learn(until=100)
    assert cli("resume", part.run_dir, "env.workers=0")[0] == 0 and manifest(part.run_dir)["exact"]
    assert_same_run(alone, part.run_dir)


@pytest.mark.ci
def test_evaluation_is_shared_out_only_if_the_env_forgets_its_episodes():
    for name, is_shared in (("Walk", True), ("InTurn", False)):
        run = train(SMALL, f"env={FILE}:{name} n_envs=2 env.workers=2 total_steps=32")
        assert {*run.parts.evaluator.workers.is_forgetful.values()} == {is_shared}


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("segfault", "error 0xC0000005" if sys.platform == "win32" else "died of signal 11"),
        in_ci("exit", "died with exit code 3"),
        in_ci("hang", "gave no answer in 2 s"),
        in_ci("native-hang", "gave no answer in 2 s"),
    ],
)
def test_a_lost_simulator_is_replaced_and_nothing_is_learned_from_its_step(cli, how, cause):
    faults(1)
    settings = f"{FRAGILE} {QUICK['dqn-fast']} env.kwargs.how={how} env.worker_timeout=2"
    settings = settings.replace(SMALL, "preset=none").replace("buffer_size=150", "buffer_size=400")
    code, out, err = cli(*settings.split(), "callbacks.eval=null", "log_every=40")
    assert code == 0 and cause in err and "were replaced: 1" in out, err
    (restart,) = manifest(RUN)["restarts"]
    assert cause in restart["cause"] and 36 <= restart["step"] < 80
    assert ("go_wrong" in restart["traceback"] and "go_wrong" in err) == (how != "exit")
    assert manifest(RUN)["exact"] is False and manifest(RUN)["step"] >= 160
    assert [*logged(RUN, "time/restarts").values()][-1] == 1 and not survivors()

    columns = {
        name.rpartition("/")[2]: each for name, each in learned(RUN).items() if "columns" in name
    }
    valid, age = columns["valid"], columns["vector"][:, 0]
    assert (~valid).sum() == 2 and manifest(RUN)["step"] == valid.sum()
    assert (columns["next_vector"][valid, 0] == age[valid] + 1).all()
    lost = np.flatnonzero(~valid)
    assert (age[lost + 4] == 0).all() and columns["ended"][lost - 4].all()
    assert len(episodes(RUN)) == columns["terminated"][valid].sum()


@pytest.mark.ci
def test_a_new_simulator_gets_the_calls_so_far_and_a_resume_keeps_the_record(cli):
    faults(1)
    raised = "callbacks.curriculum={attribute:bonus,start:100,final:101,every:10000}"
    assert cli(*FRAGILE.split(), raised)[0] == 0
    assert min(reward for reward, _ in episodes(RUN)) >= 400
    assert cli("resume", RUN, "total_steps=200")[0] == 0
    assert len(manifest(RUN)["restarts"]) == 1 and manifest(RUN)["exact"] is False


@pytest.mark.ci
def test_only_losses_in_a_row_end_the_run_which_is_then_saved(cli):
    faults(5)
    assert cli(*FRAGILE.split(), "env.restarts=1", "total_steps=400", "callbacks=none")[0] == 0
    assert len(manifest(RUN)["restarts"]) == 5
    faults(50)
    code, _, err = cli(
        *FRAGILE.split(), "env.restarts=2", "env.kwargs.patience=0", "callbacks=none"
    )
    assert code == 1 and "after 2 restarts in a row" in err and "go_wrong" in err
    saved = manifest("runs/x_2")
    assert saved["status"] == "failed" and saved["checkpoint_step"] == saved["step"] > 0
    assert not survivors()


@pytest.mark.ci
def test_an_exception_ends_the_run_at_once(cli):
    faults(1)
    code, _, err = cli(*FRAGILE.split(), "env.kwargs.how=raise", "callbacks=none")
    assert code == 1 and "ZeroDivisionError" in err and "fragile_envs.py" in err
    assert manifest(RUN)["restarts"] == [] and not survivors()


@pytest.mark.ci
def test_an_evaluation_plays_a_lost_episode_again(cli):
    settings = *FRAGILE.split(), "env.eval_kwargs.is_evaluated=true"
    assert cli(*settings)[0] == 0
    faults(1, "eval-")
    code, _, err = cli(*settings)
    assert code == 0 and "Evaluation worker" in err and len(manifest("runs/x_2")["restarts"]) == 1
    assert manifest("runs/x_2")["test"] == manifest(RUN)["test"] and not survivors()


@pytest.mark.ci
def test_a_worker_that_is_killed_while_idle_is_replaced():
    with closing(build(FRAGILE, "callbacks=none")) as run:
        run.learn(until=40, keep_open=True)
        psutil.Process(survivors()[0]).kill()
        run.state_dict()
        run.learn()
    assert manifest(RUN)["status"] == "finished" and len(manifest(RUN)["restarts"]) == 1


@pytest.mark.ci
def test_nothing_outlives_a_killed_trainer(tmp_path):
    faults(1)
    shared_before, variables = (
        {*Path("/dev/shm").glob("*")},
        os.environ | {"TMPDIR": str(tmp_path / "t")},
    )
    Path("t").mkdir()
    with subprocess.Popen(
        [*RLRUN, *FRAGILE.split(), "env.kwargs.how=hang"], env=variables
    ) as trainer:
        try:
            wait_for(Path("hanging").exists)
        finally:
            trainer.kill()
    wait_for(lambda: not survivors())
    assert {*Path("/dev/shm").glob("*")} <= shared_before and not [*Path("t").iterdir()]


def test_spinning_that_keeps_failing_is_tried_ever_more_rarely():
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs:
        spinner = Spinner(ours)
        tries, select = [], spinner.select
        for count in range(600):
            spinner.select = lambda seconds, count=count: tries.append(count) or select(seconds)
            assert not spinner.spin()
        assert sorted({*tries}) == [0, 1, 3, 7, 15, 31, 63, 127, 255, 511]


@pytest.mark.parametrize(
    ("pace", "cores", "settings", "expected"),
    [
        (Pace(1e-5, 1), 8, "", None),
        (Pace(7e-5, 1), 2, "", (1, True)),
        (Pace(7e-5, 1), 1, "", None),
        (Pace(7e-5, 1), 2, "total_steps=10000", None),
        (Pace(4e-4, 1), 5, "", (3, True)),
        (Pace(5e-3, 1), 4, "", (4, False)),
        (Pace(5e-3, 4), 8, "", (2, False)),
        (Pace(5e-3, 0.02), 2, "", (8, False)),
        (Pace(5e-3, 1), 1, "n_envs=1", (1, False)),
        (Pace(5e-3, 1), 8, f"env={FILE}:Sharing", "Sharing.generator"),
        (Pace(5e-3, 1), 8, f"callbacks.x._target_={__name__}.Peeks", "Peeks may reach"),
    ],
)
def test_auto_goes_by_the_cost_of_a_step_and_the_cores(
    monkeypatch, pace, cores, settings, expected
):
    monkeypatch.setattr(choosing, "usable_threads", lambda: cores)
    monkeypatch.setattr(choosing, "measure_pace", lambda *_, **__: pace)
    monkeypatch.setattr(choosing, "owns_process", lambda: True)
    plan = make_plan(configure(SMALL, f"env={FILE}:Walk n_envs=8 total_steps=1000000", settings))
    crew, notice = plan.source.crew, plan.staffing.notice
    if isinstance(expected, tuple):
        assert (crew.n_workers, crew.trainer_steps) == expected
        assert f"Env workers: {crew.n_workers}" in notice
    else:
        assert crew is None and (expected or "would not pay") in notice


class Peeks(rlrun.Callback):
    def on_start(self, run):
        assert run.envs


@pytest.mark.ci
def test_auto_times_a_slow_env_and_a_resume_goes_by_that(cli):
    settings = f"{SMALL} env={FILE}:Walk env.kwargs.seconds=0.01 n_envs=4 total_steps=400 name=x"
    code, _, err = cli(*settings.split(), "callbacks=none")
    assert code == 0 and "Env workers: 4, since a step takes" in err
    assert cli("resume", RUN, "total_steps=440")[0] == 0
    assert manifest(RUN)["workers"] == 4 and manifest(RUN)["exact"]
    with closing(build(settings)) as in_a_program:
        assert in_a_program.parts.crew is None
