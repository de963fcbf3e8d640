import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from rlrun.errors import ConfigError, RunError
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.runs.naming import claim_numbered
from tests.support import manifest, tiny, train


def test_runs_started_together_each_get_a_number_above_the_highest(tmp_path):
    for name in ("x_9", "x_10", "x_old", "xx_50", "x_1_99"):
        (tmp_path / name).mkdir()
    (tmp_path / "x_3").write_text("stray")
    with ThreadPoolExecutor(16) as pool:
        paths = list(pool.map(lambda _: claim_numbered(tmp_path, "x"), range(64)))
    assert {path.name for path in paths} == {f"x_{number}" for number in range(11, 75)}
    assert (tmp_path / "x_3").read_text() == "stray"


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("filename[16, 16]", "filename[16, 16]"),
        ("[bold]été 1", "[bold]été 1"),
        ("ALE/Pong:v5", "ALE-Pong-v5"),
        ("../../up", "__-..-up"),
        ("..", "__"),
        ("a\x1b[2Jb", "a-[2Jb"),
    ],
)
def test_any_name_counts_up_inside_root(cli, tmp_path, name, folder):
    for _ in range(2):
        code, out, _ = cli(f"name={name}", "total_steps=5", "root=a/b", "callbacks=none")
    assert code == 0 and str(Path(f"a/b/{folder}_2")) in out
    found = {path.parent for path in tmp_path.rglob("run.json")}
    assert found == {tmp_path / "a/b" / f"{folder}_{number}" for number in (1, 2)}


def test_a_run_leaves_the_documented_files_and_nothing_else(cli, tmp_path):
    assert cli("total_steps=100")[0] == 0
    run = tmp_path / "runs/dqn_CartPole-v1_1"
    files = sorted(p.relative_to(run).as_posix() for p in tmp_path.rglob("*") if p.is_file())
    assert [name.partition(".out")[0] for name in files] == [
        ".lock",
        "checkpoints/best.safetensors",
        "checkpoints/last.safetensors",
        "config.yaml",
        "evaluations.npz",
        "events",
        "monitor.csv",
        "progress.csv",
        "run.json",
        "test.json",
    ]
    found = manifest(run)
    expected = {"format": 2, "status": "finished", "step": 100, "backend": "fast", "error": None}
    assert expected.items() <= found.items() and found["command"] == "rlrun total_steps=100"
    assert found["versions"]["numpy"] == np.__version__
    first, header = (run / "monitor.csv").read_text().splitlines()[:2]
    assert json.loads(first.removeprefix("#")).keys() == {"t_start", "env_id"} and header == "r,l,t"


def test_train_seconds_leaves_out_evaluation():
    found = train(tiny("Slow"), "total_steps=5 callbacks.eval.episodes=20").manifest
    assert found["wall_seconds"] - found["train_seconds"] >= 20 * 5 * 0.002


@pytest.mark.skipif(not shutil.which("git"), reason="this system lacks git")
def test_the_git_commit_and_dirty_flag():
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    Path("notes").write_text("one")
    git("init", "-q"), git("add", "notes"), git("commit", "-qm", "start")
    clean = train("total_steps=1 callbacks=none").manifest
    Path("notes").write_text("two")
    assert (clean["git_commit"], clean["git_dirty"]) == (git("rev-parse", "HEAD"), False)
    assert train("total_steps=1 callbacks=none").manifest["git_dirty"] is True


def test_a_checkpoint_round_trips_and_is_plain_safetensors(tmp_path):
    matrix = np.arange(6.0).reshape(2, 3).T
    state = {
        "a": {"b": matrix, "c": [2**100, None, "é", np.zeros((0, 2), bool)]},
        "a/b": np.array(3),
    }
    write_checkpoint(path := tmp_path / "x.safetensors", state)
    np.testing.assert_equal(read_checkpoint(path), state)
    np.testing.assert_array_equal(load_file(path)["a/b"], matrix)


def test_a_failed_save_leaves_the_previous_checkpoint(tmp_path, monkeypatch):
    write_checkpoint(path := tmp_path / "x.safetensors", {"step": 1})
    with pytest.raises(RunError, match="Cannot save odd, a set"):
        write_checkpoint(path, {"odd": {1}})

    def half_written(arrays, draft, metadata):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("rlrun.runs.checkpoint.save_file", half_written)
    with pytest.raises(OSError, match="No space"):
        write_checkpoint(path, {"step": 2})
    assert read_checkpoint(path) == {"step": 1} and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: save_file({"w": np.ones(1)}, path), "not an rlrun checkpoint"),
        (lambda path: save_file({}, path, {"producer": "rlrun", "format": "3"}), "Upgrade rlrun"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(tmp_path, damage, message):
    write_checkpoint(path := tmp_path / "x.safetensors", {"w": np.ones(100)})
    damage(path)
    with pytest.raises(ConfigError, match=message):
        read_checkpoint(path)
