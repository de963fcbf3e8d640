"""Whatever fails, what was learned is saved, and no resume destroys a better policy."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.callbacks import Checkpoint
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.runs.directory import RunDirectory
from rlrun.system import faults
from tests.processes import limiting
from tests.support import (
    A2C,
    QUICK,
    WITH_TESTS,
    assert_same_run,
    build,
    episodes,
    in_ci,
    learned,
    manifest,
    needs,
    quick,
    run_process,
    tiny,
    train,
    untidy,
)
from tests.tripwire import TRIPWIRE, arm

RUN = Path("runs/x_1")
BEST, LAST = RUN / "checkpoints/best.safetensors", RUN / "checkpoints/last.safetensors"
COMMON = "preset=none name=x logger=csv callbacks.eval=null"


def write_env(step, more="", at=24):
    """After `at` steps, it runs the statement `step`, on line 7."""
    Path("e.py").write_text(
        "import ctypes, time\nfrom tests.tiny_envs import Counter\nKEPT = []\n"
        f"class E(Counter):\n def step(self, action):\n  if self.steps_taken == {at}:\n"
        f"   {step}\n  return super().step(action)\n{more}"
    )
    return f"{A2C} env=e.py:E callbacks.eval=null total_steps=40".split()


def assert_same_weights(first, second):
    ours, theirs = (rlrun.load(each, "last").get_weights() for each in (first, second))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.sampled
@pytest.mark.parametrize("case", QUICK)
def test_an_env_that_raises_leaves_all_that_was_learned(cli, case):
    settings = f"{quick(case, 'Faulty')} {COMMON} env.kwargs.fault=raise env.kwargs.at=50"
    code, _, err = cli(*settings.split(), "total_steps=80", "schedule_steps=80")
    assert code == 1 and "the env's own bug" in err and "up to step 49 is saved" in err
    calm = train(settings, "total_steps=49 schedule_steps=80").run_dir
    assert manifest(RUN)["n_updates"] > 0 and episodes(RUN) == episodes(calm)
    assert_same_run(RUN, calm)

    code, _, err = cli("resume", RUN)
    assert code == 0 and "Resuming at step 49" in err and "failed with ZeroDivisionError" in err
    assert (manifest(RUN)["status"], manifest(RUN)["exact"]) == ("finished", False)


@pytest.mark.parametrize(
    ("more", "saved"),
    [
        ("env.kwargs.fate=exit", 24),
        ("env.kwargs.fate=raise n_envs=3", 72),
        in_ci("env.kwargs.fate=die n_envs=2 env.workers=2 env.restarts=0", 48),
        in_ci("env.kwargs.fate=hang env.workers=1 env.worker_timeout=3 env.restarts=0", 24),
    ],
)
def test_other_ways_for_an_env_to_fail(cli, more, saved):
    assert cli(*f"{A2C} {untidy('Stumbles')} {COMMON} total_steps=90 {more}".split())[0] == 1
    assert manifest(RUN)["checkpoint_step"] == saved
    Path("mended").touch()
    assert cli("resume", RUN)[0] == 0 and manifest(RUN)["step"] == 90


@pytest.mark.parametrize(
    "env",
    [
        "env=tests.memory_envs:many env.vector=true env.kwargs.of=Cue n_envs=2",
        pytest.param("env=tests.game_envs:Relay", marks=needs("pettingzoo")),
        pytest.param("env=tests.game_envs:Nim", marks=needs("pettingzoo")),
    ],
)
def test_a_failed_vector_env_team_or_game_resumes(cli, monkeypatch, env):
    run = build(A2C, env, COMMON, "total_steps=80")
    run.learn(40, keep_open=True)
    run.loop.advance(48, np.inf, until_episode=False)
    monkeypatch.setattr(run.parts.envs, "step", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run.learn()
    run.close()
    assert manifest(RUN)["checkpoint_step"] == 48
    assert cli("resume", RUN)[0] == 0 and manifest(RUN)["step"] >= 80


def test_a_callback_that_raises_is_saved_beside_the_checkpoint_that_resumes_exactly(cli):
    settings = f"{quick('dqn-fast')} {COMMON} {TRIPWIRE} callbacks.checkpoint.every=30"
    arm(47, "raise")
    assert cli(*settings.split(), "total_steps=80")[0] == 1
    assert_same_weights(RUN, train(settings, "total_steps=47").run_dir)
    shutil.copyfile(RUN / "checkpoints/step_30.safetensors", LAST)
    assert cli("resume", RUN)[0] == 0 and manifest(RUN)["exact"]
    assert_same_run(RUN, train(settings, "total_steps=80").run_dir)


@pytest.mark.parametrize(
    ("method", "body", "kept"),
    [
        ("update", "raise MemoryError", "last"),
        ("update", "return {'loss': float('inf')}", "rescued"),
        ("state_dict", "return {'a': object()}", "rescued"),
    ],
)
def test_an_algorithm_that_fails_keeps_its_finite_weights(cli, method, body, kept):
    Path("a.py").write_text(
        f"from rlrun.algos.a2c import A2C\nclass A(A2C):\n def {method}(self, *args):\n"
        f"  if self.n_updates == 4: {body}\n  return super().{method}(*args)"
    )
    settings = f"{A2C} {COMMON} algo.n_steps=5 callbacks.checkpoint.every=20"
    settings += " callbacks.checkpoint.every=null" * (method == "update")
    assert cli(*settings.split(), "algo._target_=a.py:A", "total_steps=50")[0] == 1
    assert [file.stem for file in RUN.glob("checkpoints/*")] == [kept]
    calm = train(settings, "total_steps=20").parts.policy
    np.testing.assert_equal(rlrun.load(RUN).get_weights(), calm.get_weights())


def test_a_young_run_is_saved_each_time_that_its_age_doubles():
    saves = [0]
    for seconds in range(1, 400):
        saves += [seconds] * Checkpoint().is_due_early(seconds, saves[-1])
    assert saves == [0, 5, 10, 20, 40, 80, 160]


def test_a_run_saves_early(monkeypatch):
    monkeypatch.setattr("rlrun.callbacks.checkpoint._FIRST_SECONDS", 0)
    monkeypatch.setattr("rlrun.training.run.Run._save_after", lambda *_: None)  # as in a kill
    with pytest.raises(ZeroDivisionError):
        train(A2C, COMMON, tiny("Faulty"), "env.kwargs.fault=raise log_every=1")
    assert LAST.is_file()


def killed_after_its_best(settings):
    """A run with a `best` and no other checkpoint."""
    train(settings)
    LAST.unlink()
    run = RunDirectory(RUN)
    run.write_manifest(manifest(RUN) | {"status": "interrupted", "checkpoint_step": None})
    return read_checkpoint(BEST)


def test_no_resume_removes_a_better_policy(cli):
    settings = f"{A2C} {TRIPWIRE} total_steps=60 callbacks.eval={{every:20,episodes:2}}"
    best = killed_after_its_best(settings) | {"mean_reward": 412.0}
    write_checkpoint(BEST, best)
    arm(3, "raise")
    for code in (1, 0):
        assert cli("resume", RUN)[0] == code
        np.testing.assert_equal(read_checkpoint(BEST), best)
        assert manifest(RUN)["best_mean_reward"] == 412


def test_a_resume_replaces_that_policy_once_it_has_a_better_one(cli):
    settings = f"{A2C} total_steps=60 callbacks.eval={{every:20,episodes:2}}"
    best = killed_after_its_best(settings)
    write_checkpoint(BEST, best | {"mean_reward": 1.0})
    assert cli("resume", RUN)[0] == 0
    np.testing.assert_equal(read_checkpoint(BEST), best)


@pytest.mark.sampled
@pytest.mark.parametrize("item", ["1 / 3", "np.float32([1 / 3])"])
def test_a_long_state_stays_out_of_the_header(cli, item):
    more = (
        f" def state_dict(self): return {{'items': [{item}] * 60_000}}\n"
        " def load_state_dict(self, state): assert len(state['items']) == 60_000\n"
        "import numpy as np"
    )
    assert cli(*write_env("pass", more))[0] == 0
    assert int.from_bytes(LAST.read_bytes()[:8], "little") < 100_000
    (env,) = read_checkpoint(LAST, "envs")["envs"]
    assert len(env["own"][0]["items"]) == 60_000 and env["own"][0]["items"][-1] == pytest.approx(
        1 / 3
    )


@given(st.data())
def test_no_damage_to_a_checkpoint_is_read_as_something_else(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damage") / "c.safetensors"
    state = {"step": 12, "policy": {"w": np.arange(1.0, 40), "scale": 0.25, "on": np.ones(3, bool)}}
    write_checkpoint(path, state)
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        found = read_checkpoint(path)
    except rlrun.ConfigError:
        return
    np.testing.assert_equal(found, state)


@pytest.mark.parametrize(
    ("file", "verb", "left"), [(BEST, "eval", "last (step 40)"), (LAST, "resume", "best (step 40)")]
)
def test_a_damaged_checkpoint_is_refused_and_what_is_left_is_named(cli, file, verb, left):
    train(A2C, "total_steps=40 algo.hidden=[32] callbacks.eval.episodes=1")
    content, weights = file.read_bytes(), learned(RUN)["policy/weights/actor.0.weight"].tobytes()
    file.write_bytes(content.replace(weights, bytes(len(weights))))
    code, _, err = cli(verb, RUN, *["total_steps=60"] * (verb == "resume"))
    assert code == 2 and "fails its checksum" in err and f"whole in {left}." in err
    assert cli("eval", RUN, "--checkpoint", left.split()[0])[0] == 0


@pytest.mark.sampled
@pytest.mark.parametrize("at", [24, 5], ids=["in training", "as it is timed"])
def test_a_step_that_hangs_is_named_while_it_does(cli, monkeypatch, at):
    monkeypatch.setattr(faults, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(faults.faulthandler, "dump_traceback_later", lambda *_, **__: None)
    code, _, err = cli(*write_env("KEPT or KEPT.append(time.sleep(0.8))", at=at))
    assert code == 0 and err.count("e.py, line 7") == 1


@pytest.mark.ci
@pytest.mark.parametrize("workers", [0, 1])
def test_a_segfault_is_named(workers):
    env = write_env("from tests.fragile_envs import segfault; segfault()")
    done = run_process(*env, f"env.workers={workers}", "env.restarts=0", env=WITH_TESTS)
    assert done.returncode in ([1] if workers else [-signal.SIGSEGV, 0xC0000005])
    assert 'e.py", line 7 in step' in done.stderr


@pytest.mark.ci
def test_a_hang_with_pythons_lock_held_is_named():
    more = "from rlrun.system import faults\nfaults.STALL_SECONDS = 0.5\ntime.sleep(3)"
    done = run_process(
        *write_env("from tests.fragile_envs import hang; hang(4)", more), env=WITH_TESTS
    )
    assert done.returncode == 0 and 'e.py", line 7 in step' in done.stderr


@pytest.mark.ci
def test_a_leak_is_named_and_costs_no_training():
    done = run_process(
        *write_env("while True: KEPT.append(bytes(10**6))"),
        env=WITH_TESTS,
        **limiting("AS", 3 * 10**9),
    )
    assert done.returncode == 1 and "e.py, line 7" in done.stderr
    assert "buffer_size" not in done.stderr and manifest(RUN)["checkpoint_step"] == 24
