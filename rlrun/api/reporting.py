"""`rlrun.report`: one page about one run."""

import os
from pathlib import Path

from rlrun.analysis.run_report import run_page
from rlrun.runs.directory import RunDirectory
from rlrun.system.files import output_file, replace_text


def report(run: str | os.PathLike[str], path: str | os.PathLike[str] | None = None) -> Path:
    """Writes an HTML file that needs no other, by default `report.html` in the run, and returns its
    path. It reads the run as data, and runs none of its code."""
    directory = RunDirectory.existing(run)
    file = output_file(path or directory.path, "report", ".html")
    replace_text(file, run_page(directory))
    return file
