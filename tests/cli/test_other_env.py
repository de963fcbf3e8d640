"""`rlrun eval`, `video` and `export` on another set-up of the env."""

import json
from pathlib import Path

import pytest

import rlrun
from tests.support import A2C, applied, files_of, needs, tiny

RUN, REPLAYED = "runs/x_1", "the very episodes that picked this checkpoint"
SHORT = f"{A2C} total_steps=20 callbacks.eval.episodes=3"


@pytest.fixture
def split(cli):
    data = "env.kwargs.prices=[1,1] env.eval_kwargs.prices=[2,2]"
    clip = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:5}]"
    assert cli(*f"{SHORT} {applied('Series')} {data} {clip}".split())[0] == 0


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("override", "reward"),
    [
        ("env.kwargs.prices=[3,3,3]", 9),
        ("env.eval_kwargs.prices=[3,3,3]", 9),
        ("env.kwargs={prices:[9]}", 5),
        ("env.wrappers.0.max_reward=0.5", 1),
        ("env.max_episode_steps=1", 2),
        (f"{tiny('Counter')} env.kwargs.length=7", 7),
    ],
)
def test_an_override_wins_and_leaves_the_run_untouched(cli, split, override, reward):
    before = files_of(RUN)
    code, out, err = cli("eval", RUN, "--json", *override.split())
    assert code == 0 and json.loads(out)["mean_reward"] == reward and REPLAYED not in err
    assert files_of(RUN) == before


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo.lr=1", "Only env. keys"),
        ("env.kwarg.prices=[1]", "Did you mean env.kwargs?"),
        ("env.kwargs.price=[1]", "Did you mean env.kwargs.prices?"),
        ("env.wrappers.1.max_reward=1", "that list has 1 items"),
        ("env.frame_stack=2", "the policy takes env.frame_stack=1"),
        ("env=Pendulum-v1", "the policy's actions are Discrete"),
        ("test", "not of the form key=value"),
    ],
)
def test_a_bad_override_is_refused(cli, split, override, message):
    code, _, err = cli("eval", RUN, override)
    assert code == 2 and message in err, err


def test_fixed_data_gets_a_warning_for_the_checkpoint_that_it_picked(cli, split):
    assert REPLAYED in cli("eval", RUN)[2]
    assert REPLAYED in cli("eval", RUN, "env.kwargs.prices=[2,2]")[2]
    assert cli("resume", RUN, "total_steps=40", "callbacks.checkpoint.keep=2")[0] == 0
    code, _, err = cli("eval", RUN, "--checkpoint", "step_20")  # the later of two equals is best
    assert code == 0 and REPLAYED not in err
    assert REPLAYED not in cli("eval", RUN, "env.kwargs.prices=[1,3]")[2]  # the same score


def test_equal_scores_on_new_episodes_get_no_warning_but_the_runs_own_seed_does(cli):
    assert cli(*f"{SHORT} env=CartPole-v1 env.max_episode_steps=4".split())[0] == 0
    assert REPLAYED not in cli("eval", RUN)[2]
    assert REPLAYED in cli("eval", RUN, "--seed", 0)[2]


@needs("imageio_ffmpeg")
@needs("onnxruntime")
def test_a_video_and_an_export_of_another_env_go_beside_the_run(cli):
    assert cli(*f"{SHORT} env=CartPole-v1".split())[0] == 0
    before = files_of(RUN)
    assert "3 steps" in cli("video", RUN, "env.max_episode_steps=3")[1]
    assert "Verified" in cli("export", RUN, "env.kwargs.sutton_barto_reward=true")[1]
    assert files_of(RUN) == before
    assert sorted(path.name for path in Path().iterdir()) == ["runs", "x_1.mp4", "x_1.onnx"]


def test_sample_plays_as_the_python_function_does(cli):
    assert cli(*SHORT.split())[0] == 0
    greedy, sampled = (json.loads(cli("eval", RUN, "--json", *f)[1]) for f in ([], ["--sample"]))
    expected = rlrun.evaluate(RUN, episodes=3, deterministic=False).mean_reward
    assert greedy["mean_reward"] != sampled["mean_reward"] == expected
