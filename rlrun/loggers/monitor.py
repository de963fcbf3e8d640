"""`monitor.csv`: a row for each training episode, in Stable-Baselines3's Monitor format."""

import csv
import io
import json
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path

from rlrun.core.text import as_cell
from rlrun.envs.episodes import Episode
from rlrun.loggers.files import lines_of, rewrite
from rlrun.system.files import append_to

_MOST_WAITING = 1000  # lines
_COLUMNS = ("r", "l", "t")


class Monitor:
    """Writes monitor.csv, with a row for each training episode."""

    def __init__(
        self, directory: Path, env_id: str, n_episodes: int, info_keys: Sequence[str] = ()
    ) -> None:
        """A resumed run keeps the `n_episodes` that its checkpoint knows."""
        self._path, self._env_id, self._started = directory / "monitor.csv", env_id, time.time()
        self._info_keys = info_keys
        self._lines: list[str] = []
        rewrite(self._path, self._cut_back, n_episodes)

    def add(self, episodes: list[Episode]) -> bool:
        """Returns whether it is time to flush."""
        seconds = time.time() - self._started
        for episode in episodes:
            line = f"{episode.reward:.12g},{episode.length},{seconds:.6f}"
            for value in map(episode.info.__getitem__, self._info_keys):
                line += "," if math.isnan(value) else f",{value:.12g}"
            self._lines.append(line + "\n")
        return len(self._lines) > _MOST_WAITING

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with append_to(self._path) as file:
                file.writelines(lines if file.tell() else [self._header(), *lines])

    def _header(self) -> str:
        names = [as_cell(f"info/{key}" if key in _COLUMNS else key) for key in self._info_keys]
        csv.writer(columns := io.StringIO(), lineterminator="\n").writerow([*_COLUMNS, *names])
        first = json.dumps({"t_start": self._started, "env_id": self._env_id})
        return f"#{first}\n{columns.getvalue()}"

    def _cut_back(self, content: bytes, n_episodes: int) -> tuple[bytes, bool]:
        lines, rest = lines_of(content if n_episodes else b"")
        lines += [rest] if rest else []
        if lines and (start := re.search(r"t_start\W+(\d+\.?\d*)", lines[0])):
            self._started = float(start[1])
        # A spreadsheet may have saved it with semicolons and decimal commas.
        rows = [
            row.replace(",", ".").replace(";", ",") if ";" in row else row
            for row in lines[2 : 2 + n_episodes]
        ]
        pattern = r"[-+.\deE]+,\d+,[-+.\deE]+" + r",[-+.\deEinf]*" * len(self._info_keys)
        sound = [f"{row}\n" for row in rows if re.fullmatch(pattern, row)]
        has_lost_its_rows = lines and not rows
        is_sound = len(sound) == len(rows) and not has_lost_its_rows
        return "".join([self._header(), *sound]).encode(), is_sound
