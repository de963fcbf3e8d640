"""Gathers a run's episodes and metrics into rows, and hands each row to every logger."""

import importlib
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from rlrun.envs.checked import Episode
from rlrun.loggers.base import STEP, Logger, RunInfo
from rlrun.loggers.console import ConsoleLogger
from rlrun.loggers.monitor import Monitor
from rlrun.state import State

_WINDOW = 100  # episodes in a rollout/ mean
_LOG_FILES = {
    "progress.csv": "csv",
    "progress.jsonl": "json",
    "events.out.tfevents.*": "tensorboard",
}


class Recorder:
    def __init__(self, loggers: Iterable[Logger]) -> None:
        self._loggers = list(loggers)
        self._started: list[Logger] = []
        self._monitor: Monitor | None = None
        self._recent: deque[Episode] = deque(maxlen=_WINDOW)
        self._row: dict[str, float] = {}
        self._written_at = -1
        self.n_episodes = 0
        self.latest: dict[str, float] = {}  # of every tag so far

    def start(self, directory: Path, config: dict[str, Any]) -> None:
        run = RunInfo(directory, config, config["total_steps"], self._written_at)
        for pattern, module in _LOG_FILES.items():  # also those whose logger is off for now
            for path in directory.glob(pattern):
                importlib.import_module(f"rlrun.loggers.{module}").cut_back(path, self._written_at)
        self._monitor = Monitor(directory, config["env"]["id"], self.n_episodes)
        for logger in self._loggers:
            logger.start(run)
            self._started.append(logger)

    def add_episodes(self, episodes: list[Episode]) -> None:
        assert self._monitor
        self._monitor.add(episodes)
        self._recent.extend(episodes)
        self.n_episodes += len(episodes)

    def rollout_metrics(self) -> dict[str, float]:
        if not self._recent:
            return {}
        metrics = {
            "rollout/ep_rew_mean": fmean(episode.reward for episode in self._recent),
            "rollout/ep_len_mean": fmean(episode.length for episode in self._recent),
        }
        if any(episode.success is not None for episode in self._recent):
            metrics["rollout/success_rate"] = fmean(bool(e.success) for e in self._recent)
        return metrics

    def add(self, metrics: Mapping[str, float]) -> None:
        self._row |= {tag: v if type(v) is int else float(v) for tag, v in metrics.items()}

    def write_row(self, step: int) -> None:
        """If this step has its row already, the metrics wait for the next."""
        if self._row and step > self._written_at:
            self._written_at = step
            row, self._row = {STEP: step} | self._row, {}
            self.latest |= row
            for logger in self._loggers:
                logger.log(step, row)
            self.flush()

    def flush(self) -> None:
        if self._monitor:
            self._monitor.flush()

    def flush_all(self) -> None:
        self.flush()
        for logger in self._started:
            logger.flush()

    def idle(self) -> None:
        """Gives the terminal back, between two calls of `Trainer.train`."""
        self.flush_all()
        for logger in self._started:
            if isinstance(logger, ConsoleLogger):
                logger.hide()

    def close(self, status: str) -> None:
        with ExitStack() as stack:  # one failure does not keep the others open
            stack.callback(self.flush)
            while self._started:
                stack.callback(self._started.pop().close, status)

    def state_dict(self) -> State:
        return {
            "n_episodes": self.n_episodes,
            "recent": list(self._recent),
            "row": self._row,
            "written_at": self._written_at,
        }

    def load_state_dict(self, state: State) -> None:
        self.n_episodes, self._row = state["n_episodes"], state["row"]
        self._written_at = state["written_at"]
        self._recent.extend(Episode(*episode) for episode in state["recent"])
