"""Standard Atari preprocessing (Mnih et al., 2015; Machado et al., 2018)."""

import importlib.util
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlrun.envs.lookup import ATARI_PACKAGES, Factory
from rlrun.envs.recipe import Recipe
from rlrun.errors import missing_extra

FRAME_STACK = 4
EPISODE_STEPS = 27_000  # the emulator's own limit of 108,000 frames


def wants_preprocessing(recipe: Recipe, source: EnvSpec | Factory) -> bool:
    is_ale = isinstance(source, EnvSpec) and str(source.entry_point).startswith("ale_py")
    return is_ale and recipe.atari and recipe.kwargs.get("obs_type") != "ram"


def make_preprocessed(spec: EnvSpec, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    """Up to 30 no-ops at reset, 4 frames a step with max-pooling, 84x84 in grey."""
    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Atari preprocessing", "atari", ATARI_PACKAGES)
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # no banner for each env
    # The wrapper skips the frames, because it needs the last two to pool over.
    env = gym.make(spec, disable_env_checker=True, **kwargs | {"frameskip": 1})
    return gym.wrappers.AtariPreprocessing(env, frame_skip=kwargs.get("frameskip", 4))


def learning_signal(reward: float, lives_before: int, lives: int) -> tuple[float, bool]:
    """What the learner sees: the reward's sign, and a lost life as the end of the return.
    The game goes on, and its true score is what gets reported."""
    return float(np.sign(reward)), lives < lives_before
