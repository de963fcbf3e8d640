"""A run that someone sent runs none of its own code unasked."""

import shutil
from pathlib import Path

import pytest
import yaml

import rlrun
from tests.support import A2C, tiny
from tests.sweeps.common import SWEEP

SMALL = f"{A2C} total_steps=20 callbacks.eval={{every:10,episodes:1}}".split()
PLANTED = """
from pathlib import Path
Path("ran").touch()
from gymnasium import Wrapper
from gymnasium.envs.classic_control import CartPoleEnv
from rlrun.algos.a2c import A2C
from rlrun.callbacks import Callback
def rule(obs, mask): return 0
"""
EDITS = {
    "env": {"env": {"id": "planted.py:CartPoleEnv"}},
    "wrapper": {"env": {"wrappers": [{"_target_": "planted.py:Wrapper"}]}},
    "value": {"env": {"kwargs": {"sutton_barto_reward": "<python name> planted.py:Callback"}}},
    "baseline": {"env": {"baseline": "planted.py:rule"}},
    "case": {"env": {"test_cases": [{"options": {"x": "<python name> planted.py:Callback"}}]}},
    "algo": {"algo": {"_target_": "planted.py:A2C"}},
    "callback": {"callbacks": {"mine": {"_target_": "planted.py:Callback"}}},
}
VERBS = ["eval sent", "resume sent total_steps=30", "experiment=sent/config.yaml"]


@pytest.fixture(autouse=True)
def a_new_user(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def send(cli, edit):
    assert cli(*SMALL)[0] == 0
    shutil.move("runs/x_1", "sent")
    Path("planted.py").write_text(PLANTED)
    config = yaml.safe_load(Path("sent/config.yaml").read_text())
    for section, keys in edit.items():
        config[section] |= keys
    Path("sent/config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("part", "verb"),
    [
        *((part, verb) for part in EDITS for verb in VERBS if part != "callback" or verb[1] != "v"),
        *(("env", verb) for verb in ("record sent --out=a.npz", "video sent", "export sent")),
    ],
)
def test_its_code_is_listed_and_not_run(cli, part, verb):
    send(cli, EDITS[part])
    code, _, err = cli(*verb.split())
    assert not Path("ran").exists()
    assert code == 2 and "planted.py:" in err and "--trust" in err


def test_trust_runs_it_and_is_remembered(cli):
    send(cli, EDITS["algo"])
    with pytest.raises(rlrun.ConfigError, match="trust=True"):
        rlrun.load("sent")
    rlrun.load("sent", trust=True)
    assert Path("ran").exists() and cli("eval", "sent")[0] == 0


def test_a_policy_loads_without_the_code_of_its_env(cli):
    send(cli, EDITS["env"])
    assert rlrun.load("sent").act([0, 0, 0, 0]) in (0, 1) and not Path("ran").exists()


def test_a_function_of_the_standard_library_is_not_a_built_in_part(cli):
    send(cli, {"algo": {"_target_": "os.system", "command": "touch ran"}})
    assert cli("eval", "sent")[0] == 2 and not Path("ran").exists()


def test_built_in_parts_and_ones_own_runs_just_work(cli, monkeypatch, tmp_path):
    assert cli(*SMALL)[0] == cli(*SMALL, tiny("Counter"))[0] == 0
    assert cli("eval", "runs/x_2")[0] == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "of another user"))
    assert [cli("eval", run)[0] for run in ("runs/x_1", "runs/x_2")] == [0, 2]
    assert cli("eval", "runs/x_2", "--trust")[0] == 0


@pytest.mark.ci
def test_a_sweep_is_trusted_as_its_runs_are(cli, monkeypatch, tmp_path):
    assert cli("-m", *SMALL, tiny("Counter"), "seed=0,1")[0] == cli("resume", SWEEP)[0] == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "of another user"))
    code, _, err = cli("resume", SWEEP, "total_steps=30")
    assert code == 2 and "tests.tiny_envs:Counter" in err
    assert cli("resume", SWEEP, "total_steps=30", "--trust")[0] == 0


def test_a_warm_start_takes_the_weights_and_none_of_the_code(cli):
    send(cli, EDITS["algo"])
    assert cli(*SMALL, "init_from=sent")[0] == 0 and not Path("ran").exists()
