"""A progress bar on a terminal or in a notebook, and plain lines anywhere else."""

import contextlib
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from rlrun.core.text import visible
from rlrun.loggers.base import Logger, RunInfo

if TYPE_CHECKING:
    from rlrun.loggers.notebook import NotebookBar

_SCORES = {
    "rollout/ep_rew_mean": "train",
    "eval/mean_reward": "eval",
    "eval/success_rate": "success",
}
_SECONDS_BETWEEN_LINES = 5.0


class ConsoleLogger(Logger):
    """Shows progress to the user."""

    def start(self, run: RunInfo) -> None:
        self._total, self._printed_at = run.total_steps, time.monotonic()
        self._latest: dict[str, float] = {}
        self._bar: Progress | None = None
        console = Console()
        self._cell: NotebookBar | None = None
        if console.is_jupyter:
            from rlrun.loggers import notebook

            self._cell = notebook.NotebookBar(max(run.logged_step, 0), run.total_steps)
        elif console.is_interactive:
            self._bar = Progress(
                BarColumn(bar_width=None),
                TextColumn("{task.completed:,}/{task.total:,}"),
                TextColumn("ETA"),
                TimeRemainingColumn(),
                TextColumn("{task.description}", markup=False),
                console=console,
                refresh_per_second=5,
            )
            self._task = self._bar.add_task(
                "", total=run.total_steps, completed=max(run.logged_step, 0)
            )
            self._bar.start()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._latest.update(metrics)
        rate = [f"{self._latest['time/fps']:,.0f} steps/s"] if "time/fps" in self._latest else []
        scores = [
            f"{n} {self._latest[tag]:.5g}" for tag, n in _SCORES.items() if tag in self._latest
        ]
        text = "  ".join(rate + scores + self._info())
        waited = time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES
        if self._cell:
            self._cell.update(step, text)
        elif self._bar:
            self._bar.start()
            self._bar.update(self._task, completed=step, description=text)
        elif waited or "eval/mean_reward" in metrics or step >= self._total:
            self._printed_at = time.monotonic()
            with contextlib.suppress(BrokenPipeError):  # `| head` must not cost a run
                print(f"step {step:,}/{self._total:,}  {text}", flush=True)

    def _info(self) -> list[str]:
        """The values of `env.info_keys`, from the latest evaluation or else from training."""
        for prefix, name in (("eval/info/", "eval"), ("rollout/info/", "train")):
            if values := [
                f"{visible(tag.removeprefix(prefix))} {value:.5g}"
                for tag, value in self._latest.items()
                if tag.startswith(prefix)
            ]:
                return [f"({name}: {', '.join(values)})"]
        return []

    def close(self, status: str) -> None:
        self.hide()

    def hide(self) -> None:
        if self._cell:
            self._cell.show()
        if self._bar:
            self._bar.stop()
