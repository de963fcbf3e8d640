"""A user's compiled env gives what its Python form does, and its mistakes are explained."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tests.compiled_envs import MixedWithMask
from tests.support import (
    assert_same_run,
    episodes,
    manifest,
    needs,
    quick,
    run_process,
    train,
    write_examples,
)

MIXED = "env=tests.compiled_envs:Mixed"
MASKED = "env=tests.compiled_envs:MixedWithMask"
COMMON = "total_steps=600 env.max_episode_steps=12 callbacks.eval={every:200,episodes:3}"


def assert_same_results(first, second):
    assert_same_run(first, second)
    assert episodes(first) == episodes(second)
    np.testing.assert_equal(
        *(np.load(f"{run}/evaluations.npz")["results"] for run in (first, second))
    )


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_its_python_form_is_a_gymnasium_env():
    check_env(MixedWithMask("multi"), skip_render_check=True)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("dqn-fast", f"{MASKED} n_envs=3 normalize.obs=true callbacks.epsilon.eval=0.3"),
        ("dqn-fast", f"{MASKED} callbacks.eval.use_masking=false env.eval_kwargs.bonus=7"),
        ("dqn-fast", f"{MASKED} env.mask=none env.index_kwarg=index n_envs=2"),
        ("ppo-fast", f"{MASKED} env.kwargs.does=multi n_envs=2"),
        ("a2c-fast", f"{MASKED} env.kwargs.does=binary callbacks.eval.deterministic=false"),
        ("ppo-fast", f"{MIXED} env.kwargs.does=whole normalize.reward=true"),
        ("sac-fast", f"{MIXED} env.kwargs.does=box n_envs=2 algo.noise_correlation=0.8"),
    ],
)
def test_a_run_equals_that_of_the_python_form(case, settings):
    compiled, python = (
        train(quick(case), COMMON, settings, f"env.native={flag}") for flag in ("true", "false")
    )
    assert compiled.manifest["native_env"] and not python.manifest["native_env"]
    assert_same_results(compiled.run_dir, python.run_dir)


@pytest.mark.ci
def test_the_manuals_shop_equals_its_gymnasium_original_and_learns(cli):
    write_examples("compiled-envs.md")
    common = "algo=ppo env.max_episode_steps=56 n_envs=8 algo.n_steps=32 algo.lr=2e-3"
    runs = [
        train(common, "total_steps=12288", f"env={f}.py:Shop") for f in ("plain_shop", "fast_shop")
    ]
    assert [run.manifest["native_env"] for run in runs] == [False, True]
    assert_same_results(*(run.run_dir for run in runs))
    rewards = [episode[0] for episode in episodes(runs[1].run_dir)]
    assert np.mean(np.float64(rewards[-40:])) > np.mean(np.float64(rewards[:40])) + 5


@pytest.mark.ci
@pytest.mark.parametrize("backend", ["fast", "torch"])
def test_it_resumes_exactly(cli, backend):
    common = f"{quick(f'dqn-{backend}')} {MASKED} n_envs=2 name=x schedule_steps=150"
    for steps in (150, 74):
        train(common, f"total_steps={steps}")
    code, _, err = cli("resume", "runs/x_2", "total_steps=150")
    assert code == 0 and manifest("runs/x_2")["exact"], err
    assert_same_run("runs/x_1", "runs/x_2")


@needs("onnxruntime")
def test_it_is_scored_and_exported(cli):
    run = train(quick("ppo-fast"), MASKED, "total_steps=64").run_dir
    assert cli("eval", run)[0] == 0 and cli("export", run)[0] == 0


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]", "wrapped in RecordEpisode"),
        ("env.frame_stack=2", "env.frame_stack is set"),
        ("env=own.py:Own", "it has a step() of its own"),
    ],
)
def test_what_the_compiled_functions_would_bypass_keeps_it_in_python(cli, change, said):
    Path("own.py").write_text(
        "from tests.compiled_envs import Mixed\nclass Own(Mixed):\n"
        "    def step(self, action): return super().step(action)"
    )
    code, _, err = cli(*quick("a2c-fast").split(), MIXED, change, "total_steps=10", "name=x")
    assert code == 0 and said in err and not manifest("runs/x_1")["native_env"]


SOURCE = """\
import random
import gymnasium as gym, numpy as np, rlrun
import {helpers}

PRICES = {{"a": 1.0}}

class Env(rlrun.CompiledEnv):
    SCALE = 2.0

    def __init__(self):
        self.observation_space, self.action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)
        self.state_size, self.params = 1, np.loadtxt("params.txt", ndmin=1)

    @staticmethod
    def advance(state, action, params, rng):
        state[0] += 1
        reward = Env.SCALE * {helpers}.pay(params[0])
        return reward, state[0] == 2

    @staticmethod
    def observe(state, params, obs):
        obs[0] = state[0]
