"""The native env equals Gymnasium's, and is used only where it does."""

import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from hypothesis import given
from hypothesis import strategies as st

from rlrun.assemble.plan import make_plan
from rlrun.backends.fast import cartpole, pcg
from tests.support import assert_same_run, configure, run_process, train


class HeavyCartPole(CartPoleEnv):
    pass


@given(st.integers(0, 2**63))
def test_the_generator_equals_numpys(seed):
    rng = pcg.seeded(seed)
    ours = [pcg.uniform(rng, -3.0, 5.0) for _ in range(50)]
    assert ours == pytest.approx(np.random.default_rng(seed).uniform(-3, 5, 50), abs=1e-14)


@given(st.integers(0, 2**31), st.lists(st.integers(0, 1), min_size=100, max_size=100))
def test_cartpole_steps_and_resets_as_gymnasiums_does(seed, actions):
    env, state, rng = gym.make("CartPole-v1").unwrapped, np.zeros(4), pcg.seeded(seed)
    env.reset(seed=seed)
    cartpole.reset(state, rng)
    for action in actions:
        np.testing.assert_allclose(state, env.state, rtol=0, atol=1e-12)
        _, reward, terminated, _, _ = env.step(action)
        assert cartpole.step(state, action) == (reward, terminated)
        if terminated:
            env.reset()
            cartpole.reset(state, rng)


def test_the_cart_leaves_the_track_where_gymnasiums_does():
    for position in (2.39, 2.41, -2.41):
        env = gym.make("CartPole-v1").unwrapped
        env.state = np.array([position, 0, 0, 0])
        assert cartpole.step(env.state.copy(), 1)[1] == env.step(1)[2] == (position != 2.39)


@pytest.mark.parametrize(
    "extra",
    [
        "callbacks.epsilon.eval=0.2 callbacks.eval.max_steps=25",
        "n_envs=3 env.max_episode_steps=15 normalize.obs=true algo={dueling:true,n_steps:3}",
    ],
)
def test_a_whole_run_and_its_scores_are_the_same_on_either_env(extra):
    common = "total_steps=2000 algo={learning_starts:100,buffer_size:700} callbacks.eval.every=500"
    native, python = train(common, extra), train(common, extra, "env.native=false")
    assert native.manifest["native_env"] and not python.manifest["native_env"]
    assert_same_run(native.run_dir, python.run_dir)
    scores = [np.load(run.run_dir / "evaluations.npz")["results"] for run in (native, python)]
    np.testing.assert_array_equal(*scores)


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


def test_backend_fast_fails_with_the_reason_that_auto_gives(cli, tmp_path):
    (tmp_path / "mine.py").write_text("from rlrun.algos.dqn import DQN\nclass Mine(DQN): ...")
    backend = make_plan(configure("algo._target_=mine.py:Mine")).backend
    code, _, err = cli("algo._target_=mine.py:Mine", "backend=fast")
    assert backend.name == "torch" and code == 2 and backend.reason in err


def test_a_fast_run_compiles_once_says_so_and_never_imports_torch(tmp_path):
    env = os.environ | {"RLRUN_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "1"}
    first = run_process("total_steps=1200", env=env)
    assert first.returncode == 0 and "Compiling" in first.stderr
    env["PYTHONPROFILEIMPORTTIME"] = "1"
    second = run_process("total_steps=1200", "algo.hidden=[17]", "algo.batch_size=1", env=env)
    assert second.returncode == 0 and "Compiling" not in second.stderr
    imported = {line.rpartition("|")[2].strip() for line in second.stderr.splitlines()}
    assert "numba" in imported and "torch" not in imported
