import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

import rlrun
from rlrun.runs.checkpoint import read_checkpoint
from tests.processes import IN_A_TERMINAL, TERMINATED, press_ctrl_c, terminate
from tests.support import (
    BACKENDS,
    RLRUN,
    logged,
    manifest,
    run_process,
    tiny,
    train,
)


def test_help_shows_examples_and_groups_without_heavy_imports(tmp_path):
    done = run_process("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and not list(tmp_path.iterdir())
    assert "rlrun algo=dqn env=CartPole-v1" in done.stdout and "dqn/CartPole-v1" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hydra" in imported and not imported & {"torch", "numba"}


def test_version_and_cfg(cli, tmp_path):
    assert cli("--version")[:2] == (0, f"rlrun {rlrun.__version__}\n")
    config = yaml.safe_load(cli("seed=3", "--cfg", "job", "algo.lr=1e-4")[1])
    assert (config["seed"], config["algo"]["lr"]) == (3, 1e-4)
    assert config["callbacks"]["eval"]["deterministic"] is True
    assert cli("--cfg", "job", "-p", "env.id")[1] == "CartPole-v1\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.ci
def test_eval_in_a_new_process_repeats_a_logged_score_only_when_asked_to(cli, backend):
    run = train(f"backend={backend} seed=5 total_steps=2000 callbacks.eval.every=500").run_dir
    best = json.loads(run_process("eval", run, "--seed", 5, "--json").stdout)
    assert best["mean_reward"] == manifest(run)["best_mean_reward"]
    assert {"std_reward", "mean_ep_length"} <= best.keys() and best["episodes"] == 10
    last = json.loads(cli("eval", run, "--seed", 5, "--json", "--checkpoint", "last")[1])
    assert last["std_reward"] == logged(run, "eval/std_reward")[2000]
    assert json.loads(cli("eval", run, "--json")[1]) != best


def test_eval_of_a_run_that_was_never_evaluated(cli):
    run = train(tiny("Success"), "total_steps=5 callbacks=none").run_dir
    code, out, _ = cli("eval", run, "--episodes", 8)
    assert code == 0 and "last checkpoint" in out and "25.0%" in out
    assert "no best checkpoint" in cli("eval", run, "--checkpoint", "best")[2]
    assert f"Did you mean {run}?" in cli("eval", "runs")[2]


@pytest.mark.ci
@pytest.mark.parametrize(("stop", "code"), [(press_ctrl_c, 130), (terminate, TERMINATED)])
def test_a_signal_saves_and_exits_with_its_code(stop, code):
    command = [*RLRUN, "total_steps=1e9", "name=x"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **IN_A_TERMINAL) as process:
        assert process.stdout.readline().startswith("step ")
        stop(process)
        process.communicate(timeout=60)
    found = manifest("runs/x_1")
    assert process.returncode == code and found["status"] == "interrupted"
    saved = read_checkpoint(Path("runs/x_1/checkpoints/last.safetensors"), "step")
    assert saved["step"] == found["step"] > 0
