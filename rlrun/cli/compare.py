"""`rlrun compare PATH ...`: which set-up is better, and how sure that is."""

import json
import logging
from pathlib import Path

import rlrun
from rlrun.cli.options import Parser
from rlrun.system.terminal import say

log = logging.getLogger(__name__)


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun compare", description="Compare set-ups over their seeds.")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="runs, sweeps, roots or Zoo logs")
    parser.add_argument(
        "--score",
        choices=["test", "final", "mean", "best"],
        help="default: the closing test if all runs have one, or else the final evaluation",
    )
    parser.add_argument("--metric", metavar="TAG", help="a logged tag, such as eval/info/cost")
    parser.add_argument("--lower-is-better", action="store_true", help="as for a cost")
    for option, form, purpose in (
        ("--label", "OLD=NEW", "renames a group; OLD is its label, or one of its runs"),
        ("--color", "LABEL=#RRGGBB", "fixes a group's colour"),
        ("--range", "ENV=LOW,HIGH", "the scores that count as 0 and 1 across envs"),
    ):
        parser.add_argument(option, metavar=form, action="append", default=[], help=purpose)
    parser.add_argument("--out", metavar="DIR", help="default: a new comparison_<N>")
    parser.add_argument("--json", action="store_true", help="print JSON; write only with --out")
    options = parser.parse_intermixed_args(arguments)

    from rlrun.runs.naming import claim_numbered

    report = rlrun.compare(
        options.paths,
        score=options.score,
        metric=options.metric,
        lower_is_better=options.lower_is_better,
        labels=options.label,
        colors=options.color,
        ranges=options.range,
    )
    say(json.dumps(report.to_dict(), indent=2) if options.json else str(report))
    if options.out or not options.json:
        page = report.save(options.out or claim_numbered(Path(), "comparison"))
        files = "PDF, LaTeX and CSV" if any(page.parent.glob("*.pdf")) else "LaTeX and CSV"
        log.info(f"Report: {page}, beside its {files} files")
    return 0
