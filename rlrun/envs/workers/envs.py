"""N copies of an env, shared out among subprocesses. The results are those of `LocalEnvs`."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rlrun.core.state import State
from rlrun.envs.batch import Copies, Envs, Step
from rlrun.envs.calls import Call
from rlrun.envs.episodes import Episode
from rlrun.envs.goals import GoalMethods
from rlrun.envs.workers.channel import bytes_of, receive, send, send_raw
from rlrun.envs.workers.parcel import pack, pack_ingredients, unpack
from rlrun.errors import ConfigError, RunError, on_failure
from rlrun.resuming.restorable import Restored
from rlrun.spaces.spaces import View
from rlrun.system.children import start_tied
from rlrun.system.process import close_in_forks
from rlrun.system.watchdog import waiting

_LEAST_SECONDS_TO_START = 60.0
_LEAST_SECONDS_TO_RESTORE = 3600.0  # repeating an episode takes as long as it did
_SECONDS_TO_EXIT = 2.0
_LONGEST_POLL = 2**31 - 1  # milliseconds


class _Worker:
    """One subprocess, which fills the rows `indices` of `view` and `latest`."""

    def __init__(
        self, number: int, indices: list[int], env_id: str, view: View, latest: Step
    ) -> None:
        self.rows = slice(indices[0], indices[-1] + 1)
        self.view_memory = bytes_of([array[self.rows] for array in view.arrays()])
        self.step_memory = self.view_memory + bytes_of([a[self.rows] for a in latest.arrays()])
        self._name = f"Env worker {number} (envs {', '.join(map(str, indices))} of {env_id})"
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = start_tied(
                ["rlrun.envs.workers.process", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C is for the trainer, which then saves
            )
        self.connection = Connection(ours.detach())
        close_in_forks(self.connection)
        self._poller = select.poll()  # `Connection.poll` would make a new one for each step
        self._poller.register(self.connection, select.POLLIN)

    def ask(self, message: State) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` will say what became of it
            send(self.connection, message)

    def ask_to_step(self, actions: np.ndarray) -> None:
        with contextlib.suppress(ConnectionError):
            send_raw(self.connection, [actions[self.rows]], {})

    def answer(self, timeout: float, into: Sequence[memoryview] = ()) -> State:
        with waiting():
            has_answered = self._poller.poll(min(1000 * timeout, _LONGEST_POLL))
        if not has_answered:
            raise RunError(
                f"{self._name} gave no answer in {timeout:g} s. "
                "If the env is that slow, raise env.worker_timeout."
            )
        try:
            message = receive(self.connection, into)
        except (EOFError, OSError):
            code = self.end(time.monotonic() + _SECONDS_TO_EXIT)
            how = f"of signal {-code}" if code < 0 else f"with exit code {code}"
            raise RunError(f"{self._name} died {how}.") from None
        if "error" in message:
            kind = ConfigError if message["is_config"] else RunError
            raise kind(f"{self._name} failed: {message['error']}")
        return message

    def end(self, deadline: float) -> int:
        try:
            return self._process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)  # with any simulator that it started
            return self._process.wait()


class WorkerEnvs(Envs):
    """The training envs, shared out among subprocesses."""

    def __init__(self, copies: Copies) -> None:
        recipe, spaces, _, n_envs, stored_keys = copies
        self._timeout = recipe.worker_timeout
        self._workers: list[_Worker] = []
        self._regrets: list[float] = []
        self._action_type = spaces.actions.exact_type
        self.view = View.zeros(spaces, n_envs)
        self.latest = Step.zeros(spaces, n_envs, len(stored_keys))
        order = {"ingredients": pack_ingredients(recipe), "copies": pack(copies, "The env")}
        with on_failure(self.close):
            for number, share in enumerate(np.array_split(range(n_envs), recipe.workers)):
                worker = _Worker(number, share.tolist(), recipe.id, self.view, self.latest)
                self._workers.append(worker)
                worker.ask(order | {"indices": share.tolist()})
            patience = max(self._timeout, _LEAST_SECONDS_TO_START)
            for worker in self._workers:
                worker.answer(patience, worker.view_memory)

    def step(self, actions: np.ndarray) -> Step:
        actions = actions.astype(self._action_type, copy=False)
        for worker in self._workers:
            worker.ask_to_step(actions)
        episodes: list[Episode] = []
        regrets, valid = [], None
        for worker in self._workers:
            note = worker.answer(self._timeout, worker.step_memory)
            episodes += (Episode(*state) for state in note.get("episodes", ()))
            regrets += note.get("regrets", [])
            if "valid" in note:
                valid = np.ones(len(actions), bool) if valid is None else valid
                valid[worker.rows] = note["valid"]
        self._regrets = regrets
        return self.latest._replace(episodes=episodes, valid=valid)

    def judge(self, methods: GoalMethods, *arguments: np.ndarray) -> list[np.ndarray]:
        self._workers[0].ask({"judge": list(methods), "arguments": arguments})
        return self._workers[0].answer(self._timeout)["results"]

    def call(self, call: Call, restart: bool) -> list[Any]:
        return self._ask_all("call", lambda _: [call, restart], about=call.name)

    def regrets(self) -> list[float]:
        return self._regrets

    def states(self) -> list[State]:
        return self._ask_all("states")

    def restore(self, states: list[State], step: int) -> list[Restored]:
        patience = _LEAST_SECONDS_TO_RESTORE
        return self._ask_all("restore", lambda rows: [states[rows], step], patience=patience)

    def changed_since_restored(self) -> list[str]:
        return self._ask_all("changed_since_restored")

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        for worker in self._workers:
            worker.end(deadline)

    def _ask_all(
        self,
        method: str,
        arguments: Callable[[slice], list[Any]] = lambda _: [],
        about: str = "a checkpoint",
        patience: float = 0,
    ) -> list[Any]:
        """Calls a method of each worker's `LocalEnvs` with the `arguments` for its rows."""
        for worker in self._workers:
            parcel = pack(arguments(worker.rows), f"An argument of {about}")
            worker.ask({"method": method, "arguments": parcel, "about": about})
        results, self._regrets, failure = [], [], None
        for worker in self._workers:
            try:
                answer = worker.answer(max(self._timeout, patience))
            except (ConfigError, RunError) as error:  # the others' answers must still be read
                failure = failure or error
                continue
            results += unpack(answer["results"])
            self._regrets += answer["regrets"]
            for ours, theirs in zip(self.view.arrays(), answer["view"], strict=True):
                ours[worker.rows] = theirs
        if failure:
            raise failure
        return results
