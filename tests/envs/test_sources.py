"""Envs from the user's own code, and from the extras."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from rlrun.assemble.plan import make_plan
from tests import tiny_envs
from tests.support import configure, episodes, logged, needs, run_process, tiny, train


@pytest.mark.parametrize(
    "env", ["mine:Mine-v0", "mine:Counter", "./mine.py:Counter", "mine.py:make"]
)
@pytest.mark.ci
def test_a_users_env_trains_and_is_found_again_from_another_folder(tmp_path, env):
    shutil.copy(tiny_envs.__file__, "mine.py")
    with Path("mine.py").open("a") as file:
        file.write(
            "\ngym.register('Mine-v0', Counter, max_episode_steps=2)\n"
            "make = lambda **k: Counter(**k)"
        )
    settings = "env.kwargs={reward:3,length:9} env.max_episode_steps=4 total_steps=8 name=x"
    assert run_process(f"env={env}", *settings.split()).returncode == 0
    assert episodes("runs/x_1") == [(12, 4)] * 2
    (elsewhere := tmp_path / "elsewhere").mkdir()
    scored = run_process("eval", tmp_path / "runs/x_1", "--json", cwd=elsewhere)
    assert json.loads(scored.stdout)["mean_reward"] == 12


@pytest.mark.parametrize(
    ("env", "module", "command"),
    [
        ("ALE/Pong-v5", "ale_py", "pip install ale-py"),
        ("MiniGrid-Empty-5x5-v0", "minigrid", "pip install minigrid"),
        ("LunarLander-v3", "gymnasium.envs.box2d.lunar_lander", 'pip install "gymnasium[box2d]"'),
        ("Hopper-v5", "gymnasium.envs.mujoco.hopper_v5", 'pip install "gymnasium[mujoco]"'),
    ],
)
def test_a_missing_extra_gets_its_install_command(cli, monkeypatch, env, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    code, _, err = cli("algo=ppo", f"env={env}")
    assert code == 2 and command in err


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param("algo=ppo algo.n_steps=32 env=LunarLander-v3", marks=needs("Box2D")),
        pytest.param("algo=ppo algo.n_steps=32 env=MiniGrid-Empty-5x5-v0", marks=needs("minigrid")),
        pytest.param("algo=sac algo.learning_starts=60 env=HalfCheetah-v5", marks=needs("mujoco")),
        "algo=maskable_ppo algo.n_steps=32 env=Taxi-v4",
        "algo=pg algo.n_steps=32 env=Blackjack-v1",
    ],
)
def test_real_envs_train(settings):
    trainer = train(settings, "total_steps=64 callbacks.eval={episodes:1,max_steps:20}")
    assert trainer.manifest["n_updates"] > 0 and logged(trainer.run_dir, "eval/mean_reward")


@needs("ale_py")
def test_atari_learns_from_signs_and_lives_and_reports_whole_games():
    settings = "callbacks=none callbacks.stop_on_episodes.episodes=1 algo.learning_starts=1e6"
    trainer = train("env=ALE/SpaceInvaders-v5 algo.buffer_size=5000", settings)
    buffer, ((score, length),) = trainer.parts.buffer, episodes(trainer.run_dir)
    columns = buffer.columns
    assert set(columns.reward) == {0, 1} and score >= 5 * columns.reward.sum()
    assert (columns.terminated.sum(), columns.ended.sum(), length) == (3, 1, buffer.time)
    frames = buffer.observations(np.array([5]))["image0"]
    assert frames.shape == (1, 4, 84, 84) and frames.dtype == np.uint8


@needs("ale_py")
def test_a_million_atari_transitions_fit_in_8_gb(monkeypatch):
    monkeypatch.setattr("rlrun.system.limits.available_bytes", lambda: 8 * 10**9)
    plan = make_plan(configure("env=ALE/Pong-v5 algo.buffer_size=1e6"))
    assert 84 * 84 * 10**6 < plan.bytes_needed["algo.buffer_size"] < 7.2e9


@pytest.mark.ci
def test_check_reports_and_trains_nothing(cli, tmp_path):
    code, out, err = cli("check", "env=Taxi-v4", "algo.buffer_size=1000")
    assert code == 0 and "Warning" not in err and not list(tmp_path.iterdir())
    for fact in (
        "Discrete(500)",
        "Discrete(6)",
        'Masking actions with info["action_mask"]',
        'info["is_success"]: not given',
        "Backend: fast",
        "MB of",
    ):
        assert fact in out


@pytest.mark.ci
def test_check_finds_faults(cli, monkeypatch):
    code, _, err = cli("check", tiny("Faulty"), "env.kwargs.fault=reward")
    assert code == 1 and "at step 29: the reward is inf" in err
    assert "no step limit" in cli("check", tiny("Counter"), "env.kwargs.ending=never")[2]
    unseeded = np.random.default_rng()
    monkeypatch.setattr(tiny_envs.Counter, "observe", lambda _: -unseeded.random(1, "f"))
    err = cli("check", tiny("Counter"))[2]
    assert "runs will not repeat" in err and "outside its space's bounds" in err


SLOPPY = """
import gymnasium as gym, numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple

