"""What real envs return, and what they expect."""

from pathlib import Path

import numpy as np
import pytest

from rlrun.assemble.plan import make_plan
from rlrun.envs.local.checked import CheckedEnv
from tests.support import A2C, configure, episodes, learned, needs, tiny, train

HEAD = (
    "import gymnasium as gym, numpy as np\nfrom tests.untidy_envs import Tenner\nclass E(Tenner):\n"
)


def write_env(body):
    Path("e.py").write_text(HEAD + body)
    return "env=e.py:E"


@pytest.mark.parametrize("flags", ["True, False", "False, True"])
def test_none_may_be_the_observation_of_a_terminated_step_only(cli, flags):
    env = write_env(
        "    def step(self, action):\n        obs, *_ = super().step(action)\n"
        f"        return (None, 1, {flags}, {{}}) if self.t == 3 else (obs, 1, False, False, {{}})"
    )
    code, _, err = cli(*A2C.split(), env, "total_steps=9", "env.frame_stack=2")
    if flags.startswith("True"):
        assert code == 0 and episodes("runs/x_1") == [(3, 3)] * 3
        assert "Warning" not in cli("check", env)[2]
    else:
        assert code == 1 and "only a terminated step" in err


@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        ("0.1, 0.9", True),
        ("0, 300", True),
        ("-1, 5", True),
        ("0.0, 1.0", False),
        ("0.5, 200.5", False),
    ],
)
def test_a_lossy_cast_to_bytes_is_refused(cli, values, is_refused):
    env = write_env(
        "    def __init__(self):\n        super().__init__()\n"
        "        self.observation_space = gym.spaces.Box(0, 255, (8, 8, 2), np.uint8)\n"
        f"    def reset(self, **_): return np.tile([{values}], (8, 8, 1)), {{}}\n"
        "    def step(self, _): return self.reset()[0], 0, True, False, {}"
    )
    code, _, err = cli(*A2C.split(), env, "total_steps=2", "callbacks=none")
    assert (code, "uint8 would spoil" in err) == (2 * is_refused, is_refused)


def test_an_env_with_few_seeds_is_told_the_fix(cli):
    env = write_env("    def begin(self, seed): self.level = list(range(10))[seed or 0]")
    code, _, err = cli(env)
    assert code == 2 and "e.py, line 4" in err and "seed % n" in err and "Traceback" not in err


@pytest.mark.ci
def test_check_waits_for_a_long_episode_before_it_advises_a_limit(cli):
    code, out, err = cli("check", tiny("Counter"), "env.kwargs.length=1034")
    assert code == 0 and "episodes, mean reward" in out and "limit" not in err


@pytest.mark.parametrize(
    ("settings", "shapes", "notice"),
    [
        ("env=tests.fixture_envs:Road", {"vector": (700,)}, "is flattened"),
        (
            "env=tests.fixture_envs:Road env.image=true",
            {"image0": (7, 10, 10)},
            "is an image: 10x10",
        ),
        (f"{tiny('Spot')} env.image=false", {"vector": (432,)}, "is flattened"),
    ],
)
def test_a_key_says_whether_a_grid_is_an_image(settings, shapes, notice):
    plan = make_plan(configure(A2C, settings, "env.kwargs.config.cars=1" * ("Road" in settings)))
    assert plan.env.spaces.observations.shapes == shapes and notice in " ".join(plan.notices())


@needs("onnxruntime")
@pytest.mark.ci
def test_a_grid_of_flags_trains_resumes_and_exports_as_an_image(cli):
    run = train(
        A2C, "env=tests.fixture_envs:Road env.kwargs.config.cars=1 env.image=true total_steps=10"
    ).run_dir
    assert set(learned(run)["buffer/images/image0/frames"].ravel()) == {0, 1}
    assert cli("resume", run, "total_steps=20")[0] == cli("export", run)[0] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [("env.image=true", "has none"), (f"{tiny('Strict')} env.image=true", "too small")],
)
def test_what_cannot_be_an_image_is_refused(cli, settings, message):
    code, _, err = cli(*settings.split())
    assert code == 2 and message in err


@needs("ale_py")
@pytest.mark.parametrize("ends", [True, False])
def test_breakout_ends_under_a_policy_that_never_fires(ends):
    plan = make_plan(configure(A2C, f"env=ALE/Breakout-v5 env.atari_fire={ends}"))
    env = CheckedEnv(plan.config.env, plan.env.spaces, seed=0)
    env.reset(0)
    assert any(env.step(np.array([0]))[2] for _ in range(400)) == ends


@needs("ale_py")
def test_the_older_atari_ids_get_the_atari_preset():
    ours, theirs = (
        configure("algo=ppo", f"env={each}") for each in ("PongNoFrameskip-v4", "ALE/Pong-v5")
    )
    assert ours.algo == theirs.algo != configure("algo=ppo env=ALE/Pong-v5 preset=none").algo


@needs("ale_py")
def test_a_game_without_a_no_op_runs():
    trainer = train(A2C, "env=ALE/Backgammon-v5 total_steps=5 callbacks=none")
    assert trainer.manifest["n_updates"] == 1
