"""N copies of an env, stepped together in this process."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from rlrun.core.seeding import derive_seed
from rlrun.core.state import State, check_storable
from rlrun.envs.checked import Episode
from rlrun.envs.interference import CannotCoexist
from rlrun.envs.observations import Obs
from rlrun.envs.recipe import Recipe
from rlrun.envs.resumable import ResumableEnv
from rlrun.envs.spaces import Spaces
from rlrun.errors import RunError
from rlrun.exactness.inventory import BulkChecksums


class View(NamedTuple):
    """What N agents see."""

    obs: Obs
    mask: np.ndarray | None  # (N, sum(counts))

    @staticmethod
    def single(obs: Obs, mask: np.ndarray | None) -> "View":
        """A batch of one, without a copy."""
        return View(
            {n: part[None] for n, part in obs.items()}, None if mask is None else mask[None]
        )


class Step(NamedTuple):
    """What one action in each of N envs led to."""

    successor: View  # where the actions led, before any reset
    reward: np.ndarray  # (N,)
    terminated: np.ndarray  # (N,) the return ends here
    ended: np.ndarray  # (N,) the episode ends here, so the env was reset
    episodes: list[Episode]
    valid: np.ndarray | None = None  # (N,) the step may be learned from; None if all may


class Envs(Protocol):
    """N copies of a Python env. `view` is what the agents see now."""

    view: View

    def step(self, actions: np.ndarray) -> Step:
        """Takes actions of shape (N, size), and resets each env whose episode ends."""

    def shielding_generators(self) -> AbstractContextManager[None]:
        """Wraps an evaluation env, which may share a class's or a module's generator with these."""

    def regrets(self) -> list[float]:
        """The total so far of each env that reports `info["regret"]`."""

    def states(self) -> list[State]: ...

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        """For each env: whether a new episode had to begin, and what is not as it was."""

    def close(self) -> None: ...


def env_seed(seed: int, index: int) -> int:
    """The seed of one training copy's first reset."""
    return derive_seed(seed, "env", index)


def _restart_seed(seed: int, index: int, step: int) -> int:
    """For an env that a resumed run could not restore."""
    return derive_seed(env_seed(seed, index), "restart", step)


class LocalEnvs:
    """Resets an env in the step that ends its episode, so every step is a real transition."""

    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int, indices: Iterable[int]) -> None:
        self._id, self._seed = recipe.id, seed
        self.members: dict[int, ResumableEnv] = {}
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for index in indices:
                try:
                    env = ResumableEnv(recipe.for_copy(index), spaces, env_seed(seed, index))
                    self.members[index] = env
                    env.reset(env_seed(seed, index))
                except RunError as error:
                    raise self._blame(index, error) from None
                except Exception as error:  # the inspection has made and reset one before
                    raise CannotCoexist(recipe, error) from None
                check_storable(env.own_state)
            on_failure.pop_all()
        bulk: BulkChecksums = {}
        for env in self.members.values():
            if not env.is_well_known:
                env.watch(bulk)
        self.view = self._current_view()

    def step(self, actions: np.ndarray) -> Step:
        size = len(actions)
        successors, episodes = [], []
        any_reset, valid = False, None
        rewards, terminated, ended = np.empty(size), np.empty(size, bool), np.empty(size, bool)
        for row, (index, env) in enumerate(self.members.items()):
            try:
                rewards[row], terminated[row], ended[row] = _, _, over = env.step(actions[row])
                successors.append((env.obs, env.mask))
                if not env.is_valid:
                    valid = np.ones(size, bool) if valid is None else valid
                    valid[row] = False
                if over:
                    if env.is_valid:
                        episodes.append(env.episode)
                    env.reset()
                    any_reset = True
            except RunError as error:
                raise self._blame(index, error) from None
        successor = _gather(successors)
        self.view = self._current_view() if any_reset else successor
        return Step(successor, rewards, terminated, ended, episodes, valid)

    @contextmanager
    def shielding_generators(self) -> Iterator[None]:
        with ExitStack() as stack:
            for env in self.members.values():
                stack.enter_context(env.shielding_generators())
            yield

    def regrets(self) -> list[float]:
        return [env.regret for env in self.members.values() if env.regret is not None]

    def states(self) -> list[State]:
        bulk: BulkChecksums = {}
        return [env.state_dict(bulk) for env in self.members.values()]

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        for env, state in zip(self.members.values(), states, strict=True):
            env.rebuild(state)
        results = [
            env.settle(state, _restart_seed(self._seed, index, step))
            for (index, env), state in zip(self.members.items(), states, strict=True)
        ]
        self.view = self._current_view()
        return results

    def close(self) -> None:
        for env in self.members.values():
            env.close()

    def _current_view(self) -> View:
        return _gather([(env.obs, env.mask) for env in self.members.values()])

    def _blame(self, index: int, error: RunError) -> RunError:
        return RunError(f"Env {index} of {self._id}: {error}.")


def _gather(seen: list[tuple[Obs, np.ndarray | None]]) -> View:
    first, mask = seen[0]
    if len(seen) == 1:  # the usual case, in which a copy would show in the step rate
        return View.single(first, mask)
    obs = {name: np.array([each[name] for each, _ in seen]) for name in first}
    return View(obs, None if mask is None else np.array([each for _, each in seen]))
