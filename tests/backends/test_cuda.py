"""On a GPU, the torch backend does what it does on the CPU."""

import gc
import json
import os
import shutil

import numpy as np
import pytest
import torch

from tests.networks import DROPOUT
from tests.support import (
    DISCRETE,
    QUICK,
    assert_same_run,
    learned,
    logged,
    manifest,
    quick,
    run_process,
    tiny,
    train,
)
from tests.tripwire import TRIPWIRE, arm

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ON_TORCH = [case for case in QUICK if "torch" in case]
IMAGES = "env.kwargs.shape=[84,84,3]"


@pytest.mark.parametrize(
    "settings",
    [
        *(f"{quick(case)} normalize.obs=true" for case in ON_TORCH),
        *(quick(case, "Masked") for case in ON_TORCH if case in DISCRETE),
        *(f"{quick(case, 'Strict')} env.kwargs.sees=nested" for case in ("ppo-torch", "sac-torch")),
    ],
)
def test_a_checkpoint_goes_on_alike_on_either_device(cli, settings):
    on_cpu = train(settings, "device=cpu total_steps=32 callbacks=none").run_dir
    before, on_gpu = learned(on_cpu), shutil.copytree(on_cpu, "copy")
    assert cli("resume", on_cpu, "total_steps=64")[0] == 0
    assert cli("resume", on_gpu, "total_steps=64", "device=cuda")[0] == 0
    assert manifest(on_gpu)["device"] == "cuda"

    expected, found = learned(on_cpu), learned(on_gpu)
    weights = [name for name in expected if name.startswith("policy/weights/")]
    moved = sum(np.abs(expected[name] - before[name]).sum() for name in weights)
    apart = sum(np.abs(expected[name] - found[name]).sum() for name in weights)
    assert apart < (0.1 if "nested" in settings else 0.01) * moved  # convolutions round to TF32


@pytest.mark.parametrize("case", ON_TORCH)
@pytest.mark.parametrize("network", ["mlp", "cnn", "dropout"])
def test_a_seed_repeats_across_a_resume(cli, case, network):
    settings = {
        "mlp": quick(case),
        "cnn": f"{quick(case, 'Spot')} {IMAGES}",
        "dropout": f"{quick(case)} {DROPOUT}",
    }[network]
    arguments = f"{settings} preset=none device=cuda name=x total_steps=96 {TRIPWIRE}".split()
    assert cli(*arguments)[0] == 0
    arm(53, "SIGTERM")
    assert cli(*arguments)[0] == 143
    assert cli("resume", "runs/x_2")[0] == 0
    assert_same_run("runs/x_1", "runs/x_2")
    assert manifest("runs/x_2")["exact"] is False  # other GPUs and kernels may round otherwise


@pytest.mark.parametrize("case", ["dqn-torch", "ppo-torch"])
def test_a_cnn_learns_on_the_gpu_and_is_used_on_a_machine_without_one(case):
    settings = "total_steps=1000 algo={lr:0.002,gamma:0,batch_size:32} device=auto"
    run = train(quick(case, "Spot"), settings).run_dir
    assert manifest(run)["device"] == "cuda" and manifest(run)["best_mean_reward"] >= 9.5

    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    scored = run_process("eval", run, "--checkpoint=last", "--seed=0", "--json", env=no_gpu)
    *_, last_score = logged(run, "eval/mean_reward").values()
    assert json.loads(scored.stdout)["mean_reward"] == last_score
    assert run_process("resume", run, "total_steps=1100", env=no_gpu).returncode == 0
    assert manifest(run)["device"] == "cpu" and manifest(run)["exact"] is False


@pytest.mark.parametrize(
    "settings",
    [
        *map(quick, ON_TORCH),
        quick("dqn-torch", "Spot"),
        f"{quick('ppo-torch')} algo.recurrent=lstm",
    ],
)
def test_every_job_is_captured(warned, settings):
    run = train(settings, "device=cuda total_steps=160 callbacks=none normalize.obs=true")
    assert not [each for each in warned if "CUDA" in each]
    assert sum(each.is_captured for each in run.parts.backend.queue._launches.values()) >= 3


@pytest.mark.parametrize("network", ["Reading", "Counting"])
def test_a_network_that_cannot_be_replayed_still_trains(warned, network):
    own = f"algo.network._target_=tests.backends.test_device_path.{network}"
    train(quick("a2c-torch"), own, "device=cuda total_steps=128 callbacks=none")
    assert any("one op at a time" in each for each in warned)


@pytest.mark.parametrize("name", ["Plain", "Mjlab"])
def test_a_simulator_on_the_gpu_stays_there_and_is_learned(name):
    env = f"env=tests.simulators:{name} env.vector=true env.kwargs.device=cuda n_envs=48"
    run = train("algo=ppo algo.n_steps=8 algo.lr=0.01 algo.hidden=[16] total_steps=9600", env)
    assert run.parts.buffer.gets_handles and manifest(run.run_dir)["device"] == "cuda:0"
    assert manifest(run.run_dir)["test"]["mean_reward"] > -0.3


def test_a_gpu_that_runs_out_of_memory_is_explained(cli):
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2e8  # earlier tests leave workspaces behind
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        settings = f"algo=ppo {tiny('Spot')} {IMAGES} algo.n_steps=2048 algo.batch_size=2048"
        code, _, err = cli(*settings.split(), "device=cuda", "total_steps=2048", "name=x")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert code == 1 and "algo.batch_size" in err and "Traceback" not in err
    assert manifest("runs/x_1")["status"] == "failed"
