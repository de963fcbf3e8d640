"""Hindsight replay, against goals and rewards that can be worked out by hand."""

from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from tests.goal_envs import Line, goal_env
from tests.support import QUICK, build, in_ci, needs, train

HER = (
    "algo={replay:hindsight,hidden:[8],learning_starts:20,batch_size:8,buffer_size:150} "
    "preset=none callbacks=none total_steps=333"
)
NUMBER, ACHIEVED, DESIRED = range(3)  # the columns of a Line's vector


@contextmanager
def sampler_after(*settings):
    with closing(build(HER, *settings)) as run:
        run.learn(run.state.total_steps - 1, keep_open=True)
        sampler = run.parts.algorithm._sampler
        yield lambda: sampler.sample(4000, 0.5, 1), run.parts.buffer


@pytest.mark.sampled
@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("where", ["n_envs=1", "n_envs=3", in_ci("n_envs=3 env.workers=2")])
def test_each_goal_comes_from_the_rows_own_episode_in_a_buffer_that_has_wrapped(strategy, where):
    settings = goal_env("Line", length=7), f"algo.goal_selection_strategy={strategy}", where
    with sampler_after(*settings) as (sample, buffer):
        batch, stored = sample(), buffer.columns.next_vector
    seen, reached = batch.obs["vector"], batch.next_obs["vector"]
    is_new = seen[:, DESIRED] != 100
    assert buffer.time > buffer.length and is_new.mean() == 0.8
    assert (seen[:, DESIRED] == reached[:, DESIRED]).all() and (stored[:, DESIRED] == 100).all()
    assert (batch.reward == (reached[:, ACHIEVED] == reached[:, DESIRED]) - 1).all()
    assert (batch.discount == 0.5).all()

    pairs = {}
    for row in reached[is_new]:
        pairs.setdefault(row[NUMBER], set()).add((row[ACHIEVED], row[DESIRED]))
    expected, found = set(), set()
    for number, its in pairs.items():
        places = stored[stored[:, NUMBER] == number, ACHIEVED]
        allowed = {
            (now, goal)
            for now in places
            for goal in places
            if {"future": goal >= now, "final": goal == places.max(), "episode": True}[strategy]
        }
        assert its <= allowed
        expected |= allowed
        found |= its
    assert found == expected


def test_future_goals_are_equally_likely_and_include_the_step_itself():
    with sampler_after(goal_env("Line", length=4), "total_steps=121") as (sample, _):
        reached = sample().next_obs["vector"][:3200]
    goals = reached[reached[:, ACHIEVED] == 2, DESIRED]
    assert np.bincount(goals.astype(int))[2:] / len(goals) == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize(
    "env", [goal_env("EndingLine", goal=4), goal_env("Line", goal=4, ends=True)]
)
def test_termination_follows_the_new_goal(env):
    with sampler_after(env, "algo.goal_selection_strategy=episode") as (sample, _):
        batch = sample()
    reached = batch.next_obs["vector"]
    is_there = reached[:, ACHIEVED] == reached[:, DESIRED]
    assert ((batch.discount == 0) == is_there).all()
    assert (~is_there & (reached[:, ACHIEVED] == 4)).any()  # it really ended, and now goes on


def test_an_env_that_goes_on_after_success_gets_no_termination():
    with sampler_after(goal_env("Line", goal=3)) as (sample, _):
        assert (sample().discount == 0.5).all()


@pytest.mark.parametrize("crashes", [True, "info"])
@pytest.mark.parametrize("where", ["n_envs=2", in_ci("n_envs=2 env.workers=2")])
def test_a_crash_keeps_its_penalty_and_its_termination(crashes, where):
    with sampler_after(goal_env("EndingLine", crashes=crashes), where) as (sample, _):
        batch = sample()
    reached, crashed = batch.next_obs["vector"], batch.action[:, 0] == 1
    is_there = reached[:, ACHIEVED] == reached[:, DESIRED]
    after_a_crash = -6 if crashes == "info" else is_there - 6
    assert (batch.reward == np.where(crashed, after_a_crash, is_there - 1)).all()
    assert ((batch.discount == 0) == (crashed | is_there)).all() and (crashed & is_there).any()


