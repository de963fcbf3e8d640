import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.bandits.table.env import Table
from rlrun.envs.interface import REJECTED
from rlrun.errors import ConfigError
from tests.support import episodes, logged, manifest, train

CLEAN = "age,city,plan\n1250.5,Zürich,b\n-3.25,Oslo,a\n40,Oslo,b\n7,Zürich,a\n9.5,Oslo,a\n"


def table(content=CLEAN, **kwargs):
    Path("data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Table(Path("data.csv").resolve(), **(kwargs or {"label": "plan"}))


def rounds(env, count=4):
    return [(env.reset(seed=None if n else 0)[0].tolist(), env.step(0)[1]) for n in range(count)]


def test_the_encoding_by_hand():
    env = table("x,same,kind,y\n0,7,u,10\n4,7,v,9\n0,7,u,10\n4,7,v,9\n2,7,w,9\n", label="y")
    assert env.encoding.arms == ["9", "10"] and env.encoding.numeric["x"] == [
        2.5,
        4,
    ]  # less a held-out 0
    assert env.encoding.encode({"X": "6.5", "same": 7, "kind": "v"}).tolist() == [0, 1, 0, 1, 0]
    assert env.encoding.encode({"x": None, "same": 7, "kind": "new"}).tolist() == [0] * 5


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("1250.5", '"1,250.5"').replace("\n", ",,\n"),
        CLEAN.replace("age,city,plan", "Customers,,\n\nAge , City,PLAN").replace(
            "40,", ",,\n\n40,"
        ),
        "sep=;\n" + CLEAN.replace(",", " ; ").replace("ü", "u\u0308", 1),
        "Export,plan,\n" + CLEAN,
        CLEAN + "age,city,plan\n",
    ],
)
def test_files_as_spreadsheets_save_them_give_the_clean_result(content):
    expected = rounds(table())
    assert rounds(table(content)) == expected


def test_a_windows_encoding_is_named_and_then_read():
    expected = table().encoding
    with pytest.raises(ConfigError, match="encoding=cp1252"):
        table(CLEAN.encode("cp1252"))
    assert table(CLEAN.encode("cp1252"), label="plan", encoding="cp1252").encoding == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("age,plan\n", "no rows"),
        (b"PK\x03\x04", "workbook"),
        (CLEAN.replace("plan", "plans"), "Did you mean plans"),
        (CLEAN.replace("city", "age"), "two columns named 'age'"),
        (CLEAN.replace("40", "4O"), "line 4, column 'age': '4O' is not a number"),
        (CLEAN.replace("40", "inf"), "too large"),
        (CLEAN.replace("40", '"4,5"'), "line 4"),
        (CLEAN + "Exported today\n", "line 7 has 1 cells"),
        (CLEAN.replace("Oslo", '"Oslo', 1), "quotes"),
        ("x;plan\n1,234;a\n5;b\n", "env.kwargs.decimal"),
        ("x;plan\n1.250;a\n950;b\n", "env.kwargs.decimal"),
        ("x,plan\n$1,a\n$2,b\n", "not a number"),
        ("x,plan\n1,a\n2,a\n", "two or more"),
        ("id,plan\n" + "".join(f"u{n},{n % 2}\n" for n in range(300)), r"env.kwargs.drop=\[id\]"),
    ],
)
def test_a_file_that_cannot_be_trusted_names_the_cause(content, message):
    with pytest.raises(ConfigError, match=message):
        table(content)


def test_gaps_are_announced(cli):
    Path("data.csv").write_text(CLEAN.replace("40", "NA") + "5,Oslo,#N/A\n", "utf-8")
    code, _, err = cli("check", "algo=linucb", "env=table", "env.kwargs={path:data.csv,label:plan}")
    assert (
        code == 0
        and "from line 4; using the column's mean" in err
        and "from line 7; leaving" in err
    )


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr("rlrun.core.sheets.MOST_CELLS", 10)
    with pytest.raises(ConfigError, match="over the limit of 10 cells"):
        table()


def test_training_passes_over_its_rows_and_never_sees_a_held_out_one():
    training = table("x,plan\n" + "".join(f"{n},{n % 2}\n" for n in range(50)))
    held_out = Table(Path("data.csv").resolve(), label="plan", held_out=True)
    seen, scored = ([x for (x,), _ in rounds(env, 200)] for env in (training, held_out))
    assert len(set(seen[:40])) == len(set(seen)) == 40 and len(set(scored)) == 10
    assert not set(seen) & set(scored) and np.mean(seen) == pytest.approx(0)


