"""Tells evaluation episodes apart by what the policy saw in them."""

import zlib
from collections.abc import Callable

from rlrun.envs.episodes import Episode
from rlrun.evaluation.episodes import EvalSettings, PythonRunner
from rlrun.experience.exploration import Exploration


class Fingerprinting:
    """Plays as `runner` does, and keeps a checksum of the observations of each episode."""

    def __init__(self, runner: PythonRunner) -> None:
        self._runner = runner
        self.policy = runner.policy
        self.fingerprints: list[int] = []

    def play(
        self, seed: int, exploration: Exploration, settings: EvalSettings, poll: Callable[[], None]
    ) -> tuple[Episode, bool]:
        self.fingerprints.append(0)

        def before_each_step() -> None:
            poll()
            for part in self._runner.env.obs.values():
                self.fingerprints[-1] = zlib.crc32(part.tobytes(), self.fingerprints[-1])

        return self._runner.play(seed, exploration, settings, before_each_step)

    def close(self) -> None:
        self._runner.close()
