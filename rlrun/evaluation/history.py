"""A run's evaluations so far, and `evaluations.npz`."""

from pathlib import Path

import numpy as np

from rlrun.errors import warn_once
from rlrun.evaluation.results import Evaluation
from rlrun.system.files import replacing

_INFO = "info/"  # begins the name of an array for one of `env.info_keys`


class History:
    """The result of each evaluation, and the step at which it was played."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self._results: list[Evaluation] = []
        self._path: Path | None = None
        self._written = 0

    def open(self, directory: Path) -> None:
        """Takes the file back to what the checkpoint knew, if the run is resumed."""
        self._path, self._written = directory / "evaluations.npz", 0
        if not self.steps:
            self._path.unlink(missing_ok=True)
        self.flush()

    def add(self, step: int, result: Evaluation) -> None:
        if step in self.steps[-1:]:  # a signal cut its hooks short, so it was done again
            del self.steps[-1], self._results[-1]
        self.steps.append(step)
        self._results.append(result)
        # The file is rewritten whole, so a long history is written ever less often.
        if len(self.steps) >= 1.01 * self._written:
            self.flush()

    def flush(self) -> None:
        if self._path and self._written < len(self.steps):
            try:
                with replacing(self._path) as draft, draft.open("wb") as file:
                    np.savez(file, **self.arrays())  # type: ignore[arg-type]
                self._written = len(self.steps)
            except OSError as error:  # the checkpoint has the history too, and a resume writes it
                warn_once(f"Cannot write {self._path}: {error.strerror}.")

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            "timesteps": np.array(self.steps, np.int64),
            "results": np.array([result.rewards for result in self._results]),
            "ep_lengths": np.array([result.lengths for result in self._results]),
        }
        flags = [result.successes for result in self._results]
        if any(row is not None for row in flags):
            failures = np.zeros(arrays["results"].shape[1], bool)
            arrays["successes"] = np.array([failures if row is None else row for row in flags])
        for key in self._results[0].info if self._results else ():
            arrays[f"{_INFO}{key}"] = np.array([result.info[key] for result in self._results])
        return arrays

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.steps = arrays["timesteps"].tolist()
        successes = arrays.get("successes", [None] * len(self.steps))
        rows = zip(arrays["results"], arrays["ep_lengths"], successes, strict=True)
        info = {n.removeprefix(_INFO): rows for n, rows in arrays.items() if n.startswith(_INFO)}
        self._results = [
            Evaluation(*row, capped=0, info={key: values[at] for key, values in info.items()})
            for at, row in enumerate(rows)
        ]