def test_a_goal_that_moves_a_rule_that_changes_and_an_untidy_method():
    moving = "callbacks.curriculum={attribute:tolerance,start:2.5,final:0.5,steps:300,every:50}"
    with sampler_after(goal_env("Untidy"), moving) as (sample, _):
        batch = sample()
    reached = batch.next_obs["vector"][:3200]
    is_there = reached[:, ACHIEVED] == reached[:, DESIRED]
    assert (batch.reward[:3200] == is_there - 1).all()
    assert ((batch.discount[:3200] == 0) == is_there).all()


def test_a_bonus_that_compute_reward_lacks_is_refused_or_if_rare_pointed_out(warned, monkeypatch):
    class Bonus(Line):
        def step(self, action):
            obs, reward, *flags, info = super().step(action)
            return obs, reward + 10 * info["is_success"], *flags, info

    config = rlrun.Config("dqn").training(replay="hindsight")
    with pytest.raises(rlrun.ConfigError, match="pays 10 on the goal and -1 elsewhere"):
        config.build(lambda: Bonus(goal=2))
    monkeypatch.setattr("rlrun.envs.checks.goals._compare_with_steps", lambda *_: None)
    with config.build(lambda: Bonus(goal=2)) as trainer:
        trainer.learn(5)
    assert any("earned more than compute_reward says" in each for each in warned)


@pytest.mark.parametrize(
    ("settings", "notice"),
    [
        ("algo.n_sampled_goal=2", "no effect without algo.replay=hindsight"),
        ("algo.priority_alpha=1", "no effect without algo.replay=prioritized"),
        ("algo=ppo algo.recurrent_size=8", "no effect without algo.recurrent"),
        ("algo=recurrent_ppo algo.batch_size=4", "algo.batch_size holds sequences to 4 steps"),
    ],
)
def test_a_key_that_has_no_effect_is_pointed_out(cli, settings, notice):
    assert notice in cli("check", *settings.split())[1]


def test_goals_are_normalised_after_relabelling_and_in_every_frame():
    settings = goal_env("Line", goal=9), "normalize={obs:true,reward:true} env.frame_stack=2"
    with sampler_after(*settings) as (sample, buffer):
        batch, scaler = sample(), buffer.obs_scaler
    raw = np.round(batch.next_obs["vector"] / scaler.scale + scaler.shift, 2)
    assert set(raw[:, DESIRED]) == {1, 2, 3, 4, 5, 9} and (raw[:, 2] == raw[:, 5]).all()
    is_there = raw[:, 3 + ACHIEVED] == raw[:, DESIRED]
    assert batch.reward == pytest.approx(
        (is_there - 1) / buffer.reward_scaler.moments.variance**0.5
    )


@pytest.mark.ci
def test_discrete_goals_reach_the_env_as_numbers():
    with sampler_after(goal_env("Bits", n=11, as_number=True)) as (sample, buffer):
        batch = sample()
    achieved, desired = np.split(batch.next_obs["vector"], 2, axis=1)
    assert buffer.packing and (batch.reward == (achieved * desired).sum(axis=1) - 1).all()


@pytest.mark.sampled
@pytest.mark.parametrize(
    "case",
    ["qr_dqn-fast", "discrete_sac-fast", "sac-fast", "td3-torch", "tqc-fast", "crossq-fast"],
)
def test_every_replay_algorithm_takes_it(case):
    env = goal_env("Line", box=case.startswith(("sac", "td3", "tqc", "crossq")))
    settings = "algo.replay=hindsight algo.hidden=[8] total_steps=60 callbacks=none"
    assert train(QUICK[case], env, settings).manifest["n_updates"] == 10


