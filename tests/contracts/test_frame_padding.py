"""`env.frame_padding` fills an episode's first stacks alike wherever frames are stacked."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlrun
from tests.support import assert_same_run, in_ci, needs, train

DQN = "algo=dqn algo={hidden:[4],learning_starts:4,buffer_size:50} callbacks=none total_steps=9"
PADDED = f"{DQN} env={__name__}:Clock env.frame_stack=3 env.frame_padding=[7]"


class Clock(gym.Env):
    """Shows 1, 2, 3 and at last 4, as a number and as a picture."""

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (8, 8, 1), np.uint8), time=spaces.Box(0, 9, (1,))
    )
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.t += 1
        obs = {"picture": np.full((8, 8, 1), self.t, np.uint8), "time": np.float32([self.t])}
        return obs, 0.0, False, self.t == 4, {}


def clocks(num_envs):
    return gym.vector.SyncVectorEnv([Clock] * num_envs)


@pytest.mark.parametrize(
    "more", ["", f"env={__name__}:clocks env.vector=true", "data=a.npz", in_ci("env.workers=1")]
)
def test_the_buffer(more):
    arrays = {"actions": [0] * 3, "rewards": [0] * 3, "terminations": [0] * 3}
    for prefix, times in (("", np.uint8([1, 2, 3])), ("next_", np.uint8([2, 3, 4]))):
        arrays[f"{prefix}observations.time"] = times
        arrays[f"{prefix}observations.picture"] = np.tile(times[:, None, None], (1, 8, 8))
    np.savez("a.npz", **arrays)
    found = train(PADDED, more).parts.buffer.transitions(np.arange(3), gamma=1)
    assert found.obs["vector"].tolist() == [[7, 7, 1], [7, 1, 2], [1, 2, 3]]
    assert found.obs["image0"][..., 0, 0].tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 3]]
    assert found.next_obs["image0"][..., 0, 0].tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]


def test_a_player_a_resume_and_a_warm_start(cli):
    whole, part = train(PADDED).run_dir, train(PADDED, "total_steps=7 schedule_steps=9").run_dir
    assert cli("resume", part, "total_steps=9")[0] == 0
    assert_same_run(whole, part)
    player = rlrun.load(train(DQN, f"env={__name__}:Clock init_from={whole}").run_dir).start()
    player.act(Clock().reset()[0])
    assert player.state_dict()["stack"]["vector"].tolist() == [7, 7, 1]


@needs("onnxruntime")
def test_an_export_is_verified(cli):
    assert cli("export", train(PADDED).run_dir)[0] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("env.frame_padding=[1,2]", "needs 1 numbers"),
        ("env=FrozenLake-v1", "no blank frame"),
        ("env=tests.goal_envs:Line env.frame_padding=zeros algo.replay=hindsight", "hindsight"),
        pytest.param(
            "env=tests.game_envs:Relay env.frame_padding=zeros",
            "PettingZoo",
            marks=needs("pettingzoo"),
        ),
    ],
)
def test_what_cannot_use_it_is_refused(cli, settings, message):
    code, _, err = cli(*f"{PADDED} {settings}".split())
    assert code == 2 and message in err and "env.frame_padding" in err