@pytest.mark.ci
@pytest.mark.parametrize("algo", ["linucb", "lints"])
def test_from_a_csv_to_a_policy_that_takes_raw_rows(cli, tmp_path, monkeypatch, algo):
    people = [(age, city) for age in range(20, 70) for city in ("Oslo", "Lima")]
    table(
        "age,city,plan\n"
        + "".join(f"{a},{c},{'sun' if c == 'Lima' else 'snow'}\n" for a, c in people)
    )
    run = train(
        f"algo={algo} env=table env.kwargs={{path:data.csv,label:Plan}} total_steps=200"
    ).run_dir.resolve()
    monkeypatch.chdir(tmp_path / "runs")
    assert json.loads(cli("eval", run, "--json", "--episodes", 50)[1])["mean_reward"] == 1
    text = (tmp_path / "data.csv").read_text()
    (tmp_path / "data.csv").write_text(text.replace("snow", "sun", 1))
    assert "have changed" in cli("eval", run)[2]
    (tmp_path / "data.csv").unlink()
    policy = rlrun.load(run)
    assert policy.arms[policy.act({"age": 31, "city": "Lima"})] == "sun"
    with pytest.raises(ValueError, match="no column 'city'"):
        policy.act({"age": 31})


def biased_log(rows=6000):
    """`a` pays x, and `b` pays 0.4. The logger mostly showed `a` when x was 1."""
    rng = np.random.default_rng(0)
    x, usual = rng.integers(2, size=rows), rng.random(rows) < 0.8
    shown_a = usual == x
    lines = (
        f"{v},{'a' if a else 'b'},{v if a else 0.4},{0.8 if u else 0.2}\n"
        for v, a, u in zip(x, shown_a, usual, strict=True)
    )
    return "x,shown,paid,p\n" + "".join(lines)


def value_of_the_first_arm(env):
    steps = [env.reset(seed=None if n else 0) and env.step(0) for n in range(4800)]
    counted = [reward for _, reward, _, _, info in steps if REJECTED not in info]
    return np.mean(counted), len(counted) / 4800


def test_propensities_remove_the_loggers_bias():
    env = table(biased_log(), action="shown", reward="paid", propensity="p")
    assert value_of_the_first_arm(env) == pytest.approx((0.5, 0.2), abs=0.04)


def log_of(choose, rows=6000):
    rng = np.random.default_rng(0)
    lines = (f"{x},{y},{int(choose(x, y, u))},{x}\n" for x, y, u in rng.random((rows, 3)).round(3))
    return "x,y,shown,paid\n" + "".join(lines)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log_of(lambda x, y, u: u < 0.3 + 0.4 * (x > 0.5)), "depends on column 'x'"),
        (log_of(lambda x, y, u: u < 0.1 + 0.8 * ((x > 0.5) ^ (y > 0.5))), "'x' and 'y'"),
        (log_of(lambda x, y, u: u < 0.5).replace("y", "Propensity"), "propensity=Propensity"),
    ],
    ids=["one column", "two columns", "an undeclared column"],
)
def test_a_log_that_needs_its_propensities_is_refused_without_them(content, message):
    with pytest.raises(ConfigError, match=message):
        table(content, action="shown", reward="paid")
    assert table(content, action="shown", reward="paid", assume_uniform=True).is_log


def test_a_logger_that_favoured_an_arm_whatever_the_context_is_corrected():
    env = table(log_of(lambda x, y, u: u < 0.2), action="shown", reward="paid")
    assert value_of_the_first_arm(env) == pytest.approx((0.5, 0.2), abs=0.04)


def test_a_replayed_log_learns_from_and_reports_only_the_rows_that_count(cli):
    Path("log.csv").write_text(biased_log())
    env = "env=table", "env.kwargs={path:log.csv,action:shown,reward:paid,propensity:p}"
    code, out, _ = cli(
        "algo=linucb", *env, "total_steps=2000", "name=x", "callbacks.eval.episodes=300"
    )
    run, counted = manifest("runs/x_1"), len(episodes("runs/x_1"))
    assert code == 0 and f"{counted} of the 2,000 rows shown counted" in out
    assert run["rows_counted"] == run["n_updates"] == counted == pytest.approx(400, abs=60)
    assert logged("runs/x_1", "rollout/rows_counted")[2000] == counted
    assert run["best_mean_reward"] == pytest.approx(0.7, abs=0.06)
    assert "cannot learn from a log" in cli("algo=dqn", *env)[2]


