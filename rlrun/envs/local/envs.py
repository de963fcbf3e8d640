"""N copies of an env, stepped together in this process."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rlrun.core.seeding import derive_seed
from rlrun.core.state import State, check_storable
from rlrun.envs.batch import Copies, Envs, Step
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.games.replies import Replies
from rlrun.envs.goals import GoalMethods, judge
from rlrun.envs.local.checked import Row
from rlrun.envs.local.resumable import ResumableEnv
from rlrun.envs.recipe import second_copy_failed
from rlrun.errors import RunError, on_failure
from rlrun.resuming.inventory import BulkChecksums
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import View


def env_seed(seed: int, index: int) -> int:
    """The seed of one training copy's first reset."""
    return derive_seed(seed, "env", index)


def _restart_seed(seed: int, index: int, step: int) -> int:
    """For an env that a resumed run could not restore."""
    return derive_seed(env_seed(seed, index), "restart", step)


class LocalEnvs(Envs):
    """Resets an env in the step that ends its episode, so every step is a real transition."""

    def __init__(self, copies: Copies, indices: Iterable[int] = ()) -> None:
        """`indices` are those of a worker's share of the copies."""
        recipe, spaces, seed, n_envs, stored_keys = copies
        self._id, self._seed = recipe.id, seed
        self.members: dict[int, ResumableEnv] = {}
        with on_failure(self.close):
            for index in indices or range(n_envs):
                try:
                    env = ResumableEnv(
                        recipe.for_copy(index), spaces, env_seed(seed, index), stored_keys
                    )
                    self.members[index] = env
                    env.reset(env_seed(seed, index))
                except RunError as error:
                    raise self._blame(index, error) from None
                except Exception as error:  # the inspection has made and reset one before
                    raise second_copy_failed(recipe, error) from None
                check_storable(env.own_states)
        bulk: BulkChecksums = {}
        for env in self.members.values():
            if not env.is_well_known:
                env.watch(bulk)
        self.view = View.zeros(spaces, len(self.members))
        self.latest = Step.zeros(spaces, len(self.members), len(stored_keys))
        # Python writes to a memoryview quicker than to an array.
        self._flat: list[Any] = [array.data for array in self.latest[1:4]]
        pairs = zip(self.latest.successor.arrays(), self.view.arrays(), strict=True)
        self._successors_to_view = [(a.data.cast("B"), b.data.cast("B")) for a, b in pairs]
        *_, (self._stepping, last) = self.members.items()
        # That of the last copy, which is still in place after the step before.
        self._sandbox = None if last.is_well_known else last.sandbox
        self._hand_over = (
            last.sandbox.hand_over if self._sandbox and len(self.members) > 1 else None
        )
        self._replies = Replies(n_envs) if last.seat else None
        self._decode_each, self._exact_type = spaces.actions.decode_each, spaces.actions.exact_type
        size = spaces.actions.size * np.dtype(self._exact_type).itemsize
        self._rows = [
            (row, index, env, Row(*self.latest.successor, row), slice(row * size, (row + 1) * size))
            for row, (index, env) in enumerate(self.members.items())
        ]
        self._view_rows = [Row(*self.view, row) for row in range(len(self.members))]
        self._show_all()

    def step(self, actions: np.ndarray) -> Step:
        try:
            if not self._sandbox:
                return self._step(actions)
            with self._sandbox:
                return self._step(actions)
        except RunError as error:
            raise self._blame(self._stepping, error) from None

    def _step(self, actions: np.ndarray) -> Step:
        reward, terminated, ended = self._flat
        info, decoded, hand_over = self.latest.info, self._decode_each(actions), self._hand_over
        if self._replies:
            self._prepare_replies(self._replies, decoded)
        logged = actions.astype(self._exact_type, copy=False).tobytes()
        episodes: list[Episode] = []
        restarted, valid = [], None
        for row, index, env, successor, its_bytes in self._rows:
            self._stepping = index
            if hand_over:
                hand_over(env.sandbox)
            env.log.add(logged[its_bytes])
            reward[row], terminated[row], is_over = env.step_into(decoded[row], successor)
            ended[row] = is_over
            if info is not None:
                info[row] = env.stored_numbers
            if not env.is_valid:
                valid = np.ones(len(ended), bool) if valid is None else valid
                valid[row] = False
            if is_over:
                env.log.end_episode((episode := env.episode).reward)
                if env.is_valid:
                    episodes.append(episode)
                env.reset()
                restarted.append((row, env))
        for source, target in self._successors_to_view:
            target[:] = source
        for row, env in restarted:
            self._view_rows[row].write(env)
        if episodes or valid is not None:
            return Step(*self.latest[:4], episodes=episodes, valid=valid, info=info)
        return self.latest

    def _prepare_replies(self, replies: Replies, decoded: list[Any]) -> None:
        for action, (index, env) in zip(decoded, self.members.items(), strict=True):
            assert env.seat
            self._stepping = index
            if self._hand_over:
                self._hand_over(env.sandbox)
            replies.ask(index, env.seat, action)
        replies.answer()

    def call(self, call: Call, restart: bool) -> list[Any]:
        results = []
        for index, env in self.members.items():
            try:
                env.watch()  # the call may change even an env that is well known
                results += env.call(call)
                if restart:
                    env.reset(env_seed(self._seed, index))
            except RunError as error:
                raise self._blame(index, error) from None
        self._show_all()
        return results

    def restart(self, occasion: str) -> None:
        """Begins new episodes, which are others for each `occasion`."""
        for index, env in self.members.items():
            env.reset(derive_seed(env_seed(self._seed, index), occasion))
        self._show_all()

    def set_opponents(self, opponents: Any) -> None:
        for env in self.members.values():
            assert env.seat
            env.seat.set_opponents(opponents)

    def judge(self, methods: GoalMethods, *arguments: np.ndarray) -> list[np.ndarray]:
        index, env = next(iter(self.members.items()))
        try:
            with env.sandbox:
                return judge(env.env, methods, *arguments)
        except RunError as error:
            raise self._blame(index, error) from None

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

    def restore(self, states: list[State], step: int) -> list[Restored]:
        for env, state in zip(self.members.values(), states, strict=True):
            env.rebuild(state)
        results = [
            env.settle(state, _restart_seed(self._seed, index, step))
            for (index, env), state in zip(self.members.items(), states, strict=True)
        ]
        self._show_all()
        return results

    def changed_since_restored(self) -> list[str]:
        return [name for env in self.members.values() for name in env.changed_since_restored()]

    def close(self) -> None:
        for env in self.members.values():
            env.close()

    def _show_all(self) -> None:
        for row, env in zip(self._view_rows, self.members.values(), strict=True):
            row.write(env)

    def _blame(self, index: int, error: RunError) -> RunError:
        return RunError(f"Env {index} of {self._id}: {error}.")
