from pathlib import Path

import gymnasium as gym
import pytest

import rlrun
from rlrun.callbacks import Curriculum, Evaluate
from tests.applied_envs import Levels
from tests.support import A2C, applied, episodes, logged, manifest

SHORT = f"{A2C} {applied('Levels')} total_steps=40 callbacks.eval={{every:10,episodes:1}}"
STAGES = "attribute:level,stages:[1,2,3]"


def train(cli, curriculum, more=""):
    code, _, err = cli(*f"{SHORT} callbacks.curriculum={{{curriculum}}} {more}".split())
    assert code == 0, err
    return err, [reward for reward, _ in episodes("runs/x_1")]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("keys", "levels"),
    [
        ("start:0.0,final:2.0,steps:20", [0, 0.5, 1, 1.5, 2, 2, 2, 2]),
        ("start:0.0,final:2.0", [0, 0.5, 1, 1.5, 2, 2, 2, 2]),
        ("start:0,final:3,steps:25", [0, 1, 1, 2, 2, 3, 3, 3]),
        ("start:1.0,final:16,steps:20,schedule:exponential", [1, 2, 4, 8, 16, 16, 16, 16]),
    ],
)
def test_a_schedule(cli, keys, levels):
    _, returns = train(cli, f"attribute:level,every:5,{keys}")
    assert returns == pytest.approx([5 * level for level in levels])
    assert logged("runs/x_1", "curriculum/level")[10] == pytest.approx(levels[2])
    assert set(logged("runs/x_1", "eval/mean_reward").values()) == {5}


def test_a_stage_is_passed_by_its_own_score_while_evaluation_stays_on_the_task(cli):
    err, returns = train(cli, f"{STAGES},threshold:[5,11]", "env.kwargs.level=3")
    assert returns == [5, 5, 10, 10, 10, 10, 10, 10]
    assert logged("runs/x_1", "curriculum/level_score") == {10: 5, 20: 10, 30: 10, 40: 10}
    assert set(logged("runs/x_1", "eval/mean_reward").values()) == {15}
    assert "level is 2 from step 10, since mean_reward at 1 was 5" in err
    assert "evaluation stays" not in err and manifest("runs/x_1")["eval_env_changes"] == []


def test_one_stage_at_a_time_by_a_key_of_info_through_a_method(cli):
    keys = "attribute:set_level,stages:[1,2,3],threshold:1,metric:info/level"
    _, returns = train(cli, keys, "env.info_keys=[level]")
    assert returns == [5, 5, 10, 10, 15, 15, 15, 15]


def test_evaluation_may_follow(cli):
    train(cli, "attribute:level,stages:[3,2,1],threshold:10,where:all")
    assert logged("runs/x_1", "eval/mean_reward") == {10: 15, 20: 10, 30: 5, 40: 5}
    assert manifest("runs/x_1")["best_step"] == 40


def test_an_evaluation_that_is_not_of_the_last_stage_is_pointed_out(cli):
    err, _ = train(cli, f"{STAGES},threshold:5")
    assert "ends at level=3, and evaluation stays at level=1" in err


def test_a_compiled_env_is_moved_through_its_params(cli):
    keys = "attribute:params.0,stages:[2,4],threshold:10"
    assert train(cli, keys, applied("CompiledLevels"))[1] == [10, 10] + [20] * 6


def test_two_curricula_from_python():
    first = Curriculum(attribute="level", stages=[1, 2], threshold=0)
    second = Curriculum(attribute="settings.wind.1", start=0, final=8, steps=8, every=4)
    config = rlrun.Config("a2c").set(total_steps=8, log_every=4, logger="csv", preset="none")
    with config.build(Levels, [first, second, Evaluate(every=8)]) as trainer:
        trainer.learn()
    assert logged(trainer.run_dir, "curriculum/settings.wind.1") == {4: 4, 8: 8}


@pytest.mark.parametrize(
    ("keys", "more", "message"),
    [
        ("attribute:levle,start:0,final:1", "", "Did you mean level?"),
        ("attribute:settings.wnd,start:0,final:1", "", "Did you mean wind?"),
        ("attribute:name,start:0,final:1", "", "name cannot be set"),
        ("attribute:mood,start:0,final:1", "", "reset() overwrites mood"),
        ("attribute:set_actions,stages:[4,5],threshold:1", "", "changed the env's actions"),
        ("attribute:level,stages:[1,hard],threshold:1", "", "With level=hard, the env fails"),
        ("attribute:level,start:0", "", "needs either `start` and `final`"),
        ("attribute:level,start:0,final:1,schedule:exponential", "", "cannot reach 0"),
        ("attribute:t,start:0,final:1", "", "overwrites t"),
        ("attribute:set_whole_level,start:1,final:3", "", "set integer=true"),
        (f"{STAGES},threshold:1", "callbacks.eval.every=50", "after the run's end"),
        (STAGES, "", "needs a `threshold`"),
        (f"{STAGES},threshold:[1,2,3]", "", "a list of 2"),
        (f"{STAGES},threshold:1,steps:5", "", "Drop its `steps`"),
        (f"{STAGES},threshold:1,metric:reward", "", "Did you mean mean_reward?"),
        (f"{STAGES},threshold:1,metric:info/x", "", "Add it to env.info_keys"),
        (f"{STAGES},threshold:1", "callbacks.eval=null", "needs evaluations"),
        (f"{STAGES},threshold:1,where:all", "callbacks.stop_on_plateau=true", "an earlier task"),
        (f"{STAGES},threshold:1", applied("CompiledLevels"), "reads only its params"),
    ],
)
def test_a_curriculum_that_cannot_work_is_refused(cli, keys, more, message):
    code, _, err = cli(*f"{SHORT} callbacks.curriculum={{{keys}}} {more}".split())
    assert code == 2 and message in err and not Path("runs").exists(), err


def test_a_method_gets_whole_numbers_when_asked(cli):
    _, returns = train(
        cli, "attribute:set_whole_level,every:5,start:0,final:3,steps:25,integer:true"
    )
    assert returns == [0, 5, 5, 10, 10, 15, 15, 15]


class Forwarding(gym.Wrapper):
    def __getattr__(self, name):
        return getattr(self.env, name)


def test_a_wrapper_that_forwards_attributes_does_not_swallow_the_value():
    config = rlrun.Config("a2c").set(total_steps=10, logger="csv", preset="none")
    curriculum = Curriculum(attribute="level", start=2, final=2)
    with config.build(lambda: Forwarding(Levels()), [curriculum]) as trainer:
        trainer.learn()
    assert [reward for reward, _ in episodes(trainer.run_dir)] == [10, 10]


def test_an_object_that_evaluation_shares_is_refused_and_left_as_it_was():
    settings = {"wind": [7.0, 7.0]}

    def make():
        env = Levels()
        env.settings = settings
        return env

    curriculum = Curriculum(attribute="settings.wind.0", stages=[1, 2], threshold=0)
    with pytest.raises(rlrun.ConfigError, match="share the object"):
        rlrun.Config("a2c").build(make, [curriculum])
    assert settings == {"wind": [7.0, 7.0]}
