"""A rollout as sequences, for a network with memory.

A sequence is a stretch of one env's steps. It may cross the end of an episode, where the network
zeroes its state. A batch lists its steps by time: the first of every sequence, then the second.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlrun.experience.buffer.buffer import Buffer
from rlrun.nn.learner import ACTOR
from rlrun.nn.networks import PICKED, RESETS, Cell, state_key
from rlrun.spaces.observations import Obs


def only_valid(valid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The place of each step, with random valid steps in place of the others. So every batch keeps
    its size, and no gradient step rests on a small remainder."""
    picked = np.arange(len(valid))
    picked[~valid] = np.resize(rng.permutation(picked[valid]), np.count_nonzero(~valid))
    return picked


class Sequences:
    """`rows` are the rollout's in the buffer, with shape (T, N). A step is a place in its ravel.

    Call `unroll` first. It finds the state of each of the `cells` before and after each step.
    """

    def __init__(self, buffer: Buffer, rows: np.ndarray, cells: dict[str, Cell]) -> None:
        self._buffer = buffer
        self._rows = rows
        # A lost life in Atari ends a return, and not the episode that the policy remembers.
        self._ended = np.asarray(buffer.columns.ended.take(rows))
        length, n_envs = rows.shape
        self._before = {
            name: np.zeros((length + 1, n_envs, cell.state_size), np.float32)
            for name, cell in cells.items()
        }
        self._after = {name: np.zeros_like(states[1:]) for name, states in self._before.items()}

    def unroll(self, run: Callable[..., Any], most_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the values and the log-probabilities, with shape (T, N).

        `run` gives those and the cells' states, from observations, masks and actions.
        """
        buffer, memory, (length, n_envs) = self._buffer, self._buffer.memory, self._rows.shape
        assert memory
        for name, state in memory.at_start(buffer.time - length).items():
            self._before[name][0] = state
        values, log_probs = np.zeros((2, length, n_envs), np.float32)
        steps, stride = np.arange(length * n_envs).reshape(length, -1), most_rows // n_envs or 1
        for times in (slice(start, start + stride) for start in range(0, length, stride)):
            rows = self._rows[times].ravel()
            obs = self._observations(steps[times])
            value, log_prob, states = run(obs, buffer.masks(rows), buffer.actions(rows))
            values[times] = value.reshape(-1, n_envs)
            log_probs[times] = log_prob.reshape(-1, n_envs)
            for name, state in states.items():
                self._after[name][times] = after = state.reshape(-1, n_envs, state.shape[1])
                self._before[name][1:][times] = np.where(self._ended[times, :, None], 0, after)
        last = {name: states[-1].copy() for name, states in self._before.items()}
        memory.hand_on(buffer.time, last | {ACTOR: np.array(memory.acting)})
        return values, log_probs

    def all_of(self, rows: np.ndarray, longest: int) -> Obs:
        """One batch of all sequences, which gives a result for each of the buffer's `rows`."""
        steps, counts = self._split(longest)
        if np.array_equal(self._rows.take(steps.ravel()), rows):
            return self._observations(steps)
        places = np.zeros(len(self._buffer), np.int64)
        places[self._rows.take(steps[counts])] = np.flatnonzero(counts)
        return self._observations(steps) | {PICKED: places[rows]}

    def shuffled(
        self, longest: int, batch_size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, Obs]]:
        """Batches of whole sequences in random order, each after the steps that it gives."""
        steps, counts = self._split(longest)
        order, per_batch = rng.permutation(steps.shape[1]), batch_size // len(steps)
        for start in range(0, len(order), per_batch):
            some = order[start : start + per_batch]
            its_steps, counted = steps[:, some], counts[:, some].ravel()
            if counted.all():
                yield its_steps.ravel(), self._observations(its_steps)
            elif counted.any():
                picked = only_valid(counted, rng)
                yield its_steps.take(picked), self._observations(its_steps) | {PICKED: picked}

    def successors(self, steps: np.ndarray) -> Obs:
        """Where the `steps` led, with the states that they left, before any reset."""
        obs = self._buffer.observations(self._rows.take(steps), successor=True)
        return obs | _states_at(self._after, steps)

    def _split(self, longest: int) -> tuple[np.ndarray, np.ndarray]:
        """Cuts the rollout into sequences whose lengths differ by at most 1.

        Returns their steps, with shape (length, sequences), and which of those count. A shorter
        sequence is padded with its last step again.
        """
        length, n_envs = self._rows.shape
        count = -(-length // longest)
        edges = np.arange(count + 1) * length // count
        times = edges[:-1] + np.arange(-(-length // count))[:, None]
        steps = np.minimum(times, edges[1:] - 1)[:, :, None] * n_envs + np.arange(n_envs)
        is_valid = self._buffer.columns.valid.take(self._rows.take(steps))
        counts = (times < edges[1:])[:, :, None] & is_valid
        return steps.reshape(len(steps), -1), counts.reshape(len(steps), -1)

    def _observations(self, steps: np.ndarray) -> Obs:
        """What a network needs for the sequences `steps`, of shape (length, sequences)."""
        obs = self._buffer.observations(self._rows.take(steps.ravel()))
        return obs | _states_at(self._before, steps[0]) | {RESETS: self._ended.take(steps.ravel())}


def _states_at(states: dict[str, np.ndarray], steps: np.ndarray) -> Obs:
    return {
        state_key(name): each.reshape(-1, each.shape[-1]).take(steps, 0)
        for name, each in states.items()
    }
