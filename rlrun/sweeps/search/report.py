"""A search's report: its trials, its history, and which keys mattered."""

from typing import Any

import optuna

from rlrun.analysis import pages
from rlrun.runs.sweep import SweepDirectory
from rlrun.sweeps.search.tables import test_results, trials_table
from rlrun.sweeps.search.trials import Trial, ranked, trials_of, winner_of

_FEWEST_FOR_IMPORTANCE = 10  # trials
_BEST_SHARE = 0.2


def write_report(sweep: SweepDirectory, study: optuna.Study, settings: dict[str, Any]) -> None:
    """Writes report.html, its figures and its CSV files into the sweep's `report` folder."""
    jobs, direction, folder = sweep.jobs(), settings["direction"], sweep.path / "report"
    trials = trials_of(jobs)
    order, shares = ranked(trials, direction), importance(study, trials, direction)
    folder.mkdir(exist_ok=True)

    body = []
    if (winner := winner_of(trials, direction)) and (test := test_results(jobs, winner, direction)):
        body += [pages.tag("h2", "On the test seeds"), pages.table(test[0])]
        body += [pages.tag("p", line) for line in test[1].splitlines()]
    body += [pages.tag("h2", "History")]
    if pages.can_plot():
        from rlrun.sweeps.search.plots import draw_history

        draw_history(folder / "history", trials, direction)
        body.append(pages.image(folder / "history.svg", "Each trial's mean, in their order"))
    body.append(pages.tag("h2", "Which keys mattered"))
    if shares:
        how = (
            "Each share says how far the best fifth of the trials gather at some of that key's "
            "values (PED-ANOVA). A pruned trial ranks below all that finished."
        )
        rows = [[key, f"{share:.0%}"] for key, share in shares.items()]
        body += [pages.tag("p", how), pages.table((["key", "share"], rows))]
    else:
        body.append(
            pages.tag("p", f"That takes {_FEWEST_FOR_IMPORTANCE} trials with unlike scores.")
        )
    caveat = "Being picked flatters the best means. A pruned trial's mean is from where it stopped."
    body += [pages.tag("h2", "Trials"), pages.tag("p", caveat), pages.table(trials_table(order))]

    keys = dict.fromkeys(key for trial in trials for key in trial.settings)
    records = [
        {"trial": trial.number, "status": trial.status, "mean": trial.mean}
        | {key: _plain(trial.settings.get(key, "")) for key in keys}
        for trial in order
    ]
    pages.write_csv(folder / "trials.csv", records)
    pages.write_csv(folder / "importance.csv", [{"key": k, "share": v} for k, v in shares.items()])
    pages.write_page(folder / "report.html", "rlrun search", body)


def importance(study: optuna.Study, trials: list[Trial], direction: str) -> dict[str, float]:
    """Each key's share, largest first. It goes by rank, so pruned and failed trials count too."""
    stored = {each.number: each for each in study.get_trials(deepcopy=False)}
    ended = [t for t in ranked(trials, direction) if t.status in ("finished", "pruned", "failed")]
    most = max((len(stored[trial.number].params) for trial in ended), default=0)
    # The first trial has the starting settings, which may lie outside the space.
    ended = [t for t in ended if t is not trials[0] or len(stored[t.number].params) == most]
    if len(ended) < _FEWEST_FOR_IMPORTANCE or len({trial.mean for trial in ended}) < 2:
        return {}
    by_rank = optuna.create_study(direction="minimize")
    outcomes = [(trial.status, trial.rung, trial.mean) for trial in ended]
    for trial, outcome in zip(ended, outcomes, strict=True):
        facts = {name: getattr(stored[trial.number], name) for name in ("params", "distributions")}
        by_rank.add_trial(optuna.trial.create_trial(**facts, value=outcomes.index(outcome)))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
    return dict(optuna.importance.get_param_importances(by_rank, evaluator=evaluator))


def _plain(text: str) -> float | str:
    """A number stays one in a spreadsheet, even with a minus sign."""
    try:
        return float(text)
    except ValueError:
        return text
