import json
from pathlib import Path

import pytest

import rlrun
from tests.support import BACKENDS, episodes, logged, manifest, tiny, train


class Spy(rlrun.Callback):
    every = 30

    def __init__(self, stop_in: str | None = None):
        self.calls, self.stop_in = [], stop_in

    def note(self, hook, run):
        self.calls.append(f"{hook}@{run.step}")
        Path("calls.json").write_text(json.dumps(self.calls))
        if hook == self.stop_in:
            run.stop(f"asked in {hook}")

    def on_start(self, run):
        self.note("start", run)

    def on_step(self, run):
        run.log({"mine/twice": 2 * run.step})
        self.note("step", run)

    def before_eval(self, run):
        self.note("before", run)

    def after_eval(self, run, result):
        self.note("after", run)

    def on_new_best(self, run, result):
        assert (run.directory / "checkpoints/best.safetensors").exists() and result.mean_reward == 5
        self.note("best", run)

    def on_end(self, run):
        self.note("end", run)


SPY = (
    tiny("Counter"),
    f"callbacks.spy._target_={__file__}:Spy total_steps=70 callbacks.eval.every=40",
)


def test_hooks_fire_in_order():
    run = train(*SPY).run_dir
    assert " ".join(json.loads(Path("calls.json").read_text())) == (
        "start@0 step@30 before@40 best@40 after@40 step@60 before@70 after@70 end@70"
    )
    assert manifest(run)["best_step"] == 70  # a tie is kept, but is no new best
    assert logged(run, "mine/twice") == {30: 60, 60: 120}


@pytest.mark.parametrize(
    ("hook", "step"), [("start", 0), ("step", 30), ("before", 40), ("best", 40), ("after", 40)]
)
def test_any_hook_can_stop_the_run(hook, step):
    run = train(*SPY, f"callbacks.spy.stop_in={hook}").run_dir
    found = manifest(run)
    assert (found["status"], found["step"], found["stop_reason"]) == (
        "stopped",
        step,
        f"asked in {hook}",
    )
    assert logged(run, "eval/mean_reward") == {step: 5}
    assert (run / "checkpoints/last.safetensors").exists()


@pytest.mark.parametrize(
    ("setting", "step", "reason"),
    [
        ("stop_on_reward.threshold=5", 10, "reached the threshold 5"),
        ("stop_on_reward.threshold=5.1", 100, None),
        ("stop_on_plateau.patience=3", 40, "no improvement in 3 evaluations"),
        ("stop_on_plateau={patience:2,min_evals:5}", 70, "no improvement in 2 evaluations"),
        ("stop_on_episodes.episodes=7", 35, "reached 7 training episodes"),
    ],
)
def test_stopping_rules(setting, step, reason):
    run = train(tiny("Counter"), f"total_steps=100 callbacks.eval.every=10 callbacks.{setting}")
    assert run.manifest["step"] == step
    assert run.manifest["status"] == ("stopped" if reason else "finished")
    assert (reason or "") in (run.manifest["stop_reason"] or "")


@pytest.mark.ci
def test_the_default_threshold_is_the_envs_own(cli):
    assert cli("callbacks=until_solved", "name=x")[0] == 0
    assert "threshold 475" in manifest("runs/x_1")["stop_reason"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_episode_limit_is_exact(backend):
    run = train(f"backend={backend} callbacks=none callbacks.stop_on_episodes.episodes=9")
    lengths = [length for _, length in episodes(run.run_dir)]
    assert len(lengths) == 9 and run.manifest["step"] == sum(lengths)


@pytest.mark.sampled
@pytest.mark.parametrize("env", ["env=CartPole-v1", tiny("Slow")])
def test_a_time_limit_ends_a_run_that_has_no_other_pause(env):
    run = train(
        env, "total_steps=1e12 log_every=1e12 callbacks=none callbacks.stop_on_time.seconds=0.2"
    )
    assert "time limit" in run.manifest["stop_reason"] and run.manifest["wall_seconds"] >= 0.2
