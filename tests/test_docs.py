"""The docs' examples run. A code block whose first line is `# <file name>` becomes that file."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import REPOSITORY, logged, write_examples

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
BUILD = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
IN_THE_WHEEL = BUILD["targets"]["wheel"]["force-include"]
FEW_STEPS = ["total_steps=1100", "callbacks.eval.every=500", "callbacks.eval.episodes=1"]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def typed(page, languages=("sh",)):
    lines = "\n".join(code for language, code in blocks(page) if language in languages)
    return re.findall(r"^rlrun (.*)", lines, re.MULTILINE)


def commands(page):
    return [shlex.split(line, comments=True) for line in typed(page)]


def test_no_command_needs_a_unix_shell():
    for line in (line for page in PAGES for line in typed(page, ("sh", "bash"))):
        bare = re.sub(r"""'[^']*'|"[^"$`]*"|#.*""", "", line)
        assert not re.search(r"""[][{}(),$&|;\\`"]""", bare), line


@pytest.mark.ci
@pytest.mark.skipif(not shutil.which("pwsh"), reason="this system lacks PowerShell")
def test_powershell_reads_each_command_as_bash_does():
    lines = [line for page in PAGES for line in typed(page, ("sh", "bash"))]
    echo = f"& '{sys.executable}' -c 'import sys, json; print(json.dumps(sys.argv[1:]))'"
    Path("a.ps1").write_text("\n".join(f"{echo} {line}" for line in lines), "utf-8")
    found = subprocess.check_output(["pwsh", "-NoProfile", "a.ps1"]).splitlines()
    assert [*map(json.loads, found)] == [shlex.split(line, comments=True) for line in lines]


@pytest.mark.ci
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_commands_on_a_page_succeed(cli, page):
    if page.name == "own-data.md":
        pytest.importorskip("gym_anytrading")
    if page.name == "games.md":
        pytest.importorskip("mpe2")
    for language, code in blocks(page):
        if language == "csv":
            Path("data.csv").write_text(code)
        if name := re.match(r"# (\S+\.(py|ya?ml))\n", code):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(code)
    for arguments in commands(page):
        code, _, err = cli(*arguments, *([] if arguments[0].isalpha() else FEW_STEPS))
        if code == 2 and "extra. Run: pip install" in err:
            pytest.skip(err)
        assert code == 0, f"rlrun {shlex.join(arguments)}\n{err}"
    for language, code in blocks(page):
        if language == "python" and not code.startswith("#"):
            subprocess.run([sys.executable, "-c", code], check=True)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert target.resolve().relative_to(REPOSITORY).parts[0] in IN_THE_WHEEL
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_config_reference_is_in_step_with_the_schema():
    script = runpy.run_path(REPOSITORY / "scripts/reference.py")
    page, written = script["page"]() + "\n", (REPOSITORY / "docs/reference.md").read_text()
    assert [key for key in script["MEANINGS"] if f"| `{key}` |" not in page] == []
    assert written == page, "Run: .venv/bin/python scripts/reference.py > docs/reference.md"


def test_the_page_on_runs_lists_every_file_that_one_has(cli):
    table = (REPOSITORY / "docs/run-directory.md").read_text().partition("## Using")[0]
    listed = re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|([^|]*)", table, re.M)))
    settings = "logger=[csv,json,tensorboard] callbacks.checkpoint.keep=2"
    assert cli(*settings.split(), "callbacks.checkpoint.every=400", "name=x", *FEW_STEPS)[0] == 0
    assert cli("report", "runs/x_1")[0] == cli("record", "runs/x_1", "--episodes=1")[0] == 0
    files = [path for path in Path("runs/x_1").rglob("*") if path.is_file()]
    assert len(files) > 10
    assert [path for path in files if not any(map(path.match, listed))] == []


def test_the_help_leads_to_the_manual(cli):
    assert Path(cli("--help")[1].split("begins at ")[1].strip()) == PAGES[0]


def test_the_keys_offered_to_sb3_users_exist():
    rows = re.findall(r"^\|[^|]*\|([^|]*)\|", (REPOSITORY / "docs/from-sb3.md").read_text(), re.M)
    offered = set(re.findall(r"`((?:algo|env|callbacks|normalize)\.[\w.]+)", " ".join(rows)))
    known = set(re.findall(r"`([\w.]+)`", (REPOSITORY / "docs/reference.md").read_text()))
    assert len(offered) > 20 and offered <= known


@pytest.mark.ci
def test_the_curriculum_page_passes_every_stage_and_learns(cli):
    """The optimum is to stock 8 units, which earns 4.99 a day, or 150 an episode."""
    write_examples("callbacks.md")
    assert cli("experiment=shop.yaml")[0] == 0
    assert list(dict.fromkeys(logged("runs/ppo_Shop_1", "curriculum/demand").values()))[-2:] == [
        4,
        6,
    ]
    figures = json.loads(cli("eval", "runs/ppo_Shop_1", "--json", "--episodes", 100)[1])
    assert figures["mean_reward"] > 135
    assert figures["mean_reward"] == pytest.approx(figures["info/sales"] - figures["info/holding"])


@pytest.mark.ci
def test_the_tutorials_policy_beats_its_rule(cli):
    write_examples("tutorial.md")
    assert "Beats rules.py:shorter_way" in cli("experiment=courier.yaml")[1]
