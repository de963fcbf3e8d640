"""Reads a log folder of RL Baselines3 Zoo, `<algo>/<env>_<N>`, as a run."""

import json
from pathlib import Path

import numpy as np

from rlrun.analysis.records import Record
from rlrun.runs.directory import read_evaluations
from rlrun.runs.documents import TagIgnoringLoader, read_yaml

# Of args.yml's keys, those that bear on learning or scoring. config.yml has the rest.
_ARGUMENTS = ("eval_freq", "eval_episodes", "n_eval_envs", "trained_agent", "device")
_ENV_KEYS = {"env_kwargs": "env.kwargs", "eval_env_kwargs": "env.eval_kwargs"}


class ZooRecord(Record):
    """The record of a run that RL Baselines3 Zoo made."""

    def seconds(self, steps: np.ndarray) -> np.ndarray:
        """From the times at which training episodes ended, in all its envs."""
        lengths, times = _episodes(self.path)
        return np.interp(steps, [0, *np.cumsum(lengths)], [0, *times])


def is_zoo_run(path: Path) -> bool:
    return (path / path.name.rpartition("_")[0] / "args.yml").is_file() or (
        (path / "0.monitor.csv").is_file() and any(path.glob("*/args.yml"))
    )


def read_zoo_run(path: Path) -> Record:
    """The record of one of the Zoo's log folders."""
    folder = next(path.glob("*/args.yml")).parent
    arguments, config = (
        read_yaml(folder / name, TagIgnoringLoader) for name in ("args.yml", "config.yml")
    )
    planned = config.pop("n_timesteps")
    total = int(arguments["n_timesteps"] if arguments["n_timesteps"] > 0 else float(planned))
    settings = {"total_steps": total, "env.id": arguments["env"]}
    for theirs, ours in _ENV_KEYS.items():
        given = config.pop(theirs, None) or {}
        merged = (given if isinstance(given, dict) else {"": given}) | (arguments.get(theirs) or {})
        settings |= {f"{ours}.{key}": value for key, value in merged.items()}
    settings["env.wrappers"] = config.pop("env_wrapper", None) or []
    settings |= config | {key: arguments.get(key) for key in _ARGUMENTS}

    steps, scores = read_evaluations(path)
    lengths = _episodes(path)[0]
    step = int(max(lengths.sum(), steps.max(initial=0)))
    # The Zoo also saves its model after Ctrl-C. Then an evaluation is missing, or else episodes.
    if len(steps):
        reached_end = steps[-1] + steps[0] > total
    else:
        reached_end = step + lengths.max(initial=0) * int(config.get("n_envs", 1)) >= total
    is_whole = reached_end and (path / f"{folder.name}.zip").is_file()
    return ZooRecord(
        path=path,
        name="zoo",
        algo=f"zoo/{arguments['algo']}",
        env=str(arguments["env"]),
        seed=int(arguments["seed"]),
        status="finished" if is_whole else "interrupted",
        step=max(step, total) if is_whole else step,
        total_steps=total,
        best=float(scores.max()) if len(scores) and np.isfinite(scores).all() else None,
        settings=settings,
    )


def _episodes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Their lengths, and the seconds at which they ended, in that order."""
    ends, starts = [], []
    for file in path.glob("*monitor.csv"):
        # What follows the last line break is empty, or half written.
        first, header, *rows = [*file.read_text(encoding="utf-8").split("\n")[:-1], "", ""]
        if header:
            starts.append(json.loads(first.removeprefix("#"))["t_start"])
            cells = (row.split(",") for row in rows if row)
            ends += [(float(cell[2]) + starts[-1], int(cell[1])) for cell in cells]
    times, lengths = np.array(sorted(ends)).reshape(-1, 2).T
    return lengths, times - min(starts, default=0)
