"""Windows' paths and shells, and runs that come from another system."""

import json
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlrun import ConfigError
from rlrun.config.overrides import normalize, parse
from rlrun.runs.naming import folder_name
from rlrun.system import paths, shell
from rlrun.system.files import output_file
from tests.support import A2C, REPOSITORY, episodes, manifest, needs, train

SYSTEMS = REPOSITORY / "tests/fixtures/systems"
SHOP = next(SYSTEMS.glob("linux/.sweeps/*/code/*/shop.py"))
RUN, SWEEP = Path("runs/x_1"), Path("runs/.sweeps/sweep_1")


@pytest.fixture
def as_on_windows(monkeypatch):
    monkeypatch.setattr(paths, "ON_WINDOWS", True)


@given(
    st.sampled_from(["C:\\", "\\\\server\\share\\", ".\\", "..\\"]),
    st.text("\\ ()[]{}=:.'#néw", max_size=12),
)
def test_a_path_reaches_its_key_as_it_was_typed(start, rest):
    (override,) = normalize([f"env.kwargs.file={start}{rest}"], multirun=False)
    assert parse(override).value() == start + rest


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        ("/home/a b/shop.py", "home/a b/shop.py"),
        (r"D:\a b\shop.py", "D%3A/a b/shop.py"),
        (r"\\nas\team\shop.py", "%5C%5Cnas%5Cteam/shop.py"),
    ],
)
def test_a_path_of_any_system_has_one_place_in_a_copy(path, inside):
    assert paths.mirrored(Path(path)) == Path(inside)
    assert PureWindowsPath(str(paths.unmirrored(Path(inside)))) == PureWindowsPath(path)


def test_a_drive_is_not_taken_for_a_module(cli):
    assert r"env=C:\work\shop.py:ClassName" in cli(r"env=C:\work\shop.py")[2]
    assert r"No file C:\work\shop.py" in cli(r"env=C:\work\shop.py:Shop")[2]


def test_names_that_windows_reserves(as_on_windows):
    names = ["CON", "nul.v2", "console.v2", 'a<b>|"?*']
    assert list(map(folder_name, names)) == ["CON", "nul-v2", "console.v2", "a-b-----"]
    assert train(A2C, "total_steps=5 name=CON").run_dir.name == "CON_1"
    with pytest.raises(ConfigError, match="no file or folder called aux"):
        train(A2C, "total_steps=5 root=aux/runs")
    with pytest.raises(ConfigError, match=r"called Nul\.csv"):
        output_file("Nul.csv", "rows", ".csv")


def test_whole_paths_with_spaces_and_brackets_work_everywhere(cli):
    (home := Path("my wörk (2) [x]").absolute()).mkdir()
    shutil.copy(SHOP, home)
    (home / "rule.py").write_text("def stock(obs, mask): return 1")
    (home / "e.yaml").write_text("total_steps: 40")
    (home / "cases.csv").write_text("name,seed\na,1\nb,2\n")
    rule, run = f"{home / 'rule.py'}:stock", home / "runs/x_1"
    env, keys = f"env={home / 'shop.py'}:Shop", {"env.baseline": rule, "root": home / "runs"}
    keys |= {"experiment": home / "e.yaml", "env.test_cases": home / "cases.csv"}
    for command in (
        [
            *A2C.split(),
            f"--config-dir={home}",
            env,
            *(f"{key}={each}" for key, each in keys.items()),
        ],
        [*A2C.split(), f"init_from={run}", f"root={home / 'runs'}", "total_steps=10", env],
        ["resume", run, "total_steps=80"],
        ["eval", run, "--against", rule, home / "runs/x_2", "--out", home / "rows.csv"],
    ):
        code, _, err = cli(*command)
        assert code == 0, err
    assert manifest(run)["step"] == 80 and manifest(run)["test"]["episodes"] == 2
    listed = cli("ls", home / "runs" / "x_*")[1]  # which no shell has expanded
    assert "x_1" in listed and "x_2" in listed


WORDS = {
    r"runs\x_1": r"runs\x_1",
    r"runs\a b": r'"runs\a b"',
    "seed=range(1,3)": '"seed=range(1,3)"',
    "name=$it's": "'name=$it''s'",
}


def test_commands_are_shown_for_the_shells_of_windows(as_on_windows):
    assert {word: shell.quote(word) for word in WORDS} == WORDS


@pytest.mark.ci
@pytest.mark.skipif(not shutil.which("pwsh"), reason="this system lacks PowerShell")
def test_powershell_reads_them_back(as_on_windows):
    words = [*WORDS, "a=[1,2]", "b={c:d}", "\u2019`\u201d;@#", "-x.y=1"]
    echo = [sys.executable, "-c", "import sys, json; print(json.dumps(sys.argv[1:]))"]
    Path("a.ps1").write_text("& " + shell.join(echo + words), "utf-8")
    assert json.loads(subprocess.check_output(["pwsh", "-NoProfile", "a.ps1"])) == words


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_a_run_of_either_system_opens_and_resumes(cli, system):
    shutil.copytree(SYSTEMS / system, "runs")
    shutil.copy(SHOP, ".")
    before = episodes(RUN)
    assert "finished" in cli("ls", "runs")[1] and cli("report", RUN)[0] == 0
    assert "env.id=NEW/PATH/shop.py:Shop" in cli("resume", RUN, "total_steps=100")[2]
    assert cli("resume", RUN, "total_steps=100", "env.id=shop.py:Shop")[0] == 0
    assert episodes(RUN)[: len(before)] == before and len(episodes(RUN)) == 20


@pytest.mark.ci
@pytest.mark.parametrize("system", ["linux", "windows"])
def test_a_sweep_of_either_system_resumes_on_its_copy_of_the_code(cli, system):
    shutil.copytree(SYSTEMS / system, "runs")
    code, _, err = cli("resume", SWEEP, "total_steps=100", "--trust")
    assert code == 0 and "the sweep's copy" in err and len(episodes(RUN)) == 20


@pytest.mark.ci
@needs("optuna")
def test_a_search_goes_on_without_its_project(cli):
    Path("mine").mkdir()
    env = f"env={Path(shutil.copy(SHOP, 'mine')).absolute()}:Shop"
    search = "-m", "hydra/sweeper=optuna", "algo.lr=interval(0.001,0.01)", "total_steps=20"
    assert cli(*search, *A2C.split(), env, "hydra.sweeper.n_trials=1")[0] == 0
    shutil.rmtree("mine")
    code, out, _ = cli("resume", SWEEP, "hydra.sweeper.n_trials=2")
    assert code == 0 and "2 finished" in out
