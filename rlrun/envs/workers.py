"""N copies of an env, shared out among subprocesses. The results are those of `LocalEnvs`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from multiprocessing.connection import Connection

import numpy as np

from rlrun.core.state import State
from rlrun.envs.channel import receive, send
from rlrun.envs.checked import Episode
from rlrun.envs.recipe import Recipe
from rlrun.envs.spaces import Spaces
from rlrun.envs.vector import Step, View
from rlrun.errors import ConfigError, RunError
from rlrun.isolation.process import close_in_forks
from rlrun.isolation.watchdog import waiting

_LEAST_SECONDS_TO_START = 60.0
_LEAST_SECONDS_TO_RESTORE = 3600.0  # a replay takes as long as its episode did
_SECONDS_TO_EXIT = 2.0


class _Worker:
    def __init__(self, number: int, indices: list[int], env_id: str) -> None:
        self.indices = indices
        self._name = f"Env worker {number} (envs {', '.join(map(str, indices))} of {env_id})"
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-Pm",
                    "rlrun.envs.worker",
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                start_new_session=True,  # Ctrl-C is for the trainer, which then saves
            )
        self.connection = Connection(ours.detach())
        close_in_forks(self.connection)

    def ask(self, message: State) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` will say what became of it
            send(self.connection, message)

    def answer(self, timeout: float) -> State:
        with waiting():
            has_answered = self.connection.poll(timeout)
        if not has_answered:
            raise RunError(
                f"{self._name} gave no answer in {timeout:g} s. "
                "If the env is that slow, raise env.worker_timeout."
            )
        try:
            message = receive(self.connection)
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


class WorkerEnvs:
    """The training envs, shared out among subprocesses."""

    def __init__(self, recipe: Recipe, spaces: Spaces, seed: int, n_envs: int) -> None:
        self._timeout = recipe.worker_timeout
        self._workers: list[_Worker] = []
        self._regrets: list[float] = []
        order = {"recipe": asdict(recipe), "spaces": spaces.to_dict(), "seed": seed}
        try:
            for number, share in enumerate(np.array_split(range(n_envs), recipe.workers)):
                self._workers.append(worker := _Worker(number, share.tolist(), recipe.id))
                worker.ask(order | {"indices": worker.indices})
            patience = max(self._timeout, _LEAST_SECONDS_TO_START)
            self.view = _joined([View(*w.answer(patience)["view"]) for w in self._workers])
        except BaseException:
            self.close()
            raise

    def step(self, actions: np.ndarray) -> Step:
        for worker in self._workers:
            worker.ask({"actions": actions[worker.indices]})
        answers = [worker.answer(self._timeout) for worker in self._workers]
        self._regrets = [regret for answer in answers for regret in answer["regrets"]]
        steps = [Step(*answer["step"]) for answer in answers]
        self.view = _joined([View(*(answer["view"] or answer["step"][0])) for answer in answers])
        return Step(
            _joined([View(*step.successor) for step in steps]),
            np.concatenate([step.reward for step in steps]),
            np.concatenate([step.terminated for step in steps]),
            np.concatenate([step.ended for step in steps]),
            [Episode(*episode) for step in steps for episode in step.episodes],
            _joined_validity(steps),
        )

    def shielding_generators(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()  # they share no process with an evaluation env

    def regrets(self) -> list[float]:
        return self._regrets

    def states(self) -> list[State]:
        for worker in self._workers:
            worker.ask({})
        return [
            state for worker in self._workers for state in worker.answer(self._timeout)["states"]
        ]

    def restore(self, states: list[State], step: int) -> list[tuple[bool, str | None]]:
        for worker in self._workers:
            worker.ask({"states": [states[index] for index in worker.indices], "step": step})
        answers = [
            worker.answer(max(self._timeout, _LEAST_SECONDS_TO_RESTORE)) for worker in self._workers
        ]
        self.view = _joined([View(*answer["view"]) for answer in answers])
        self._regrets = [regret for answer in answers for regret in answer["regrets"]]
        return [result for answer in answers for result in answer["results"]]

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        for worker in self._workers:
            worker.end(deadline)


def _joined(views: list[View]) -> View:
    obs = {name: np.concatenate([view.obs[name] for view in views]) for name in views[0].obs}
    masks = [view.mask for view in views if view.mask is not None]
    return View(obs, np.concatenate(masks) if masks else None)


def _joined_validity(steps: list[Step]) -> np.ndarray | None:
    if all(step.valid is None for step in steps):
        return None
    parts = [np.ones_like(step.ended) if step.valid is None else step.valid for step in steps]
    return np.concatenate(parts)
