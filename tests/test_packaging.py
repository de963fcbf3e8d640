"""The package works from outside the checkout."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import REPOSITORY, manifest


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_from_an_empty_folder(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    requirement = f"git+file://{REPOSITORY}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir=dist", REPOSITORY], check=True)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target=site", requirement], check=True)

    (empty := tmp_path / "empty").mkdir()
    options = {"cwd": empty, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "from rlrun.config.sources import BUILT_IN; print(BUILT_IN, end='')"
    found = subprocess.check_output([sys.executable, "-c", where], text=True, **options)
    assert found == str(tmp_path / "site/rlrun/conf")
    said = subprocess.check_output([tmp_path / "site/bin/rlrun", "--help"], text=True, **options)
    assert Path(said.split("begins at ")[1].strip()).with_name("docs").joinpath("sets.md").exists()
    subprocess.run(
        [tmp_path / "site/bin/rlrun", "algo=dqn", "env=CartPole-v1"], check=True, **options
    )
    assert manifest(empty / "runs/dqn_CartPole-v1_1")["status"] == "finished"
    assert [path.name for path in empty.iterdir()] == ["runs"]


@pytest.mark.slow
def test_all_extras_can_be_installed_together():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    everything = f"{REPOSITORY}[{','.join(project['optional-dependencies'])}]"
    tested = f"--constraint={REPOSITORY / 'scripts/constraints.txt'}"
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", tested, everything]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_import_by_name_gets_past_the_import_rules():
    """The package's own names and the verbs are loaded on first use, from the top."""
    sources = (REPOSITORY / "rlrun").rglob("*.py")
    by_name = [path for path in sources if re.search(r'import_module\(f?"rlrun', path.read_text())]
    assert [path.name for path in by_name] == ["main.py"]
