"""One Gymnasium env, with all that it returns copied, checked and encoded."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from rlrun.core.seeding import derive_seed
from rlrun.envs.calls import Call, apply, check_actions_unchanged
from rlrun.envs.episodes import (
    FIRST_KEY,
    LENGTH,
    RETURN,
    SUCCESS,
    Episode,
    EpisodeTracker,
    reduce_numbers,
)
from rlrun.envs.games.seat import SeatEnv
from rlrun.envs.interface import (
    REJECTED,
    close_env,
    explaining_pygame,
    one_number,
    reset_env,
    step_env,
)
from rlrun.envs.making import atari
from rlrun.envs.making.lookup import find_env
from rlrun.envs.making.raw_scores import RAW_REWARD
from rlrun.envs.making.single import is_well_known, make_env
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.spaces.masks import ITEMS, check_mask
from rlrun.spaces.observations import LARGEST_FLOAT32, Obs
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.sandbox import Sandbox

_PLAIN_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64])
_KEYS_THAT_ARE_READ = frozenset(["is_success", "regret", "action_mask", REJECTED, RAW_REWARD])


class CheckedEnv:
    """`obs` and `mask` describe the current state. Nothing here resets by itself.

    The env lives in a sandbox. `seed` seeds the global generators for its constructor, and a
    seeded reset seeds them again. After a step, `stored_numbers` are those of the `stored_keys`.
    """

    obs: Obs
    mask: np.ndarray | None = None
    is_valid = True  # whether the latest step counts; a log rejects some
    given: Any  # the observation as the env gave it
    stored_numbers: list[float]

    def __init__(
        self,
        recipe: Recipe,
        spaces: Spaces,
        seed: int,
        render_mode: str | None = None,
        stored_keys: Sequence[str] = (),
    ) -> None:
        self.sandbox = Sandbox(derive_seed(seed, "constructor"))
        with self.sandbox:
            self.env = make_env(recipe, render_mode)
        self.seat = core if isinstance(core := self.env.unwrapped, SeatEnv) else None
        self.is_well_known = is_well_known(recipe, self.env)
        # Such an env touches nothing of the process as it runs, and a sandbox would slow it down.
        self.running = nullcontext() if self.is_well_known else self.sandbox
        self.spaces = spaces
        self._encode = spaces.observations.encode
        self._decode = spaces.actions.decode
        self._is_atari = atari.wants_preprocessing(recipe, find_env(recipe.id, recipe.vector))
        is_plain = not (spaces.mask or self._is_atari or spaces.observations.stack > 1)
        self._plain_layouts = spaces.observations.plain_layouts if is_plain else ()
        self._expects_masks = recipe.mask == "auto"
        self._tracker = EpisodeTracker(1, recipe.reductions, stored_keys)
        self._reader = self._tracker.reader if self._tracker.reader.keys else None
        self._totals: Any = self._tracker.totals[0].data  # which is quicker to index than an array
        self.regret: float | None = None  # summed over all episodes, if the env reports it

    @property
    def episode(self) -> Episode:
        """The current episode so far, in the env's own rewards."""
        episode = self._tracker.episode(self._totals.tolist())
        if self.seat:
            episode.game, episode.role = self.seat.result, self.seat.role
        return episode

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._tracker.begin(0)
        with self.running if seed is None else self.sandbox:
            if seed is not None:
                self.sandbox.seed(seed)
            observation, info = reset_env(self.env, seed, options)
            self.obs = self.spaces.observations.first_stack(self._encode(observation))
            self._read_mask(observation, info, terminated=False, ended=False)
        self.given = observation
        self._lives = info.get("lives", 0)
        if self._reader:
            self._tracker.begin(0, self._reader.numbers(info))

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        """Returns the reward to learn from, whether the return ends here, and whether the
        episode does. A time limit ends the episode but not the return."""
        with self.running:
            return self._take_in(step_env(self.env, self._decode(action)))

    def step_into(self, action: Any, row: "Row") -> tuple[float, bool, bool]:
        """As `step`, for an action in the env's own units. What it sees next is put in `row`.

        Call it inside `running`. The usual step goes there directly, and `obs` is then that row's
        memory. Anything else, whether right or wrong, is left to the full checks.
        """
        observation, reward, terminated, truncated, info = result = step_env(self.env, action)
        if not (
            type(observation) is np.ndarray
            and (observation.shape, observation.dtype) in self._plain_layouts
            and type(reward) in _PLAIN_NUMBERS
            and math.hypot(reward, *observation.tolist()) < LARGEST_FLOAT32  # so none is NaN
            and (not info or _KEYS_THAT_ARE_READ.isdisjoint(info))
        ):
            outcome = self._take_in(result)
            row.write(self)
            return outcome
        row.vector[...] = observation
        self.obs, self.given = row.obs, observation
        self._totals[RETURN] += (reward := float(reward))
        self._totals[LENGTH] += 1
        self.is_valid = True
        if self._reader:
            self._take_numbers(self._reader.numbers(info))
        return reward, bool(terminated), bool(terminated or truncated)

    def call(self, call: Call) -> list[Any]:
        """A call may change which actions are legal, so a method's mask is read again."""
        with self.sandbox:
            results = apply(call, self.env)
            check_actions_unchanged(call, self.env.action_space, self.spaces)
            if self.mask is not None and self.spaces.mask and self.spaces.mask.place == "method":
                self._read_mask(None, {}, terminated=False, ended=False)
        return results

    def random_action(self, rng: np.random.Generator) -> np.ndarray:
        """A legal one."""
        actions, mask = self.spaces.actions, None if self.mask is None else self.mask[None]
        return actions.random(rng.random((1, actions.size)), mask)[0]

    def render(self) -> Any:
        with self.sandbox, explaining_pygame():
            return self.env.render()

    def close(self) -> None:
        close_env(self.env, self.sandbox)

    def _take_in(self, result: tuple[Any, ...]) -> tuple[float, bool, bool]:
        """Checks and encodes what the env's `step` has returned."""
        observation, reward, terminated, truncated, info = result
        if type(reward) is not float or not abs(reward) <= LARGEST_FLOAT32:
            reward = one_number(reward, "reward")
        terminated, ended = bool(terminated), bool(terminated or truncated)
        if observation is not None or not terminated:  # nothing follows a terminal state
            self.obs = self.spaces.observations.next_stack(self.obs, self._encode(observation))
        if info or self.spaces.mask:
            self._read_mask(observation, info, terminated, ended)
        self.given = observation
        self._totals[RETURN] += info.get(RAW_REWARD, reward)
        self._totals[LENGTH] += 1
        self.is_valid = REJECTED not in info
        if info:
            self._read_info(info)
        if self._reader:
            self._take_numbers(self._reader.numbers(info))
        if self._is_atari:
            sign, lost_life = atari.learning_signal(reward, self._lives, info["lives"])
            self._lives = info["lives"]
            return float(sign), terminated or bool(lost_life), ended
        return reward, terminated, ended

    def _take_numbers(self, numbers: list[float]) -> None:
        kinds = self._tracker.kinds
        reduce_numbers(self._totals[FIRST_KEY:], numbers, kinds, len(kinds))
        self.stored_numbers = numbers[len(kinds) :]

    def _read_info(self, info: dict[str, Any]) -> None:
        if info.get("is_success") is not None:
            self._totals[SUCCESS] = bool(info["is_success"])
        if info.get("regret") is not None:
            self.regret = (self.regret or 0.0) + one_number(info["regret"], 'info["regret"]')

    def _read_mask(
        self, observation: Any, info: dict[str, Any], terminated: bool, ended: bool
    ) -> None:
        if source := self.spaces.mask:
            # Nothing follows a terminal state, and many envs cannot work out a mask for one.
            given = None if terminated else source.read(self.env, observation, info)
            if source.place == ITEMS and not terminated:
                given = self.spaces.item_mask(self.obs["vector"])
            self.mask = check_mask(given, self.spaces.actions, live=not ended)
        elif self._expects_masks and "action_mask" in info:
            raise RunError(
                'step() gave info["action_mask"], but the first reset() did not. '
                "Return it there too, or set env.mask=none"
            )


class Row:
    """One env's place in the arrays of a batch. `obs` and `mask` are those of the whole batch."""

    def __init__(self, obs: Obs, mask: np.ndarray | None, index: int) -> None:
        self.obs = {name: part[index] for name, part in obs.items()}
        self.vector = self.obs.get("vector", np.empty(0))
        self._mask = None if mask is None else mask[index]

    def write(self, env: CheckedEnv) -> None:
        """Copies in what the env shows now."""
        for name, part in self.obs.items():
            part[...] = env.obs[name]
        if self._mask is not None:
            self._mask[...] = env.mask
