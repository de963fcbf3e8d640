"""Runs the tests on the newest or the oldest releases that pyproject.toml allows.

    python3 scripts/test_versions.py newest|oldest [--extras a,b] [PYTEST ARGUMENT ...]

It makes a virtual environment of its own, for the Python that runs it. A requirement with no
lower bound, and whatever the requirements need in turn, is at its newest either way.
"""

import argparse
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
EXTRAS = "dev,joblib,onnx,optuna,pettingzoo,plot,video"


def oldest_allowed(extras: list[str]) -> list[str]:
    """A pin for each requirement that has a lower bound, with its environment marker."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"]
    for extra in extras:
        requirements += project["optional-dependencies"][extra]
    bounds = (re.match(r"([^;]+?)>=([\d.]+)[^;]*(;.*)?", each) for each in requirements)
    return [f"{bound[1]}=={bound[2]}{bound[3] or ''}" for bound in bounds if bound]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("releases", choices=["newest", "oldest"])
    parser.add_argument("--extras", default=EXTRAS, help="default: %(default)s")
    options, for_pytest = parser.parse_known_args()

    folder = REPOSITORY / ".venv" / "{}-{}.{}".format(options.releases, *sys.version_info)
    if not folder.exists():
        venv.create(folder, with_pip=True, symlinks=True)
    python = folder / "bin/python"
    install = [python, "-m", "pip", "install", "--quiet", "--editable", f".[{options.extras}]"]
    if options.releases == "oldest":
        install += oldest_allowed(options.extras.split(","))
    else:
        install += ["--upgrade", "--upgrade-strategy=eager"]
    test = [python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *for_pytest]
    for command in (install, [python, "-m", "pip", "list"], test):
        if code := subprocess.call(command, cwd=REPOSITORY):
            sys.exit(code)


if __name__ == "__main__":
    main()
