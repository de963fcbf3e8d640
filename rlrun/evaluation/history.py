"""A run's evaluations so far, and `evaluations.npz`."""

import itertools
from contextlib import suppress
from pathlib import Path

import numpy as np

from rlrun.errors import warn_once
from rlrun.evaluation.results import Evaluation
from rlrun.system.files import replacing
from rlrun.system.held import put_back


class History:
    """The result of each evaluation, and the step at which it was played."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self._rows: list[dict[str, np.ndarray]] = []  # what each adds to the file's arrays
        self._path: Path | None = None
        self._written = 0

    def open(self, directory: Path) -> None:
        """Takes the file back to what the checkpoint knew, if the run is resumed."""
        self._path, self._written = directory / "evaluations.npz", 0
        if not self.steps:
            with suppress(PermissionError):  # it is held, and the first evaluation replaces it
                put_back(self._path).unlink(missing_ok=True)
        self.flush()

    def add(self, step: int, result: Evaluation) -> None:
        if step in self.steps[-1:]:  # a signal cut its hooks short, so it was done again
            del self.steps[-1], self._rows[-1]
        self.steps.append(step)
        row = {"results": result.rewards, "ep_lengths": result.lengths}
        row |= {} if result.successes is None else {"successes": result.successes}
        if role := result.leading_role:
            row["scored"] = np.array(result.roles) == role
        self._rows.append(row | {f"info/{key}": values for key, values in result.info.items()})
        # The file is rewritten whole, so a long history is written ever less often.
        if len(self.steps) >= 1.01 * self._written:
            self.flush()

    def values(self, metric: str) -> np.ndarray:
        """Each episode's part in a figure. Shape (evaluations, episodes)."""
        names = {"mean_reward": "results", "mean_ep_length": "ep_lengths"}
        name = (names | {"success_rate": "successes"}).get(metric, metric)
        return np.array([row.get(name, 0 * row["ep_lengths"]) for row in self._rows], float)

    def latest_steps(self) -> int:
        """That the latest evaluation took."""
        return int(self._rows[-1]["ep_lengths"].sum())

    def episodes_at(self, step: int) -> set[tuple[float, int]]:
        """The reward and the length of each, if there was an evaluation at that step."""
        rows = (row for at, row in zip(self.steps, self._rows, strict=True) if at == step)
        pairs = (
            zip(row["results"].tolist(), row["ep_lengths"].tolist(), strict=True) for row in rows
        )
        return set(itertools.chain(*pairs))

    def flush(self) -> None:
        if self._path and self._written < len(self.steps):
            try:
                with replacing(self._path, is_log=True) as draft, draft.open("wb") as file:
                    np.savez(file, **self.arrays())  # type: ignore[arg-type]
                self._written = len(self.steps)
            except OSError as error:  # the checkpoint has the history too, and a resume writes it
                warn_once(f"Cannot write {self._path}: {error.strerror}.")

    def arrays(self) -> dict[str, np.ndarray]:
        """An evaluation in which the env told of no success counts as all failures."""
        arrays = {"timesteps": np.array(self.steps, np.int64)}
        for name in dict.fromkeys(["results", "ep_lengths", *itertools.chain(*self._rows)]):
            rows = [row.get(name, np.zeros(len(row["results"]), bool)) for row in self._rows]
            arrays[name] = np.array(rows)
        return arrays

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.steps, names = arrays["timesteps"].tolist(), [n for n in arrays if n != "timesteps"]
        self._rows = [{name: arrays[name][at] for name in names} for at in range(len(self.steps))]
