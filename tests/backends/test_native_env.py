"""The native env equals Gymnasium's, and is used only where it does."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from hypothesis import given
from hypothesis import strategies as st

import rlrun.envs.no_velocity  # noqa: F401
from rlrun.assemble.plan import make_plan
from rlrun.backends.fast.envs import classic_control
from tests.support import (
    REPOSITORY,
    assert_same_run,
    configure,
    quick,
    run_process,
    train,
    write_examples,
)


class HeavyCartPole(CartPoleEnv):
    pass


ENVS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
ENVS += ["CartPoleNoVel-v1", "PendulumNoVel-v1"]


@pytest.mark.sampled
@pytest.mark.parametrize("name", ENVS)
@given(seed=st.integers(0, 2**31), reach=st.sampled_from([0, 1, 9]))
def test_steps_and_resets_equal_gymnasiums(name, seed, reach):
    """With a `reach`, it jumps to far-off states, to meet the walls, goals and speed limits."""
    env = gym.make(name).unwrapped
    ours = classic_control.ENVS[type(env).__name__]()
    ours.observation_space, ours.action_space = env.observation_space, env.action_space
    dice = np.random.default_rng(seed)
    env.action_space.seed(seed)
    obs, _ = env.reset(seed=seed)
    seen, _ = ours.reset(seed=seed)
    for time in range(40):
        np.testing.assert_allclose(seen, obs, rtol=1e-5, atol=1e-5)
        if reach and time % 4 == 0:
            far = dice.uniform(-reach, reach, len(env.state))
            env.state = far.clip(-1, 1) * [0.9, 0.07] - [0.3, 0] if "Mountain" in name else far
        ours.state[:], action = env.state, env.action_space.sample()
        obs, reward, terminated, _, _ = env.step(action)
        seen, paid, over, _, _ = ours.step(action)
        assert (paid, over) == (pytest.approx(reward), terminated)
        if terminated:
            obs, _ = env.reset()
            seen, _ = ours.reset()


@pytest.mark.ci
@pytest.mark.parametrize("name", ENVS[1:])
def test_a_policy_scores_the_same_on_either_env(name):
    common = f"algo=ppo env={name} total_steps=1 env.max_episode_steps=60 algo.ortho_init=false"
    runs = [train(common, f"env.native={flag}") for flag in ("true", "false")]
    assert runs[0].manifest["native_env"]
    np.testing.assert_allclose(
        *(np.load(r.run_dir / "evaluations.npz")["results"] for r in runs), 1e-5
    )


@pytest.mark.sampled
@pytest.mark.parametrize(
    "extra",
    [
        f"{quick('dqn-fast')} callbacks.epsilon.eval=0.2 callbacks.eval.max_steps=25",
        f"{quick('dqn-fast')} n_envs=3 normalize.obs=true algo={{dueling:true,n_steps:3}}",
        f"{quick('ppo-fast')} n_envs=2 callbacks.eval.deterministic=false",
        f"{quick('a2c-fast')} env=Pendulum-v1 env.max_episode_steps=15 normalize.reward=true",
        f"{quick('sac-fast')} callbacks.eval.deterministic=false algo.noise_correlation=0.9",
        f"{quick('td3-fast')} n_envs=2",
    ],
)
def test_a_whole_run_and_its_scores_are_the_same_on_either_env(extra):
    common = "total_steps=900 callbacks.eval={every:300,episodes:3}"
    native, python = train(common, extra), train(common, extra, "env.native=false")
    assert native.manifest["native_env"] and not python.manifest["native_env"]
    # Gymnasium squares with pow(), which can differ from a product in the last bit.
    assert_same_run(native.run_dir, python.run_dir, return_rtol=1e-9)
    scores = [np.load(run.run_dir / "evaluations.npz")["results"] for run in (native, python)]
    np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        "env.kwargs.sutton_barto_reward=true",
        "env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]",
        "env.frame_stack=2",
        f"env={__file__}:HeavyCartPole",
        "backend=torch",
    ],
)
def test_an_altered_env_never_gets_the_stock_kernel(change):
    assert make_plan(configure()).native
    assert not make_plan(configure(change)).native


def test_backend_fast_fails_with_the_reason_that_auto_gives(cli):
    write_examples("extending.md")
    setting = "algo.network._target_=my_network.py:Normed"
    backend = make_plan(configure(setting)).backend
    code, _, err = cli(setting, "backend=fast")
    assert backend.name == "torch" and code == 2 and backend.reason in err


@pytest.mark.ci
def test_a_fast_run_compiles_once_says_so_and_never_imports_torch(tmp_path):
    env = os.environ | {"RLRUN_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "1"}
    first = run_process("total_steps=1200", env=env)
    assert first.returncode == 0 and "Compiling" in first.stderr
    env["PYTHONPROFILEIMPORTTIME"] = "1"
    second = run_process("total_steps=1200", "algo.hidden=[17]", "algo.batch_size=1", env=env)
    assert second.returncode == 0 and "Compiling" not in second.stderr
    compiled = " ".join(path.name for path in (tmp_path / "cache").rglob("*.nbi"))
    assert "CartPole" in compiled and not re.search("acrobot|pendulum|actor_critic", compiled, re.I)
    imported = {line.rpartition("|")[2].strip() for line in second.stderr.splitlines()}
    assert "numba" in imported and "torch" not in imported


@pytest.mark.parametrize(
    "setting",
    [
        pytest.param({"NUMBA_CPU_NAME": "generic"}, marks=pytest.mark.slow),
        pytest.param({"NUMBA_BOUNDSCHECK": "1"}, marks=pytest.mark.ci),
    ],
    ids=str,
)
def test_the_kernels_on_a_generic_cpu_and_with_bounds_checks(tmp_path, setting):
    env = os.environ | setting | {"RLRUN_CACHE_DIR": str(tmp_path)}
    chosen = "test_parity or test_ops or test_instructions or gae or either_env or equals_numpys"
    chosen += " or equal_gymnasiums"
    command = [sys.executable, "-m", "pytest", "-q", "-k", chosen]
    subprocess.run(command, env=env, cwd=REPOSITORY, check=True)


@pytest.mark.slow
def test_first_runs_in_parallel_share_one_cache_and_none_needs_it(tmp_path):
    env = os.environ | {"RLRUN_CACHE_DIR": str(tmp_path / "cache")}
    with ThreadPoolExecutor() as pool:
        first = list(pool.map(lambda _: run_process("total_steps=1200", env=env), range(3)))
    assert [done.returncode for done in first] == [0] * 3
    assert "Compiling" not in run_process("total_steps=1200", env=env).stderr
    done = run_process("total_steps=1200", env=env | {"RLRUN_CACHE_DIR": f"{__file__}/cache"})
    assert done.returncode == 0 and "no cache folder is writable" in done.stderr
    for number in range(2, 6):
        assert_same_run("runs/dqn_CartPole-v1_1", f"runs/dqn_CartPole-v1_{number}")
