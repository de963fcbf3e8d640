"""`monitor.csv`: a row for each training episode, in Stable-Baselines3's Monitor format."""

import json
import time
from pathlib import Path

from rlrun.envs.checked import Episode
from rlrun.runs.files import keep_lines


class Monitor:
    def __init__(self, directory: Path, env_id: str, n_episodes: int) -> None:
        """A resumed run keeps the `n_episodes` that its checkpoint knows."""
        self._path, self._started = directory / "monitor.csv", time.time()
        keep_lines(self._path, lambda number, _: n_episodes > 0 and number < 2 + n_episodes)
        with self._path.open(encoding="utf-8") as file:
            first = file.readline()
        self._lines: list[str] = []
        if first:
            self._started = json.loads(first.removeprefix("#"))["t_start"]
        else:
            self._lines = [f"#{json.dumps({'t_start': self._started, 'env_id': env_id})}\nr,l,t\n"]
        self.flush()

    def add(self, episodes: list[Episode]) -> None:
        seconds = time.time() - self._started
        for reward, length, _ in episodes:
            self._lines.append(f"{reward:.12g},{length},{seconds:.6f}\n")
        if len(self._lines) > 1000:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            with self._path.open("a", encoding="utf-8") as file:
                file.writelines(self._lines)
            self._lines.clear()
