from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.runs.checkpoint import read_checkpoint
from tests.support import A2C, applied, as_vector, episodes, in_ci, logged, manifest

PLACES = {
    "here": f"{applied('Levels')} env.wrappers=[gymnasium.wrappers.FlattenObservation]",
    "workers": f"{applied('Levels')} env.workers=2",
    "vector": as_vector("Levels", "SameStep"),
    "async": as_vector("Levels", "SameStep", "AsyncVectorEnv"),
}
EVERYWHERE = ["here", "workers", "vector", in_ci("async")]
SHORT = f"{A2C} n_envs=2 total_steps=30 callbacks.eval={{every:10,episodes:1}}"
FOUND = {}


class Calls(rlrun.Callback):
    """Makes one call at step 10, or else in `setup`."""

    every = 10

    def __init__(self, name="set_level", args=(3,), where="train", hook="step"):
        self.name, self.args, self.where, self.hook = name, args, where, hook

    def setup(self, run):
        if self.hook == "setup":
            run.call_envs(self.name, *self.args, where=self.where)

    def on_step(self, run):
        if self.hook == "step" and run.step == 10:
            FOUND["results"] = run.call_envs(self.name, *self.args, where=self.where)
            FOUND["levels"] = run.call_envs("level", where="all")


def calls(cli, settings, **keys):
    given = "".join(f" callbacks.calls.{key}={value}" for key, value in keys.items())
    return cli(*f"{SHORT} {settings} callbacks.calls._target_={__name__}:Calls{given}".split())


def returns():
    return [reward for reward, _ in episodes("runs/x_1")]


@pytest.mark.sampled
@pytest.mark.parametrize("place", EVERYWHERE)
def test_a_call_reaches_training_and_every_later_evaluation(cli, place):
    assert calls(cli, PLACES[place], where="all")[0] == 0
    assert FOUND == {"results": [30, 30, 30], "levels": [3, 3, 3]}
    assert returns() == [5, 5, 15, 15, 15, 15]
    assert logged("runs/x_1", "eval/mean_reward") == {10: 5, 20: 15, 30: 15}


@pytest.mark.parametrize(("where", "levels"), [("train", [3, 3, 1]), ("eval", [1, 1, 3])])
def test_where_picks_the_envs(cli, where, levels):
    assert calls(cli, PLACES["here"], where=where)[0] == 0 and FOUND["levels"] == levels


@pytest.mark.sampled
@pytest.mark.parametrize("place", EVERYWHERE)
def test_a_call_in_setup_comes_before_the_first_episode(cli, place):
    assert calls(cli, f"{PLACES[place]} env.info_keys=[level]", hook="setup")[0] == 0
    assert set(logged("runs/x_1", "rollout/info/level").values()) == {3}


@pytest.mark.sampled
@pytest.mark.parametrize("place", ["here", "workers", "vector"])
def test_the_mask_follows_a_call_at_once(cli, place):
    """The env asserts that each action is legal, and level 0 leaves only one."""
    start = "callbacks.curriculum={attribute:level,start:3,final:3} n_envs=10 total_steps=20"
    assert calls(cli, f"{PLACES[place]} {start}", args="[0]")[0] == 0


def test_best_begins_again_on_a_changed_env_and_later_commands_say_so(cli):
    assert calls(cli, applied("Levels"), args="[0]", where="eval")[0] == 0
    assert logged("runs/x_1", "eval/mean_reward") == {10: 5, 20: 0, 30: 0}
    assert (manifest("runs/x_1")["best_step"], manifest("runs/x_1")["best_mean_reward"]) == (30, 0)
    assert "changed the run's evaluation env, through set_level" in cli("eval", "runs/x_1")[2]
    assert "scores may be of unlike tasks" in cli("compare", "runs", "--json")[2]


def test_reading_the_evaluation_env_leaves_no_trace(cli):
    assert calls(cli, applied("Levels"), name="name", args="[]", where="eval")[0] == 0
    state = read_checkpoint(Path("runs/x_1/checkpoints/last.safetensors"), "evaluator")
    assert FOUND["results"] == ["levels"]
    assert state["evaluator"]["changes"] == {"calls": [], "names": []}


@pytest.mark.sampled
@pytest.mark.parametrize("place", ["here", "workers", "vector"])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "set_levle"}, "no method or attribute 'set_levle'. Did you mean set_level?"),
        ({"name": "level"}, "is no method. To set it, use run.set_env_attr"),
    ],
)
def test_a_mistake_in_setup_is_refused_before_training(cli, place, keys, message):
    code, _, err = calls(cli, PLACES[place], hook="setup", **keys)
    assert code == 2 and message in err and not Path("runs").exists()


def test_a_wrong_where_and_a_missing_evaluation_are_refused(cli):
    code, _, err = calls(cli, applied("Levels"), hook="setup", where="test")
    assert code == 2 and "where must be train or eval or all" in err
    code, _, err = calls(
        cli, f"{applied('Levels')} callbacks.eval=null", hook="setup", where="eval"
    )
    assert code == 2 and "needs callbacks.eval=true" in err


def test_a_stock_env_runs_in_python_for_a_callback_that_calls_it(cli):
    code, _, err = calls(cli, "env=CartPole-v1", name="gravity", args="[]", hook="setup")
    assert code == 0 and "the env runs in Python: a callback calls it" in err


@pytest.mark.ci
def test_workers_take_a_frozen_policy_and_outlive_a_failed_call():
    class Opponent(rlrun.Callback):
        every = 20

        def on_step(self, run):
            with pytest.raises(rlrun.RunError, match="TypeError"):
                run.call_envs("set_level")
            run.set_env_attr("settings.wind.0", run.policy.copy())
            observations = np.random.default_rng(0).normal(size=(50, 2))
            expected = run.policy.act_batch(observations)
            for actions in run.call_envs("settings.wind.0.act_batch", observations):
                np.testing.assert_array_equal(actions, expected)
                FOUND["checked"] = FOUND.get("checked", 0) + 1

    config = rlrun.Config("a2c").set(n_envs=2, total_steps=20, logger="csv")
    config = config.environment("tests.applied_envs:Levels", workers=2)
    FOUND.clear()
    with config.build(callbacks=[Opponent()]) as trainer:
        trainer.learn()
    assert FOUND == {"checked": 2}
