"""`rlrun compare PATH ...`: which set-up is better, and how sure that is."""

import json
import logging
from pathlib import Path

from rlrun.cli.output import Parser, say, table
from rlrun.core.text import visible
from rlrun.errors import ConfigError

log = logging.getLogger(__name__)


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun compare", description="Compare set-ups over their seeds.")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="runs, sweeps, roots or Zoo logs")
    parser.add_argument(
        "--score",
        choices=["final", "mean", "best"],
        default="final",
        help="of a run's evaluations; default: final. `best` is biased upwards",
    )
    parser.add_argument("--out", metavar="DIR", help="default: a new comparison_<N>")
    parser.add_argument("--json", action="store_true", help="print JSON; write only with --out")
    options = parser.parse_intermixed_args(arguments)

    from rlrun.analysis.comparing import compare
    from rlrun.analysis.finding import find_runs
    from rlrun.analysis.report import write_report
    from rlrun.analysis.tables import as_dict, as_tables, method
    from rlrun.runs.naming import claim_numbered

    comparison = compare(*find_runs(options.paths), options.score)
    left_out = [visible(f"Left out {path}: {why}") for path, why in comparison.left_out]
    if not comparison.tasks:
        problem = f"There is no finished, evaluated run in {', '.join(options.paths)}."
        raise ConfigError("\n".join([problem, *left_out]))
    if options.json:
        say(json.dumps(as_dict(comparison), indent=2))
    else:
        say(method(comparison))
        for task in comparison.tasks:
            say(f"\n{visible(task.name)}\n" + "\n\n".join(table(*each) for each in as_tables(task)))
        say("\n".join(["", *left_out]))
    for warning in comparison.warnings:
        log.warning(visible(warning))

    if options.out or not options.json:
        out = (
            Path(options.out).expanduser() if options.out else claim_numbered(Path(), "comparison")
        )
        try:
            write_report(comparison, out)
        except OSError as error:
            raise ConfigError(f"Cannot write in {out}: {error.strerror}. Use --out.") from None
        log.info(f"Report: {out / 'report.html'}, beside its CSV files")
    return 0
