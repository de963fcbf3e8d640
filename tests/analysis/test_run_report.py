"""`rlrun report`, and what `compare` makes of closing tests."""

import base64
import html
import re
import shutil
from pathlib import Path

import rlrun
from tests.analysis.common import fake_run
from tests.judged_envs import LEARNS, quiz, rule
from tests.support import REPOSITORY, needs, train


def figures_in(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page)]


@needs("matplotlib")
def test_the_page_has_every_part_and_needs_no_other_file(cli):
    Path("cases.yaml").write_text("- {name: '<script>x</script>', kwargs: {prize: 0}}\n- {name: b}")
    given = f"env.baseline={rule('right')} env.test_cases=cases.yaml algo.lr=1e-9"
    run = train(LEARNS, quiz(), given)
    assert cli("report", run.run_dir)[0] == 0
    page = (run.run_dir / "report.html").read_text()
    text = html.unescape(page)
    assert f"Test score: {run.manifest['test']['mean_reward']:.0f}"[:12] in text
    assert run.manifest["findings"][0]["message"] in text and "action</h3>" in page
    assert (
        "<td>algo.hidden</td><td>[8]</td><td>[64,64]</td>" in page and "<td>seed</td>" not in page
    )
    assert "<script>" not in page and text.index("<td><script>x") < text.index("<td>b</td>")
    assert not re.search(r'(src|href)="(?!data:)', page)
    evaluations, _ = figures_in(page)
    assert ">random<" in evaluations and f">{rule('right')}<" in evaluations
    rlrun.compare("runs").save("compared")
    assert ">random<" in Path("compared/steps.svg").read_text()


def test_a_run_of_an_earlier_release_gets_a_page_and_its_code_is_not_run(cli):
    shutil.copytree(REPOSITORY / "tests/fixtures/release-0.2/own-algorithm", "old")
    page = rlrun.report("old", "page.html").read_text()
    assert "no closing test" in page and "algo._target_" in page


def scored(final, test, *settings):
    return fake_run([final], *settings, test=test and {"mean_reward": test, "low": 0, "high": 9})


def test_compare_ranks_by_the_test_if_every_run_has_one(warned):
    scored(9, 1, "algo=ppo"), scored(2, 3, "algo=a2c")
    assert [(each["label"], each["iqm"]) for each in rlrun.compare("runs").groups] == [
        ("a2c", 3),
        ("ppo", 1),
    ]
    assert rlrun.compare("runs", score="final").groups[0]["iqm"] == 9
    scored(5, None, "algo=pg")
    assert [each["iqm"] for each in rlrun.compare("runs").groups] == [9, 5, 2]
    assert "pg_CartPole-v1_1 has no closing test" in warned[-1]
    assert [each["iqm"] for each in rlrun.compare("runs", score="test").groups] == [3, 1]


def test_other_test_data_is_another_task_and_a_baseline_is_not():
    scored(1, 1, quiz(), "seed=1"), scored(1, 1, quiz(), f"env.baseline={rule('right')}")
    (
        scored(1, 1, quiz(), "env.test_kwargs.data=1"),
        scored(1, 1, quiz(), "env.test_cases=[{seed:1}]"),
    )
    groups = rlrun.compare("runs").groups
    assert [each["seeds"] for each in groups] == [2, 1, 1] and len(
        {each["env"] for each in groups}
    ) == 3
