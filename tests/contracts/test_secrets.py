"""A password or a token reaches the user's code, and nothing that is shown, shared or sent."""

import os
import shutil
import stat
from pathlib import Path

import pytest

import rlrun
from tests.support import A2C, episodes, manifest, needs
from tests.sweeps.common import SWEEP

SECRET = "hunter2-Zq81xw"
BROKER = f"""
import gymnasium as gym, numpy as np
class Broker(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    def __init__(self, fee=0, **login):
        self.reward = float({SECRET[::-1]!r}[::-1] in str(login)) - fee
    def reset(self, seed=None, options=None): return np.float32([0]), {{}}
    def step(self, action): return np.float32([0]), self.reward, True, False, {{}}
"""
RUN = [
    *A2C.split(),
    *("env=broker.py:Broker", "total_steps=20", "callbacks.eval={every:10,episodes:1}"),
    "logger=[csv,json,tensorboard,console]",
]
FROM_A_VARIABLE = "env.kwargs.api_key=${oc.env:BROKER_KEY}"
TYPED = [
    f"env.kwargs.password={SECRET}",
    f"env.kwargs.login.apiToken={SECRET}",
    f"env.kwargs.url='postgresql://me:{SECRET}@db/prices'",
    f"env.kwargs.dsn='host=db password={SECRET} user=me'",
    f"env.kwargs.db_pass={SECRET}",
]


@pytest.fixture(autouse=True)
def a_process_that_knows_no_secret(monkeypatch):
    Path("broker.py").write_text(BROKER)
    forget(monkeypatch)


def forget(monkeypatch):
    monkeypatch.setattr("rlrun.core.secrets._VALUES", {})
    monkeypatch.setattr("rlrun.core.secrets._REFERENCES", {})


def holders():
    files = (path for path in Path().rglob("*") if path.is_file() and path.suffix[:3] != ".py")
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.sampled
@pytest.mark.parametrize("setting", [FROM_A_VARIABLE, *TYPED])
def test_a_secret_reaches_the_env_and_at_most_one_private_file(cli, monkeypatch, setting):
    if setting == FROM_A_VARIABLE:
        monkeypatch.setenv("BROKER_KEY", SECRET)
    said = [cli(*RUN, setting), cli(*RUN, setting, "env.kwargs.fee=1", "name=y")]
    for command in ("resume runs/x_1 total_steps=30", "eval runs/x_1", "ls", "compare runs"):
        forget(monkeypatch)
        said.append(cli(*command.split()))
    said.append(cli("compare", "runs", "--out=report"))
    assert [code for code, *_ in said] == [0] * len(said) and SECRET not in str(said)
    assert episodes("runs/x_1") == [(1.0, 1)] * 30
    private = [] if setting == FROM_A_VARIABLE else sorted(Path("runs").glob("*/secrets.json"))
    assert sorted(holders()) == private and len(private) in (0, 2)
    if os.name == "posix":  # on Windows, a file is as private as its folder
        assert all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in private)


def test_a_secret_that_python_gives_is_kept_alike():
    config = rlrun.Config("a2c").set(total_steps=10, name="x")
    with config.environment("broker.py:Broker", kwargs={"token": SECRET}).build() as trainer:
        trainer.learn()
    assert holders() == [Path("runs/x_1/secrets.json")] and episodes("runs/x_1")[0] == (1.0, 1)


def test_a_short_password_hides_no_other_setting_and_a_ticker_is_no_secret(cli):
    assert cli(*RUN, "env.kwargs.password=1", "seed=1", "env.kwargs.token=BTC")[0] == 0
    command = manifest("runs/x_1")["command"]
    assert "seed=1 env.kwargs.token=BTC" in command and "password=1" not in command


def test_seeds_with_a_renewed_password_are_one_group(cli, monkeypatch):
    for seed in (0, 1):
        forget(monkeypatch)
        assert cli(*RUN, f"{TYPED[0]}{seed}", f"seed={seed}")[0] == 0
    forget(monkeypatch)
    assert [group["seeds"] for group in rlrun.compare("runs").to_dict()["groups"]] == [2]


def test_a_missing_secret_is_named_and_the_policy_loads_without_it(cli, monkeypatch):
    monkeypatch.setenv("BROKER_KEY", SECRET)
    assert cli(*RUN, FROM_A_VARIABLE)[0] == cli(*RUN, TYPED[0])[0] == 0
    monkeypatch.delenv("BROKER_KEY")
    Path("runs/x_2/secrets.json").unlink()
    forget(monkeypatch)
    for run, named in (("runs/x_1", "BROKER_KEY"), ("runs/x_2", "secrets.json")):
        code, _, err = cli("eval", run)
        assert code == 2 and named in err and rlrun.load(run).act([0]) in (0, 1)


def test_an_error_that_quotes_a_secret_is_masked(cli):
    Path("angry.py").write_text(
        BROKER.replace("self.reward =", "self.login, self.reward = login,").replace(
            "def step(self, action): return", "def step(self, action): raise OSError(self.login);"
        )
    )
    code, out, err = cli(*RUN, "env=angry.py:Broker", TYPED[0])
    assert code == 1 and "OSError" in err and SECRET not in out + err
    assert {file.name for file in holders()} <= {"secrets.json"}


@pytest.mark.ci
@pytest.mark.parametrize("setting", [FROM_A_VARIABLE, TYPED[0]])
def test_a_sweep_keeps_secrets_as_a_run_does(cli, monkeypatch, setting):
    if setting == FROM_A_VARIABLE:
        monkeypatch.setenv("BROKER_KEY", SECRET)
    said = cli("-m", *RUN, setting, "seed=0,1")
    shutil.rmtree("runs/x_2")
    forget(monkeypatch)
    said += cli("resume", SWEEP, "total_steps=30")
    assert said[0] == said[3] == 0 and SECRET not in str(said)
    assert episodes("runs/x_1") == [(1.0, 1)] * 30
    assert {file.name for file in holders()} == ({"secrets.json"} if setting in TYPED else set())


@pytest.mark.ci
@needs("optuna")
def test_the_password_of_a_searchs_storage_is_masked(cli):
    search = ["hydra/sweeper=optuna", "search=none", "algo.lr=0.1,0.2", "hydra.sweeper.n_trials=1"]
    said = cli("-m", *RUN, *search, f"hydra.sweeper.storage='sqlite:///db?password={SECRET}'")
    assert SECRET not in str(said) and holders() == [SWEEP / "secrets.json"]
