"""`rlrun ls [ROOT]`: a table of runs."""

import json
import os
from pathlib import Path
from typing import Any

from rlrun.cli.options import Parser
from rlrun.core.text import table
from rlrun.system.terminal import figure, say

_FIELDS = ("algo", "env", "seed", "status", "step", "total_steps")


def run(arguments: list[str]) -> int:
    parser = Parser(prog="rlrun ls", description="List runs, with the settings that differ.")
    parser.add_argument("root", metavar="ROOT", nargs="?", help="or a sweep; default: runs")
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    options = parser.parse_args(arguments)

    from rlrun.analysis.finding import find_runs
    from rlrun.analysis.records import as_text, differing
    from rlrun.evaluation.verdict import in_brief

    root = options.root or "runs"
    records, broken = find_runs([root] if options.root or Path(root).is_dir() else [])
    rows: list[dict[str, Any]] = [
        {"path": str(record.path)}
        | {name: getattr(record, name) for name in _FIELDS}
        | {
            "test": record.test,
            "best_mean_reward": record.best,
            "settings": settings,
            "error": None,
        }
        for record, settings in zip(records, differing(records), strict=True)
    ]
    if options.json:
        blank = dict.fromkeys([*_FIELDS, "test", "best_mean_reward"]) | {
            "status": "broken",
            "settings": {},
        }
        rows += [{"path": str(path)} | blank | {"error": why} for path, why in broken]
        say(json.dumps(rows, indent=2, default=str))
        return 0

    cells = [
        [
            row["path"],
            row["algo"],
            row["env"].rpartition(os.sep)[2] if ".py:" in row["env"] else row["env"],
            row["seed"],
            row["status"],
            f"{row['step']:,}/{row['total_steps']:,}",
            in_brief(row["test"]) if row["test"] else "",
            figure(row["best_mean_reward"]),
            as_text(row["settings"]),
        ]
        for row in rows
    ]
    cells += [[path, "", "", "", "broken", "", "", "", why] for path, why in broken]
    header = ["run", "algo", "env", "seed", "status", "steps", "test", "best", "settings"]
    say(table(header, cells) if cells else f"There are no runs in {root}.")
    return 0