@pytest.mark.ci
def test_it_solves_what_uniform_replay_does_not():
    def success(replay):
        settings = "algo={lr:0.003,gamma:0.9,train_freq:2,target_update_interval:100}"
        run = train(goal_env("Bits", n=10), settings, f"algo.replay={replay} total_steps=1e4")
        return rlrun.evaluate(run.run_dir, episodes=50).successes.mean()

    assert success("hindsight") > 0.9 and success("uniform") < 0.1


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("env=CartPole-v1", "achieved_goal and desired_goal are each one array"),
        (f"{goal_env('Line')} algo.n_steps=3", "needs algo.n_steps=1"),
        (goal_env("Shaped"), "other results when it is asked again"),
        (goal_env("OwnGoal"), "gives the same for any desired_goal"),
        ("env=CartPole-v1 env.vector=true", "it is a vector env"),
        (
            goal_env("Line") + " env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,"
            "min_reward:-50}]",
            "a wrapper changes the rewards",
        ),
    ],
)
def test_what_cannot_be_relabelled_is_refused(cli, settings, message):
    code, _, err = cli(*HER.split(), *settings.split())
    assert code == 2 and message in err and not Path("runs").exists(), err


def test_an_env_without_compute_reward_is_refused():
    class Mute(gym.Env):
        def __init__(self):
            line = Line()
            self.observation_space, self.action_space = line.observation_space, line.action_space
            self.reset, self.step = line.reset, line.step

    with pytest.raises(rlrun.ConfigError, match="no method compute_reward"):
        rlrun.Config("dqn").training(replay="hindsight").build(Mute)


def test_a_key_of_info_that_was_not_stored_is_never_guessed(cli):
    code, _, err = cli(*HER.split(), goal_env("Fickle"))
    assert code == 1 and "has read info['late']" in err


@pytest.mark.ci
def test_check_suggests_it_for_a_goal_env(cli):
    assert "try algo.replay=hindsight" in cli("check", goal_env("Line"))[1]
    assert "try algo=dqn algo.replay=hindsight" in cli("check", "algo=ppo", goal_env("Line"))[1]
    assert "hindsight" not in cli("check", "env=CartPole-v1")[1]


@pytest.mark.ci
@pytest.mark.parametrize(
    ("env", "ends_on_success"),
    [
        pytest.param(
            "algo=dqn env=stable_baselines3.common.envs:BitFlippingEnv env.kwargs.n_bits=3",
            True,
            marks=needs("stable_baselines3"),
        ),
        pytest.param("env=highway_env:parking-v0", None, marks=needs("highway_env")),
        pytest.param(
            "env=gymnasium_robotics:PointMaze_UMaze-v3 env.kwargs.continuing_task=false",
            True,
            marks=needs("gymnasium_robotics"),
        ),
    ],
)
def test_envs_that_others_wrote(env, ends_on_success):
    algo = "" if "algo=" in env else "algo=sac"
    with sampler_after(algo, env, "total_steps=100") as (sample, buffer):
        batch, goals = sample(), buffer.goals
    reached = batch.next_obs["vector"]
    is_there = (goals.achieved(reached) == goals.desired(reached)).all(axis=1)
    assert is_there.any() and np.median(batch.reward[is_there]) > batch.reward.max() - 1e-6
    assert not ends_on_success or (batch.discount[is_there] == 0).all()


@pytest.mark.sampled
@pytest.mark.parametrize("key", ["is_success", "arrived"])
@pytest.mark.parametrize("says_it_never_ends", [True, False])
def test_a_wrapper_that_ends_on_success_ends_relabelled_successes_too(key, says_it_never_ends):
    class Endless(Line):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, {key: info["is_success"]}

    class EndOnSuccess(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = self.env.step(action)
            return obs, reward, info[key], truncated, info

    if says_it_never_ends:
        Endless.compute_terminated = lambda self, achieved_goal, desired_goal, info: False
    config = rlrun.Config("dqn").training(replay="hindsight", batch_size=200, learning_starts=999)
    with config.build(lambda: EndOnSuccess(Endless(goal=4))) as trainer:
        trainer.learn(40)
        batch = trainer._run.parts.algorithm.sample_batch()
    assert ((batch.discount == 0) == (batch.reward == 0)).all() and 0 < batch.discount.mean() < 0.9


def test_compute_terminated_must_not_end_what_goes_on():
    class Boasting(Line):
        def compute_terminated(self, achieved_goal, desired_goal, info):
            return bool(achieved_goal[0] == desired_goal[0])

    with pytest.raises(rlrun.ConfigError, match="after which the env went on"):
        rlrun.Config("dqn").training(replay="hindsight").build(lambda: Boasting(goal=2))
