"""Labels, colours, aggregates across envs, and the files that go into a paper."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.analysis import aggregates
from rlrun.analysis.colours import colours_of
from rlrun.analysis.latex import escaped
from tests.analysis.common import fake_run
from tests.support import needs

AWKWARD = "[a]_b^c \\d{ } $&%# ~<|> -- é ß λ Δ 漢 😀 \x1b"


def labels(*arguments, **options):
    return [group["label"] for group in rlrun.compare("runs", *arguments, **options).groups]


def test_a_group_goes_by_the_name_that_the_user_gave():
    fake_run([4], "algo.lr=0.1", name="tuned")
    fake_run([3], "algo.lr=0.2", name="wide")
    fake_run([2], "algo.lr=0.3", name="wide")
    fake_run([1], "algo=linucb env=bandit-linear")
    fake_run([0])
    assert labels() == ["tuned", "wide algo.lr=0.2", "wide algo.lr=0.3", "dqn", "linucb"]


def test_relabelling_by_label_or_by_run(cli):
    fake_run([2], "algo.lr=0.1")
    other = fake_run([1], "algo.lr=0.2")
    given = "--label", "dqn algo.lr=0.1=lr=0.1", "--label", f"{other}=Ours"
    groups = json.loads(cli("compare", "runs", "--json", *given)[1])["groups"]
    assert [group["label"] for group in groups] == ["lr=0.1", "Ours"]
    assert labels(labels={other: "B"}) == ["dqn algo.lr=0.1", "B"]
    for mistake, message in {
        "--label=dqm=A": "no group or run 'dqm'",
        f"--label={other}=dqn algo.lr=0.1": "would have one label",
        "--color=dqn algo.lr=0.1=red": "must be like #0072B2",
        "--range=CartPole=0,1": "Did you mean CartPole-v1",
    }.items():
        code, _, err = cli("compare", "runs", mistake)
        assert code == 2 and message in err


def legend_of(svg):
    """The colour of the line before each text of a legend."""
    legend = Path(svg).read_text().partition('id="legend_1"')[2]
    found = re.findall(r"stroke: (#\w{6}).*?<text[^>]*>([^<]*)", legend, re.DOTALL)
    return {label: colour for colour, label in found}


@needs("matplotlib")
@pytest.mark.ci
def test_a_label_keeps_its_colour_whatever_its_rank_and_its_company(cli):
    for env, order in (("CartPole-v1", 1), ("Acrobot-v1", -1)):
        fake_run([0, order], f"env={env} algo.lr=0.1", name="ours")
        fake_run([0, -order], f"env={env} algo=ppo")
    alone = fake_run([1, 2], "env=MountainCar-v0", name="ours", steps=[50, 100])
    assert (
        cli("compare", "runs", "--out", "all")[0] == cli("compare", alone, "--out", "one")[0] == 0
    )
    figures = [legend_of(path) for path in [*Path("all").glob("steps_*.svg"), "one/steps.svg"]]
    assert len(figures) == 4 and len({figure["ours"] for figure in figures}) == 1
    assert (
        {figure.get("ppo", "#0072b2") for figure in figures} == {"#0072b2"} != {figures[0]["ours"]}
    )
    assert cli("compare", alone, "--out", "one", "--color", "ours=#123456")[0] == 0
    assert legend_of("one/steps.svg") == {"ours": "#123456"}


def test_aggregates_by_hand_with_fixed_ranges_and_lower_as_better():
    for env, algo, scores in (
        ("CartPole-v1", "dqn", [100, 300]),
        ("CartPole-v1", "ppo", [500, 500]),
        ("Acrobot-v1", "dqn", [-100]),
        ("Acrobot-v1", "ppo", [-500]),
        ("Acrobot-v1", "a2c", [0]),
    ):
        for seed, score in enumerate(scores):
            fake_run([score], f"algo={algo} env={env} seed={seed}")

    def means(**options):
        found = rlrun.compare("runs", **options).aggregates
        return {each["label"]: each["value"] for each in found if each["statistic"] == "mean"}

    assert means() == {"dqn": (0.25 + 1) / 2, "ppo": 0.5}
    assert means(lower_is_better=True) == {"dqn": 0.75 / 2, "ppo": 0.5}
    fixed = means(ranges={"CartPole-v1": (0, 1000), "Acrobot-v1": (-500, 0)})
    assert fixed == pytest.approx({"dqn": (0.2 + 0.8) / 2, "ppo": 0.25})
    assert "such as a2c" in " ".join(rlrun.compare("runs").to_dict()["warnings"])


def test_an_env_with_more_seeds_weighs_no_more():
    few, many = np.array([0.0, 0.0]), np.ones(6)
    assert aggregates.interquartile_mean([few, many]) == pytest.approx(0.5)


@needs("rliable")
@pytest.mark.ci
def test_aggregates_intervals_and_profiles_equal_rliables(monkeypatch):
    # The `arch` that rliable pins calls this as pandas 2 had it.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_: lambda f: f)
    from rliable import library, metrics

    matrix = np.random.default_rng(0).normal([0.2, 0.5, 1.0], [0.1, 0.3, 0.2], (7, 3))
    ours = aggregates.aggregate("x", list(matrix.T), (0, 1.2))
    names = [f"aggregate_{name}" for name in aggregates.STATISTICS]
    np.random.seed(0)
    values, bounds = library.get_interval_estimates(
        {"x": matrix}, lambda x: np.array([getattr(metrics, name)(x) for name in names]), reps=2000
    )
    found = np.array(list(ours.estimates.values()))
    np.testing.assert_allclose(found[:, 0], values["x"])
    widening = (7 / 6) ** 0.5 * 2.447 / 1.96  # Student's quantile for 6 degrees of freedom
    widened = values["x"] + widening * (bounds["x"] - values["x"])
    np.testing.assert_allclose(found[:, 1:].T, widened, atol=0.025)
    shares, _ = library.create_performance_profile({"x": matrix}, ours.profile[0], reps=500)
    np.testing.assert_allclose(ours.profile[1], shares["x"])


@pytest.mark.ci
@given(st.text())
def test_escaped_text_is_ascii_with_no_bare_special_character(text):
    bare = re.sub(r"\$\\\w+\$|\\[#$%&_{}^~]|\\[\w`'\"]+", "", escaped(text))
    assert escaped(text).isascii() and not set(bare) & set("\\#$%&_^~\n")
    assert bare.count("{") == bare.count("}")


@needs("matplotlib")
@pytest.mark.ci
def test_the_table_compiles_and_the_figures_fit_a_column(cli):
    for env in ("CartPole-v1", "Acrobot-v1"):
        for seed in range(5):
            fake_run([seed], f"env={env} seed={seed}", name=AWKWARD)
            fake_run([2 * seed], f"env={env} seed={seed} algo=ppo", name="*_first")
    assert cli("compare", "runs", "--out", "out")[0] == 0
    for name in ("steps_1", "seconds_2", "aggregate", "profiles"):
        assert b"/MediaBox [ 0 0 234 " in Path(f"out/{name}.pdf").read_bytes()
    drawing = Path("out/steps_1.svg").read_text()
    assert "LineCollection" in drawing and "FillBetween" not in drawing  # error bars, and no band
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{out/table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, stdin=subprocess.DEVNULL)


@given(st.lists(st.sets(st.text(), min_size=1, max_size=5).map(sorted), min_size=1, max_size=2))
def test_no_two_labels_of_a_figure_share_a_colour(figures):
    colours = colours_of(figures, {})
    assert all(len({colours[label] for label in each}) == len(each) for each in figures)


@needs("matplotlib")
@pytest.mark.ci
def test_a_figures_title_names_the_users_file_without_its_folder(cli):
    Path("private").mkdir()
    Path("private/mine.py").write_text("from tests.tiny_envs import Counter")
    fake_run([1, 2], "env=private/mine.py:Counter")
    assert cli("compare", "runs", "--out=out")[0] == 0
    drawing = Path("out/steps.svg").read_text()
    assert "mine.py:Counter" in drawing and "private" not in drawing