@pytest.mark.parametrize("algo", ["linucb", "lints"])
def test_digits(algo):
    pixels, digits = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    header = ",".join([*(f"p{index}" for index in range(64)), "digit"])
    np.savetxt(
        "d.csv", np.column_stack([pixels / 16, digits]), "%g", ",", header=header, comments=""
    )
    settings = f"algo={algo} env=table env.kwargs={{path:d.csv,label:digit}} total_steps=5000"
    assert np.mean(episodes(train(settings, "callbacks=none").run_dir)[-1000:], axis=0)[0] >= 0.93


def test_a_code_that_arrives_as_a_float():
    encoding = table("zip,y\n10,a\n20,b\n,a\n", label="y", categorical=["zip"]).encoding
    assert encoding.encode({"zip": 20.0}).tolist() == [0, 1, 0]
    assert encoding.encode({"zip": float("nan")}).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("draws", "score"), [(3, 1), (1, None)])
def test_an_episode_in_which_no_row_counts_is_no_score_of_zero(cli, draws, score):
    rare = 0.5 if score else 1e-9
    Path("log.csv").write_text(
        f"x,a,r,p\n0,0,1,{rare}\n" + "".join(f"{n},{n % 2},1,0.5\n" for n in range(99))
    )
    env = "env=table", "env.kwargs={path:log.csv,action:a,reward:r,propensity:p,holdout:0.1}"
    code, _, err = cli(
        "algo=linucb", *env, "total_steps=1", "name=x", f"callbacks.eval.max_steps={draws}"
    )
    assert code == 0 and "found a row that counts" in err
    assert manifest("runs/x_1")["best_mean_reward"] == score


def test_spellings_of_a_whole_number_are_one_arm_and_other_numbers_stay_apart(monkeypatch):
    monkeypatch.setattr("rlrun.bandits.table.dataset.log.warning", (said := []).append)
    content = "zip,y\n20,1\n20.0,1.0\n020,3.10\n30,3.1\n30,10\n"
    encoding = table(content, label="y", categorical=["zip"]).encoding
    assert encoding.arms == ["1", "10", "3.1", "3.10"] and "in several ways" in said[0]
    assert encoding.categorical == {"zip": ["20", "30", "020"]}
    assert encoding.encode({"zip": "20.00"}).tolist() == [1, 0, 0]
    assert table("x;y\n1;1\n2;1,0\n3;2\n", label="y").encoding.arms == ["1", "2"]


@pytest.mark.parametrize(
    "form", ["{}.02.2024", "{}.2.24", "2024.02.{}", "2024-02-{}", "{}/02/2024"]
)
def test_a_date_is_a_category_however_it_is_written(form):
    rows = "".join(f"{form.format(10 + n % 2)},{n % 2}\n" for n in range(6))
    encoding = table("day,y\n" + rows, label="y").encoding
    assert encoding.categorical == {"day": [form.format(10), form.format(11)]}


@pytest.mark.parametrize(("form", "warns"), [("{} kg", True), ("EUR {}", True), ("room {}", False)])
def test_numbers_with_units_get_a_notice(cli, form, warns):
    rows = "".join(f"{form.format(n)},{n % 2}\n" for n in range(6))
    Path("data.csv").write_text("size,y\n" + rows)
    code, _, err = cli("check", "algo=linucb", "env=table", "env.kwargs={path:data.csv,label:y}")
    assert code == 0 and ("'size' holds numbers with units" in err) == warns


@pytest.mark.parametrize(("paid", "unpaid"), [("True", "False"), ("TRUE", "FALSE"), ("yes", "0.0")])
def test_a_log_with_flags_for_rewards_and_no_context_learns_the_best_arm(paid, unpaid):
    rows = "".join(f"{'abc'[n % 3]},{paid if n % 3 == 1 else unpaid}\n" for n in range(90))
    Path("data.csv").write_text("shown,clicked\n" + rows)
    settings = "env.kwargs={path:data.csv,action:shown,reward:clicked} callbacks.eval.episodes=9"
    run = train("algo=linucb env=table total_steps=200", settings).run_dir
    policy = rlrun.load(run)
    assert policy.arms[policy.act({})] == "b" and manifest(run)["best_mean_reward"] == 1
