"""Joint envs, shown as a batch with a row for each agent."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Envs, Step
from rlrun.envs.calls import Call
from rlrun.envs.games.joint import SIGNALS
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import Spaces, View


class TeamEnvs(Envs):
    """Row g * n_agents + a is agent a of game g. It is invalid while that agent is not in play.

    `games` are copies of a `JointEnv`, and `spaces` are one agent's.
    """

    def __init__(self, games: Envs, spaces: Spaces, n_agents: int) -> None:
        self._games, self._spaces, self._n_agents = games, spaces, n_agents
        self._n_games = len(games.latest.reward)
        self.view = View.zeros(spaces, self._n_games * n_agents)
        self.latest = Step.zeros(spaces, self._n_games * n_agents)
        self._split(games.view, self.view)

    def step(self, actions: np.ndarray) -> Step:
        # A Tuple of actions has all its choices first, and then all its reals.
        parts = np.split(actions, [self._spaces.actions.n_choices], axis=1)
        joint = self._games.step(np.hstack([part.reshape(self._n_games, -1) for part in parts]))
        successor, reward, terminated, ended = self.latest[:4]
        reward[:], acted, terminated[:], is_done, _ = self._split(joint.successor, successor).T
        self._split(self._games.view, self.view)
        valid = acted > 0
        if joint.valid is not None:  # a worker was lost
            valid &= joint.valid.repeat(self._n_agents)
        ended[:] = (is_done > 0) | ~valid | joint.ended.repeat(self._n_agents)
        n_idle = len(valid) - int(valid.sum())
        return self.latest._replace(
            episodes=joint.episodes, valid=valid if n_idle else None, n_resets=n_idle
        )

    def rest(self) -> None:
        self._games.rest()

    def call(self, call: Call, restart: bool) -> list[Any]:
        results = self._games.call(call, restart)
        self._split(self._games.view, self.view)
        return results

    def shielding_generators(self) -> AbstractContextManager[None]:
        return self._games.shielding_generators()

    def regrets(self) -> list[float]:
        return self._games.regrets()

    def states(self) -> list[State]:
        return self._games.states()

    def restore(self, states: list[State], step: int) -> list[Restored]:
        results = self._games.restore(states[: self._n_games], step)
        self._split(self._games.view, self.view)
        return [result for result in results for _ in range(self._n_agents)]

    def changed_since_restored(self) -> list[str]:
        return self._games.changed_since_restored()

    def close(self) -> None:
        self._games.close()

    def _split(self, joint: View, rows: View) -> np.ndarray:
        """Fills `rows`, and returns the signals of each."""
        games, agents, observations = self._n_games, self._n_agents, self._spaces.observations
        frames = joint.obs["vector"].reshape(games, observations.stack, -1)
        own, signals = np.split(frames, [-SIGNALS * agents], axis=2)
        if observations.width:
            by_agent = own.reshape(games, observations.stack, agents, -1).swapaxes(1, 2)
            rows.obs["vector"][...] = by_agent.reshape(games * agents, -1)
        for number, name in enumerate(observations.images):
            for agent in range(agents):
                image = joint.obs[f"image{agent * len(observations.images) + number}"]
                rows.obs[name][agent::agents] = image
        if rows.mask is not None and joint.mask is not None:
            rows.mask[...] = joint.mask.reshape(games * agents, -1)
        signals = signals.reshape(games, -1, agents, SIGNALS).swapaxes(1, 2)
        by_row = signals.reshape(games * agents, -1, SIGNALS)
        if observations.stack > 1:
            _repeat_first_frames(rows, has_joined=by_row[:, :, -1])
        return by_row[:, -1]


def _repeat_first_frames(rows: View, has_joined: np.ndarray) -> None:
    """The stack of an agent that has just joined begins with its own first frame, as it does at
    a reset. `has_joined` has shape (rows, frames)."""
    firsts = has_joined.argmax(axis=1)
    for row in np.flatnonzero(firsts):
        for part in rows.obs.values():
            frames = part[row].reshape(has_joined.shape[1], -1)
            frames[: firsts[row]] = frames[firsts[row]]
