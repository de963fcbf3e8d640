"""Standard Atari preprocessing (Mnih et al., 2015; Machado et al., 2018)."""

import importlib.util
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlrun.envs.making.lookup import ATARI_PACKAGES, Factory
from rlrun.envs.recipe import Recipe
from rlrun.errors import require_extra

FRAME_STACK = 4
EPISODE_STEPS = 27_000  # the emulator's own limit of 108,000 frames

# rlrun stacks frames and clips rewards itself. So a frame is stored once, and scores are true ones.
VECTOR_ARGUMENTS = {"stack_num": 1, "reward_clipping": False}

_FRAMES_A_SECOND = 60
_FIRE = 1  # its place among the actions of a game that has it


def wants_preprocessing(recipe: Recipe, source: EnvSpec | Factory) -> bool:
    """Whether the env gets the usual Atari wrappers."""
    is_ale = isinstance(source, EnvSpec) and str(source.entry_point).startswith("ale_py")
    return is_ale and recipe.atari and recipe.kwargs.get("obs_type") != "ram"


class FireToStart(gym.Wrapper[Any, Any, Any, Any]):
    """Presses FIRE after a reset and after each lost life, as Stable-Baselines3 does. Some games
    wait for that, and would stall under a policy that has not learned it."""

    def reset(self, **arguments: Any) -> Any:
        self.env.reset(**arguments)
        observation, _, terminated, truncated, info = self.env.step(_FIRE)
        if terminated or truncated:
            observation, info = self.env.reset()
        self._lives = info["lives"]
        return observation, info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info["lives"] < self._lives and not (terminated or truncated):
            observation, more, terminated, truncated, info = self.env.step(_FIRE)
            reward = float(reward) + float(more)
        self._lives = info["lives"]
        return observation, reward, terminated, truncated, info


def make_preprocessed(spec: EnvSpec, kwargs: dict[str, Any], fire: bool) -> gym.Env[Any, Any]:
    """Up to 30 no-ops at reset, 4 frames a step with max-pooling, 84x84 in grey."""
    require_extra("Atari preprocessing", "atari", ATARI_PACKAGES, "cv2")
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # no banner for each env
    # The wrapper skips the frames, because it needs the last two to pool over.
    env: Any = gym.make(spec, disable_env_checker=True, **kwargs | {"frameskip": 1})
    is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
    meanings = env.unwrapped.get_action_meanings() if is_discrete else ["NOOP"]
    no_ops = 30 if meanings[0] == "NOOP" else 0  # Backgammon has no such action
    env = gym.wrappers.AtariPreprocessing(env, no_ops, frame_skip=kwargs.get("frameskip", 4))
    return FireToStart(env) if fire and meanings[_FIRE : _FIRE + 1] == ["FIRE"] else env


def steps_a_second(env: gym.Env[Any, Any]) -> float | None:
    """Of game time, for an ALE env. Its metadata says 30, however many frames a step skips."""
    core: Any = env.unwrapped
    if not type(core).__module__.startswith("ale_py."):
        return None
    skipped = env.get_wrapper_attr("frame_skip") if env.has_wrapper_attr("frame_skip") else 1
    return _FRAMES_A_SECOND / skipped / float(np.mean(core._frameskip))


def learning_signal(reward: Any, lives_before: Any, lives: Any) -> tuple[Any, Any]:
    """What the learner sees, for one env or an array of them: the reward's sign, and whether a
    lost life ends the return. The game goes on, and its true score is what gets reported."""
    return np.sign(reward), lives < lives_before