"""
REWARD = "reward = Env.SCALE * {helpers}.pay(params[0])"
NUMBERS = itertools.count()


def write_env(old="", new=""):
    """Its helpers get a name that no test has imported yet."""
    helpers = f"helpers_{next(NUMBERS)}"
    Path(f"{helpers}.py").write_text("BONUS = 1\ndef pay(x):\n    return x + BONUS\n")
    Path("params.txt").write_text("4")
    Path("mine.py").write_text(SOURCE.replace(old, new).format(helpers=helpers))
    arguments = *quick("a2c-fast").split(), "env=mine.py:Env", "total_steps=20", "name=x"
    return arguments, Path(f"{helpers}.py")


@pytest.mark.ci
def test_the_cache_notices_an_edit_to_a_helper_or_a_constant_and_none_to_a_comment():
    arguments, helpers = write_env()
    edits = [
        (helpers, "", "", 20, None),
        (helpers, "def pay", "# A comment.\ndef pay", 20, False),
        (helpers, "BONUS = 1", "BONUS = 20", 96, None),
        (helpers, "x + BONUS", "x * BONUS + 0", 320, None),
        (Path("mine.py"), "SCALE = 2.0", "SCALE = 0.25", 40, None),
    ]
    for number, (file, old, new, score, compiles) in enumerate(edits, 1):
        file.write_text(file.read_text().replace(old, new))
        done = run_process(*arguments)
        assert manifest(f"runs/x_{number}")["best_mean_reward"] == score, done.stderr
        assert compiles is None or ("Compiling" in done.stderr) == compiles


@pytest.mark.ci
def test_a_resume_with_other_params_is_not_exact(cli):
    assert cli(*write_env()[0])[0] == 0
    Path("params.txt").write_text("5")
    code, _, err = cli("resume", "runs/x_1", "total_steps=30")
    assert code == 0 and "other params" in err and manifest("runs/x_1")["exact"] is False


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ('reward = PRICES["a"]', "numba cannot compile this: Untyped global name 'PRICES'"),
        ("reward = np.linalg.matrix_transpose(state)", "numba cannot compile"),
        ("reward = 1.0; state = state + 1", "Write state[:] = ... instead"),
        ("reward = params[0] = 1.0", "writes to an array that it may only read"),
        ("reward = params[state[0]]", "Wrap the index in int(...)"),
        ("reward = rng.choice(params)", "Index an array with rng.integers"),
        ("reward = params.flat[7]", "Use .ravel()"),
        ("reward = np.random.rand()", "Draw from `rng`"),
        ("reward = random.random()", "Draw from `rng`"),
    ],
)
@pytest.mark.ci
def test_code_that_cannot_be_compiled_is_refused_at_its_line(cli, new, said):
    arguments, _ = write_env(REWARD, new)
    code, _, err = cli(*arguments, "callbacks.eval=null")
    assert code == 2 and said in err and not Path("runs").exists()
    assert re.search(r"mine\.py, line 17:", err) and new in err and len(err) < 600


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (REWARD, "reward = params[int(state[0])]", "advance raised IndexError"),
        (REWARD, "reward = 10 // action[0]", "advance raised ZeroDivisionError"),
        (
            "class Env(rlrun.CompiledEnv):\n    SCALE = 2.0",
            "import numba\nfee = numba.vectorize(lambda x: x)\nclass Env(rlrun.CompiledEnv):\n"
            "    SCALE = 2.0\n    start = staticmethod(lambda s, p, rng: s.fill(fee(0.0)))",
            "could not tell when its code changes",
        ),
        (REWARD, "reward = np.inf", "the reward is inf"),
        ("obs[0] = state[0]", "obs[0] = 2 * state[0]", "a whole number that its space lacks"),
        ("obs[0] = state[0]", "return state", "must write into the array"),
        ("return reward, state[0] == 2", "return reward", "must return (reward, terminated)"),
        ("    @staticmethod\n    def observe", "    def observe", "needs a @staticmethod observe"),
        ("self.state_size, self.params = 1,", "self.params =", "must set self.state_size"),
    ],
)
@pytest.mark.ci
def test_a_fault_is_named(cli, old, new, said):
    code, _, err = cli(*write_env(old, new)[0], "callbacks.eval=null")
    assert code != 0 and said in err and "Traceback" not in err


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("new", "said"),
    [(REWARD, "2,000 steps equal the Python"), ("reward = int(state[0] + 2) ** 50 % 7", "differ")],
)
def test_check_compares_the_two_forms(cli, new, said):
    write_env(REWARD, new)
    code, out, err = cli("check", "env=mine.py:Env")
    assert code == 0 and said in out, err
    assert ("the reward is" in out) == (said == "differ")


def test_an_env_whose_two_forms_differ_trains_as_python(cli):
    code, _, err = cli(*write_env(REWARD, "reward = (state[0] > 0) + (state[0] > -1)")[0])
    assert code == 0 and "at step 1, the reward is 2.0 compiled, and 1.0 as Python" in err
    (run,) = Path("runs").iterdir()
    assert manifest(run)["native_env"] is False
    assert episodes(run) and all(reward <= length for reward, length in episodes(run))
