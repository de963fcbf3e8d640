"""From a PettingZoo env to the Gymnasium env that stands for it."""

import sys
import warnings
from dataclasses import replace
from typing import Any

import gymnasium as gym

from rlrun.envs.games.joint import JointEnv
from rlrun.envs.games.seat import SeatEnv
from rlrun.envs.recipe import EVERY_AGENT, Recipe
from rlrun.errors import ConfigError


def is_game(env: Any) -> bool:
    """Without importing PettingZoo, which any such env has done already."""
    library = sys.modules.get("pettingzoo")
    return library is not None and isinstance(env, library.AECEnv | library.ParallelEnv)


def as_gymnasium_env(game: Any, recipe: Recipe) -> gym.Env[Any, Any]:
    """A parallel env is seen from one seat too, except when a team trains."""
    from pettingzoo import ParallelEnv
    from pettingzoo.utils import parallel_to_aec

    if not is_game(game):
        raise ConfigError("The wrappers of a PettingZoo env must be PettingZoo's, not Gymnasium's.")
    if not isinstance(game, ParallelEnv):
        return SeatEnv(game, recipe, is_parallel=False)
    # It checks what PettingZoo's converter takes for granted.
    joint = JointEnv(game, replace(recipe, fixed={}))
    if recipe.opponent == EVERY_AGENT:
        return joint
    with warnings.catch_warnings(action="ignore"):  # of a missing render_mode
        return SeatEnv(parallel_to_aec(game), recipe, is_parallel=True)
