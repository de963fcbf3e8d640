"""The general preset is what a run gets that has no other, as far as the run can follow it."""

from pathlib import Path

import pytest
import yaml

import rlrun
from rlrun.assemble.plan import make_plan
from rlrun.config.compose import Composer
from rlrun.config.resolve import resolve
from rlrun.config.sources import BUILT_IN, built_in_algorithms
from tests.networks import DROPOUT
from tests.support import configure, in_ci, manifest, tiny

PPO = yaml.safe_load((BUILT_IN / "preset/ppo/general.yaml").read_text())
ROLLOUT = PPO["n_envs"] * PPO["algo"]["n_steps"]

ONE_AT_A_TIME = """
import gymnasium as gym, numpy as np
WORLD = {"t": 0}
class Rig(gym.Env):
    observation_space = gym.spaces.Box(0, 99, (1,))
    action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        WORLD["t"] = 0
        return np.float32([0]), {}
    def step(self, action):
        WORLD["t"] += 1
        return np.float32([WORLD["t"]]), 1.0, WORLD["t"] == 9, False, {}
"""


def stored(run="runs/x_1"):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


@pytest.mark.sampled
@pytest.mark.parametrize("algo", sorted(built_in_algorithms().keys() - {"linucb", "lints"}))
def test_an_env_without_a_preset_gets_the_general_one(algo):
    settings = f"algo={algo} {tiny('Counter')}"
    unasked, asked, plain = (
        configure(settings, preset).to_dict() for preset in ("", "preset=general", "preset=none")
    )
    assert unasked == asked != plain


@pytest.mark.parametrize(
    ("settings", "is_learned"),
    [
        ("", False),
        ("preset=general", False),
        ("preset=none", True),
        ("env.kwargs.box=true", True),
        ("algo.target_entropy=0.3", True),
        ("algo={target_entropy:0.3}", True),
    ],
)
def test_sac_fixes_the_temperature_of_a_choice_unless_the_user_steers_it(settings, is_learned):
    plan = make_plan(configure("algo=sac", tiny("Counter"), settings))
    assert (plan.algorithm.ent_coef == "auto") == is_learned


def test_python_gets_it_too():
    with rlrun.Config("ppo").environment("FrozenLake-v1").set(name="x").build():
        assert stored()["algo"]["n_steps"] == PPO["algo"]["n_steps"]


@pytest.mark.parametrize(
    "settings",
    ["algo.recurrent=lstm", DROPOUT, "preset=none"],
)
def test_it_gives_way_to_what_it_was_not_tuned_on(settings):
    config = configure("algo=ppo env=FrozenLake-v1", settings)
    assert config.n_envs == 1 and not config.normalize.obs


@pytest.mark.parametrize("n_envs", [1, 2])
def test_fewer_envs_fill_the_same_rollout(n_envs):
    config = configure(f"algo=ppo env=FrozenLake-v1 n_envs={n_envs}")
    assert config.n_envs * config.algo["n_steps"] == ROLLOUT
    assert configure("algo=ppo env=FrozenLake-v1 n_envs=1 algo.n_steps=50").algo["n_steps"] == 50


def test_it_falls_to_one_copy_of_an_env_that_allows_no_more(cli):
    Path("rig.py").write_text(ONE_AT_A_TIME)
    settings = ["algo=ppo", "env=rig.py:Rig", "total_steps=2048", "name=x", "callbacks=none"]
    code, _, err = cli(*settings)
    assert code == 0 and "n_envs=1" in err
    assert (stored()["n_envs"], stored()["algo"]["n_steps"]) == (1, ROLLOUT)
    assert cli(*settings, "n_envs=8")[0] == 2


def test_a_stored_config_keeps_its_meaning(cli):
    settings = "algo=ppo env=FrozenLake-v1 total_steps=8 name=x callbacks=none"
    assert cli(*settings.split(), "preset=none")[0] == 0
    assert cli("experiment=runs/x_1/config.yaml")[0] == 0
    assert stored("runs/x_2") == stored() and stored()["n_envs"] == 1


@pytest.mark.parametrize(
    ("step", "orders"),
    [("open('orders', 'a').write('x')", 16), ("self.noise = np.random.default_rng().random()", 0)],
)
def test_an_env_whose_copies_cannot_be_vouched_for_gets_one(cli, step, orders):
    Path("orders").touch()
    Path("rig.py").write_text(
        "import numpy as np\nfrom tests.tiny_envs import Counter\nclass Rig(Counter):\n"
        f" noise = 0\n def step(self, action):\n  {step}\n"
        "  obs, reward, *rest = super().step(action)\n  return obs, self.noise, *rest"
    )
    assert cli("algo=ppo", "env=rig.py:Rig", "total_steps=16", "name=x", "callbacks=none")[0] == 0
    assert stored()["n_envs"] == 1 and len(Path("orders").read_text()) == orders


@pytest.mark.parametrize("typed", ["algo.n_steps=128", "algo={n_steps:128}"])
def test_a_typed_value_stays_even_if_it_is_the_presets(typed):
    assert configure("algo=ppo env=FrozenLake-v1 n_envs=1", typed).algo["n_steps"] == 128


def test_a_value_in_the_users_file_stays_even_if_it_is_the_presets():
    Path("mine.yaml").write_text("algo: {name: ppo, n_steps: 128}\nenv: FrozenLake-v1\nn_envs: 1")
    assert configure("experiment=mine.yaml").algo["n_steps"] == 128 == PPO["algo"]["n_steps"]


@pytest.mark.parametrize(
    ("part", "entry"), [("algo: {n_steps: 128}", "part"), ("n_steps: 128", "part@algo")]
)
def test_so_does_one_in_a_file_that_the_experiment_includes(part, entry):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/part.yaml").write_text(part)
    Path("conf/experiment/mine.yaml").write_text(f"defaults: [{entry}, _self_]\nn_envs: 1")
    settings = ["algo=ppo", "env=FrozenLake-v1", "experiment=mine"]
    assert resolve(Composer(["conf"]), settings).algo["n_steps"] == 128


@pytest.mark.parametrize("algo", ["sac", "ppo"])
def test_a_file_is_fitted_to_the_run_as_the_same_command_is(algo):
    Path("mine.yaml").write_text(f"algo: {algo}\nenv: FrozenLake-v1\ntotal_steps: 200")
    typed = make_plan(configure(f"algo={algo} env=FrozenLake-v1 total_steps=200")).config
    assert make_plan(configure("experiment=mine.yaml")).config.algo == typed.algo


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *("ppo", "ppo n_envs=16", "dqn", "sac"),
        *map(in_ci, ("pg", "a2c", "pqn", "qr_dqn", "recurrent_ppo")),
        *(in_ci(f"{algo} env.kwargs.box=true") for algo in ("td3", "ddpg", "tqc", "crossq")),
    ],
)
def test_a_short_run_still_learns(cli, settings):
    assert cli(*f"algo={settings} {tiny('Counter')} total_steps=200 name=x".split())[0] == 0
    assert manifest("runs/x_1")["n_updates"] > 0
