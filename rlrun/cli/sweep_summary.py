"""What a sweep shows at its end: a table of its jobs, or a search's ranking and winner."""

import csv
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rlrun.config.validate import is_default_name
from rlrun.core.text import table, visible
from rlrun.errors import ConfigError
from rlrun.evaluation.verdict import in_brief
from rlrun.runs.documents import config_text
from rlrun.runs.sweep import Job, SweepDirectory
from rlrun.sweeps.search.tables import test_results, trials_table
from rlrun.sweeps.search.trials import Trial, ranked, short_label, tests_of, trials_of, winner_of
from rlrun.system import shell
from rlrun.system.files import replace_text
from rlrun.system.terminal import figure, say


def summarize(sweep: SweepDirectory, manifest: dict[str, Any], jobs: list[Job]) -> None:
    if not any(job.attempts or job.error for job in jobs) and not sweep.stopping:
        return
    statuses, path = {job.status for job in jobs}, shell.quote(sweep.path)
    if manifest["search"]:
        _summarize_search(sweep, manifest["hydra"]["sweeper"]["direction"], jobs)
    else:
        rows = [
            [
                j.number,
                j.status,
                _test_of(sweep, j),
                figure(j.score),
                j.run or "",
                short_label(j.label),
            ]
            for j in jobs
        ]
        say("\n" + table(["job", "status", "test", "final score", "run", "settings"], rows))
        say(f"\n{_counted(job.status for job in jobs)}. Runs are in {sweep.root}.")
    has_failures_to_retry = "failed" in statuses and not manifest["search"]
    if sweep.stopping or has_failures_to_retry or statuses & {"pending", "paused", "interrupted"}:
        say(f"To go on: rlrun resume {path}")
    elif not manifest["search"] and len(jobs) > 1:
        say(f"Next: rlrun compare {path}")


def _test_of(sweep: SweepDirectory, job: Job) -> str:
    with suppress(ConfigError):
        if (run := sweep.run_of(job)) and (test := run.read_manifest().get("test")):
            return in_brief(test)
    return ""


def _counted(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())


def _summarize_search(sweep: SweepDirectory, direction: str, jobs: list[Job]) -> None:
    if not (trials := ranked(trials_of(jobs), direction)):
        return
    say("\n" + table(*trials_table(trials)))
    say(f"\nTrials: {_counted(trial.status for trial in trials)}. Runs are in {sweep.root}.")
    if not (winner := winner_of(trials, direction)):
        return
    _write_winner(sweep, winner, len(trials))
    folder = sweep.path / "report"
    if not sweep.stopping and (folder / "importance.csv").is_file():
        with (folder / "importance.csv").open(encoding="utf-8", newline="") as file:
            shares = [f"{row['key']} {float(row['share']):.0%}" for row in csv.DictReader(file)]
        say(f"The keys that mattered most: {', '.join(shares[:3])}.")
    if test := test_results(jobs, winner, direction):
        say(f"\nOn the test seeds, which is the figure to publish:\n{table(*test[0])}\n{test[1]}")
        stems = {
            str(job.run).rpartition("_")[0]
            for each in tests_of(jobs, winner).values()
            for job in each
            if job.run
        }
        patterns = (shell.quote(f"{sweep.root / stem}_*") for stem in sorted(stems))
        say(f"For their curves: rlrun compare {' '.join(patterns)}")
    else:
        say("Being picked flatters that score, so try other seeds:")
        seeds = shell.quote("hydra.sweeper.test_seeds=range(100,110)")
        say(f"  rlrun resume {shell.quote(sweep.path)} {seeds}")
    if not sweep.stopping and (folder / "report.html").is_file():
        say(f"Report: {folder / 'report.html'}")


def _write_winner(sweep: SweepDirectory, winner: Trial, n_trials: int) -> None:
    over = f", the mean of {len(winner.jobs)} seeds" if len(winner.jobs) > 1 else ""
    headline = f"Trial {winner.number} is the best of {n_trials}, with {figure(winner.mean)}{over}"
    headline += ", though none met the budget" * bool(winner.excess)
    config = winner.jobs[0].config or {}
    left_out = ["root", "logger", *["name"] * is_default_name(config)]
    config = {key: value for key, value in config.items() if key not in left_out}
    path = sweep.path / "best.yaml"
    replace_text(path, f"# {headline}:\n# {visible(winner.label)}\n{config_text(config)}")
    say(f"{headline}. To run it:\n  rlrun {shell.quote(f'experiment={path}')}")
