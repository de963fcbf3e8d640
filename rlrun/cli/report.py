"""`rlrun report RUN`: one page about one run."""

import rlrun
from rlrun.cli.options import Parser
from rlrun.system.terminal import say


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun report", description="Write one HTML page about a run.")
    parser.add_argument("run", metavar="RUN", help="a run directory")
    parser.add_argument("--out", metavar="FILE", help="default: RUN/report.html")
    options = parser.parse_args(arguments)
    say(f"Wrote {rlrun.report(options.run, options.out)}")
    return 0
