"""What a sweep shows at its end: a table, and a search's winner."""

import re
import shlex
from collections import Counter
from typing import Any

from rlrun.cli.output import figure, say
from rlrun.core.text import table, visible
from rlrun.runs.documents import config_text
from rlrun.runs.files import replace_text
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.search import by_trial, trial_score


def summarize(sweep: SweepDirectory, manifest: dict[str, Any], jobs: list[Job]) -> None:
    if not any(job.attempts or job.error for job in jobs) and not sweep.stopping:
        return
    header = ["job", "trial", "status", "final score", "run", "settings"]
    rows = [
        [j.number, j.trial, j.status, figure(j.score), j.run or "", short_label(j.label)]
        for j in jobs
    ]
    if not manifest["search"]:
        header, rows = [header[0], *header[2:]], [[row[0], *row[2:]] for row in rows]
    say("\n" + table(header, rows))
    counts = Counter(job.status for job in jobs)
    say(
        f"\n{', '.join(f'{n} {status}' for status, n in counts.items())}. Runs are in {sweep.root}."
    )
    if manifest["search"]:
        _crown_winner(sweep, manifest, jobs)
    path = shlex.quote(str(sweep.path))
    has_failures_to_retry = "failed" in counts and not manifest["search"]
    if sweep.stopping or has_failures_to_retry or counts.keys() & {"pending", "interrupted"}:
        say(f"To go on: rlrun resume {path}")
    elif not manifest["search"] and len(jobs) > 1:
        say(f"Next: rlrun compare {path}")


def _crown_winner(sweep: SweepDirectory, manifest: dict[str, Any], jobs: list[Job]) -> None:
    trials = by_trial(jobs)
    scores = {n: score for n, seeds in trials.items() if (score := trial_score(seeds)) is not None}
    if not scores:
        return
    pick = max if manifest["hydra"]["sweeper"]["direction"] == "maximize" else min
    best = pick(scores, key=scores.__getitem__)
    winner, seeds = trials[best][0], len(trials[best])
    settings = re.sub(r" seed=\d+$", "", winner.label)
    over = f", the mean of {seeds} seeds" if seeds > 1 else ""
    headline = f"Trial {best} is the best of {len(trials)}, with {figure(scores[best])}{over}:"
    config = {k: v for k, v in (winner.config or {}).items() if k not in ("root", "name", "logger")}
    path = sweep.path / "best.yaml"
    replace_text(path, f"# {headline}\n# {visible(settings)}\n{config_text(config)}")
    say(f"\n{headline}\n  {settings}\nBeing picked flatters that score, so try other seeds:")
    say(f"  rlrun -m experiment={shlex.quote(str(path))} seed=101,102,103")


def short_label(label: str) -> str:
    """Optuna's suggestions have 16 digits."""
    return re.sub(r"(?<==)-?\d\.\d{9,}(e-?\d+)?", lambda found: f"{float(found[0]):.4g}", label)
