"""The line to a worker on a Ray cluster. An actor starts the usual worker on its machine, and
passes the messages on. So a crash or a hang is found and explained there as it is here."""

import atexit
import functools
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlrun.envs.workers.link import SECONDS_TO_EXIT, Lost, ProcessLink
from rlrun.errors import ConfigError, is_users_file, require_extra
from rlrun.system.paths import mirrored
from rlrun.usercode.files import user_files
from rlrun.usercode.targets import CODE_COPY

_GRACE = 10.0  # seconds, for an actor to report a worker that hangs
_MOST_BYTES = 10**8  # of a data file that is sent along


class Cluster:
    """A connection to the cluster that RAY_ADDRESS names, or else to this machine's."""

    def __init__(self, data_files: Iterable[str]) -> None:
        require_extra("env.cluster=ray", "ray", "ray", "ray")
        import ray

        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            try:
                ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), logging_level=logging.ERROR)
            except ConnectionError:
                raise ConfigError(
                    "env.cluster=ray found no cluster. Start one with `ray start --head`, or "
                    "name it in the variable RAY_ADDRESS."
                ) from None
        self.ray: Any = ray
        self._data_files = [Path(name).absolute() for name in data_files]

    def free_cores(self) -> int:
        return int(self.ray.available_resources().get("CPU", 0))

    def start_actor(self, n_bytes: int, timeout: float, reserves_a_core: bool) -> Any:
        options = {"num_cpus": int(reserves_a_core), "scheduling_strategy": "SPREAD"}
        actor = self.ray.remote(_Relay).options(**options)
        return actor.remote(n_bytes, timeout, self._files, Path.cwd())

    @functools.cached_property
    def _files(self) -> Any:
        data = (file for file in self._data_files if file.is_file())
        files = user_files(filter(is_users_file, map(os.path.abspath, sys.path)))
        files |= {file for file in data if file.stat().st_size <= _MOST_BYTES}
        return self.ray.put({file: file.read_bytes() for file in files})


class RayLink:
    """The first `n_sent` bytes of `memory` go with each message, and the rest come back."""

    def __init__(self, cluster: Cluster, actor: Any, n_bytes: int, n_sent: int) -> None:
        self._ray, self._actor, self._n_sent = cluster.ray, actor, n_sent
        self.memory, self.deadline = bytearray(n_bytes), 0.0
        self._answer: Any = None

    def send(self, message: bytes, patience: float) -> None:
        self.deadline = time.monotonic() + patience + _GRACE
        self._answer = self._actor.exchange.remote(message, self.memory[: self._n_sent], patience)

    def receive(self) -> bytes:
        errors = self._ray.exceptions
        try:
            answer = self._ray.get(self._answer, timeout=0.1)
        except (errors.RayActorError, errors.GetTimeoutError, errors.ObjectLostError) as error:
            if "No module named 'rlrun" in str(error):
                raise ConfigError("Install rlrun on every machine of the Ray cluster.") from None
            answer = Lost("was lost with its actor or its machine", "")
        if isinstance(answer, Lost):
            self._ray.kill(self._actor)
            raise Lost(*answer.args)
        message, self.memory[self._n_sent :] = answer
        return message

    def rest(self) -> None:
        pass

    def hang_up(self) -> None:
        if self._ray.is_initialized():
            self._answer = self._actor.close.remote()

    def join(self, deadline: float) -> None:
        if self._ray.is_initialized():
            self._ray.wait([self._answer], timeout=max(0.0, deadline - time.monotonic()))
            self._ray.kill(self._actor)

    def wait(self, links: Sequence["RayLink"], for_all: bool) -> Sequence["RayLink"]:
        seconds = max(0.0, min(link.deadline for link in links) - time.monotonic())
        count = len(links) if for_all else 1
        ready, _ = self._ray.wait(
            [link._answer for link in links], num_returns=count, timeout=seconds
        )
        return [link for link in links if link._answer in ready]


class _Relay:
    """The actor. If its machine lacks the user's `files`, the worker gets a copy of them."""

    def __init__(self, n_bytes: int, timeout: float, files: dict[Path, bytes], cwd: Path) -> None:
        variables = {"PYTHONPATH": os.pathsep.join(sys.path)}
        if not (cwd.is_dir() and all(map(_is_here, files.items()))):
            self._copy = tempfile.TemporaryDirectory()
            mirror = variables[CODE_COPY] = self._copy.name
            (cwd := mirror / mirrored(cwd)).mkdir(parents=True, exist_ok=True)
            for file, content in files.items():
                (twin := mirror / mirrored(file)).parent.mkdir(parents=True, exist_ok=True)
                twin.write_bytes(content)
        self._link, self._n_bytes = ProcessLink(n_bytes, timeout, False, variables, cwd), n_bytes
        atexit.register(self.close)

    def exchange(self, message: bytes, sent: bytes, patience: float) -> tuple[bytes, bytes] | Lost:
        link = self._link
        link.memory[: len(sent)] = sent
        link.send(message, patience)
        link.wait([link], for_all=True)
        try:
            return link.receive(), link.memory[len(sent) : self._n_bytes]
        except Lost as lost:
            self.close()
            return lost

    def close(self) -> None:
        self._link.hang_up()
        self._link.join(time.monotonic() + SECONDS_TO_EXIT)
        with suppress(AttributeError):
            self._copy.cleanup()


def _is_here(file: tuple[Path, bytes]) -> bool:
    path, content = file
    return path.is_file() and path.read_bytes() == content