class Sloppy(gym.Env):
    observation_space = Dict(a=Box(0, 1, (1,)), b=Tuple([Discrete(2), Box(0, 1, (1,), int)]))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        return dict(a=[0.5], b=(0, [1])), {}

    def step(self, action):
        return dict(a=[0.5], b=(0, [1])) | CHANGE, 0, True, False, {"is_success": True}

class OldStep(Sloppy):
    def step(self, action):
        return self.reset()[0], 0, True, {}

class OldReset(Sloppy):
    def reset(self):
        return {}
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("{}", None),
        ("dict(a=np.ones(1))", "['a'] is float64, and its space says float32"),
        ("dict(a=0.5)", "['a'] has shape (), and its space says (1,)"),
        ("dict(a=[1.5])", "['a'] held 1.5, outside its space's bounds of 0 and 1"),
        ("dict(b=(0, np.ones(1)))", "['b'][1] is float64, and its space says int64"),
        ("dict(b=(1.0, [1]))", "['b'][0] was 1.0, which is not in Discrete(2)"),
        ("dict(c=1)", "['c'] is not in observation_space, so no network sees it"),
    ],
)
def test_check_names_the_entry_that_differs_from_its_space(cli, change, expected):
    Path("sloppy.py").write_text(SLOPPY.replace("CHANGE", change))
    code, out, err = cli("check", "env=sloppy.py:Sloppy", "preset=none")
    assert code == 0 and "true in 1000 of 1000 episodes" in out
    assert err == (f"Warning: The observation{expected}.\n" if expected else "")


@pytest.mark.parametrize("command", ["check", "check env.max_episode_steps=9", "total_steps=5"])
@pytest.mark.parametrize(
    ("name", "expected"), [("OldStep", "terminated, truncated"), ("OldReset", "seed=None")]
)
def test_an_env_for_the_old_gym_is_told_what_to_change(cli, command, name, expected):
    Path("old.py").write_text(SLOPPY)
    code, _, err = cli(*command.split(), f"env=old.py:{name}")
    assert code != 0 and expected in err and "Traceback" not in err


def test_a_rollout_length_given_to_a_replay_algorithm_is_pointed_out(cli):
    assert "not a rollout's length" in cli("check", "algo=dqn", "algo.n_steps=256")[1]
    assert "rollout" not in cli("check", "algo=ppo", "algo.n_steps=256")[1] + cli("check")[1]


def test_a_factorys_own_limit_is_replaced_and_each_env_has_its_own_kwargs():
    Path("mine.py").write_text(
        "import gymnasium as gym\n"
        "def make(items):\n"
        "    assert items.pop() == 1\n"
        "    return gym.make('MountainCar-v0')\n"
    )
    settings = "env=mine.py:make env.kwargs.items=[1] env.max_episode_steps=210 callbacks=none"
    assert episodes(train(settings, "n_envs=2 total_steps=420").run_dir) == [(-210, 210)] * 2
