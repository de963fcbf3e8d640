"""Gathers a run's episodes and metrics into rows, and hands each row to every logger."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.envs.info import InfoWatch
from rlrun.errors import Abandoned, located
from rlrun.loggers import csv, json
from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.console import ConsoleLogger
from rlrun.loggers.files import CutBack, rewrite
from rlrun.loggers.monitor import Monitor
from rlrun.system.held import Held

log = logging.getLogger(__name__)

_WINDOW = 100  # episodes in a rollout/ mean
_CUT_BACKS: dict[str, CutBack] = {"progress.csv": csv.cut_back, "progress.jsonl": json.cut_back}


class Outlet(NamedTuple):
    """A logger, under its name in the config. The user's own run in a sandbox."""

    name: str
    logger: Logger
    sandbox: AbstractContextManager[None] = nullcontext()


class Recorder:
    """Once training has begun, a logger or a log file that fails costs a warning and no more."""

    def __init__(
        self,
        outlets: Iterable[Outlet],
        info_keys: Iterable[str] = (),
        stored_keys: Iterable[str] = (),
    ) -> None:
        self._outlets = list(outlets)
        self._started: list[Outlet] = []
        self._failed: set[str] = set()
        self._monitor: Monitor | None = None
        self.recent: deque[Episode] = deque(maxlen=_WINDOW)
        self._row: dict[str, float] = {}
        self._written_at = -1
        self.info = InfoWatch(info_keys, stored_keys)
        self.n_episodes = 0
        self.latest: dict[str, float] = {}  # of every tag so far

    def start(self, directory: Path, config: dict[str, Any], is_new: bool) -> None:
        run = RunInfo(directory, config, config["total_steps"], self._written_at)
        cut_back_logs(directory, self._written_at)
        with self._tolerating("Writing monitor.csv"):
            self._monitor = Monitor(directory, config["env"]["id"], self.n_episodes, self.info.keys)
        for outlet in self._outlets:
            with outlet.sandbox if is_new else self._calling(outlet):
                outlet.logger.start(run)
                self._started.append(outlet)

    def add_episodes(self, episodes: list[Episode]) -> None:
        if self._monitor and self._monitor.add(episodes):
            self._flush_monitor()
        self.recent.extend(episodes)
        self.n_episodes += len(episodes)
        for episode in episodes if self.info.keys or self.info.stored_keys else ():
            self.info.add(episode.offered)

    def rollout_metrics(self) -> dict[str, float]:
        if not self.recent:
            return {}
        metrics = {
            "rollout/ep_rew_mean": fmean(episode.reward for episode in self.recent),
            "rollout/ep_len_mean": fmean(episode.length for episode in self.recent),
        }
        if any(episode.success is not None for episode in self.recent):
            metrics["rollout/success_rate"] = fmean(bool(e.success) for e in self.recent)
        means = self.info.means([episode.info for episode in self.recent])
        return metrics | {f"rollout/info/{key}": mean for key, mean in means.items()}

    def add(self, metrics: Mapping[str, float]) -> None:
        self._row |= {str(tag): v if type(v) is int else float(v) for tag, v in metrics.items()}

    def write_row(self, step: int) -> None:
        """If this step has its row already, the metrics wait for the next."""
        if self._row and step > self._written_at:
            self._written_at = step
            row, self._row = {STEP: step} | self._row | {STEP: step}, {}
            self.latest |= row
            for outlet in self._started:
                with self._calling(outlet):
                    outlet.logger.log(step, dict(row))
            self._flush_monitor()

    def add_video(self, step: int, path: Path) -> None:
        for outlet in self._started:
            with self._calling(outlet):
                outlet.logger.log_video(step, path)

    def flush(self) -> None:
        self._flush_monitor()
        for outlet in self._started:
            with self._calling(outlet):
                outlet.logger.flush()

    def idle(self) -> None:
        """Gives the terminal back, between two calls of `Trainer.train`."""
        self.flush()
        for outlet in self._started:
            if isinstance(outlet.logger, ConsoleLogger):
                outlet.logger.hide()

    def close(self, status: str) -> None:
        if status in ("finished", "stopped"):
            self.info.warn()
        self._flush_monitor()
        while self._started:
            outlet = self._started.pop()
            with self._calling(outlet):
                outlet.logger.close(status)

    def state_dict(self) -> State:
        return {
            "n_episodes": self.n_episodes,
            "recent": [episode.to_state() for episode in self.recent],
            "info": self.info.state_dict(),
            "row": self._row,
            "written_at": self._written_at,
        }

    def load_state_dict(self, state: State) -> None:
        self.n_episodes, self._row = state["n_episodes"], state["row"]
        self._written_at = state["written_at"]
        self.recent.extend(Episode(*each) for each in state["recent"])
        self.info.load_state_dict(state["info"])

    def _flush_monitor(self) -> None:
        if self._monitor:
            with self._tolerating("Writing monitor.csv"):
                self._monitor.flush()

    @contextmanager
    def _calling(self, outlet: Outlet) -> Iterator[None]:
        try:
            with self._tolerating(f"The logger {outlet.name}"), outlet.sandbox:
                yield
        except Abandoned:
            log.warning(f"The logger {outlet.name} hangs, so the run ends without it.")
            self._started = [each for each in self._started if each is not outlet]

    @contextmanager
    def _tolerating(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if what not in self._failed:
                self._failed.add(what)
                log.warning(
                    f"{what} failed: {located(error)}. The run goes on; rows may be missing."
                )


def cut_back_logs(directory: Path, step: int) -> None:
    """Also those whose logger is off for now."""
    for path in sorted(directory.iterdir()):
        cut_back = _CUT_BACKS.get(path.name)
        if path.match("events.out.tfevents.*"):
            from rlrun.loggers.tensorboard import cut_back  # slow to import
        try:
            if cut_back:
                rewrite(path, cut_back, step, may_move=path.name in _CUT_BACKS)
        except Held:  # by TensorBoard, which the next event file tells to forget those points
            pass
        except OSError as error:
            log.warning(f"Cannot cut back {path}: {error.strerror}. Rows may repeat in it.")
