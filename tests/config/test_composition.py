from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.config.compose import Composer
from rlrun.config.overrides import normalize
from rlrun.config.sources import BUILT_IN
from tests.support import assert_same_run, configure


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


PRESET = yaml.safe_load((BUILT_IN / "preset/dqn/CartPole-v1.yaml").read_text())
GENERAL = yaml.safe_load((BUILT_IN / "preset/dqn/general.yaml").read_text())
PLAIN = yaml.safe_load((BUILT_IN / "algo/dqn.yaml").read_text())


@pytest.mark.parametrize("written", ["1e5", "100_000", "100000.0", "100000"])
def test_ways_to_write_a_count(written):
    steps = configure(f"total_steps={written}").total_steps
    assert steps == 100_000 and type(steps) is int


def test_the_preset_follows_algo_and_env_and_the_command_line_wins():
    assert configure().algo["lr"] == PRESET["algo"]["lr"] != PLAIN["lr"]
    assert configure("algo.lr=0.25").algo["lr"] == 0.25
    for setting in ("preset=none", "preset=null"):
        assert configure(setting).algo["lr"] == PLAIN["lr"]
    for setting in ("env=FrozenLake-v1", "env.id=FrozenLake-v1"):
        assert configure(setting).algo["lr"] == GENERAL["algo"]["lr"] != PLAIN["lr"]
    assert configure("env=FrozenLake-v1 preset=dqn/CartPole-v1").algo["lr"] == PRESET["algo"]["lr"]


@pytest.mark.ci
@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])
def test_general_means_the_algorithms_own_general_preset(algo):
    general = yaml.safe_load((BUILT_IN / f"preset/{algo}/general.yaml").read_text())
    write("e.yaml", f"algo: {algo}\npreset: general")
    for settings in (
        f"algo={algo} preset=general",
        f"preset=general algo={algo}",
        "experiment=e.yaml",
    ):
        config = configure(f"{settings} algo.gamma=0.5")
        assert config.algo.items() >= (general["algo"] | {"gamma": 0.5}).items()
        assert config.total_steps == general["total_steps"]


@pytest.mark.ci
def test_maskable_ppo_has_ppos_general_preset():
    masked, plain = (configure(f"algo={algo} preset=general") for algo in ("maskable_ppo", "ppo"))
    assert masked.algo == plain.algo | {"name": "maskable_ppo", "require_mask": True}
    assert (masked.n_envs, masked.normalize) == (plain.n_envs, plain.normalize)


def test_a_users_own_preset_named_general_wins():
    write("mine/preset/general.yaml", "total_steps: 77")
    config = configure("preset=general", folders=["mine"])
    assert (config.total_steps, config.algo["lr"]) == (77, PLAIN["lr"])


def test_an_algorithm_without_a_general_preset_names_those_with_one(cli):
    code, _, err = cli("algo=lints", "preset=general")
    assert code == 2 and "algo=lints has no general preset" in err and "a2c, bc" in err


def test_a_preset_tunes_callbacks_but_never_turns_them_on():
    assert configure().callbacks["eval"]["every"] == PRESET["callbacks"]["eval"]["every"]
    assert configure("callbacks.eval.every=7").callbacks["eval"]["every"] == 7
    assert configure("callbacks=none").callbacks == {}
    for setting in ("~callbacks.eval", "callbacks.eval=null", "callbacks.eval=false"):
        assert list(configure(setting).callbacks) == ["epsilon", "checkpoint"]


def test_env_kwargs_with_or_without_a_plus():
    config = configure("env.kwargs.a=1 +env.kwargs.b=été ++env.kwargs.c=[1,2]")
    assert config.env.kwargs == {"a": 1, "b": "été", "c": [1, 2]}


@given(st.text("ab1e5é ,.[](){}~=:#\\'*", min_size=1, max_size=12).map("x{}".format))
def test_a_name_stays_the_text_that_was_typed(name):
    assert Composer().compose(normalize([f"name={name}"], multirun=False))[0].name == name


def test_a_users_folder_adds_choices_and_wins():
    write("mine/algo/dqn.yaml", yaml.dump(PLAIN | {"lr": 0.125}))
    write("mine/logger/default.yml", "json: true")
    write("mine/env/icy.yaml", "id: FrozenLake-v1\nkwargs: {is_slippery: false}")
    write("mine/preset/dqn/icy.yaml", "total_steps: 77")
    config = configure(folders=["mine"])
    assert config.algo["lr"] == 0.125 and list(config.logger) == ["json"]
    config = configure("env=icy", folders=["mine"])
    assert (config.env.id, config.total_steps, config.name) == ("FrozenLake-v1", 77, "dqn_icy")


@pytest.mark.sampled
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["yaml", "yml"])
@pytest.mark.parametrize(
    "head",
    [
        "# @package _global_\r\ndefaults:\r\n  - override /env: FrozenLake-v1",
        "env: FrozenLake-v1",
        "env:\r\n  id: FrozenLake-v1",
    ],
)
def test_experiment_files_as_people_save_them(encoding, ending, head):
    write(f"mine/experiment/e.{ending}", f"{head}\r\nseed: 3\r\nname: été\r\n".encode(encoding))
    config = configure("experiment=e", folders=["mine"])
    assert (config.env.id, config.seed, config.name) == ("FrozenLake-v1", 3, "été")
    assert config.algo["lr"] == GENERAL["algo"]["lr"]
    assert configure(f"+experiment=mine/experiment/e.{ending} env=Taxi-v4").env.id == "Taxi-v4"


def test_algo_name_picks_the_algorithm_wherever_it_is_written():
    expected = configure("algo=ppo algo.lr=0.5")
    assert expected.algo["_target_"].endswith("PPO")
    write("e.yaml", b"algo: {name: ppo, lr: 0.5}")
    assert configure("experiment=e.yaml") == configure("algo.name=ppo algo.lr=0.5") == expected
    assert rlrun.Config().set(algo={"name": "ppo", "lr": 0.5}).to_dict() == expected.to_dict()
    assert configure("experiment=e.yaml algo=a2c") == configure("algo=a2c algo.lr=0.5")
    assert configure("algo=ppo algo.name=mine").name == "mine_CartPole-v1"


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["--config-dir runs/1e5_1", "experiment=runs/1e5_1/config.yaml"])
def test_a_runs_config_repeats_it(cli, how):
    settings = "name=1e5 seed=4 total_steps=1500 n_envs=2 ~callbacks.eval logger=csv algo.n_steps=2"
    assert cli(*settings.split())[0] == 0 and cli(*how.split())[0] == 0
    assert_same_run("runs/1e5_1", "runs/1e5_2")
    first, second = (yaml.safe_load(Path(f"runs/1e5_{n}/config.yaml").read_text()) for n in (1, 2))
    assert first == second
    assert cli(*how.split(), "algo=a2c")[0] == 2


@pytest.mark.parametrize("choice", Composer().choices("experiment"))
def test_built_in_experiments_are_valid(choice):
    assert configure(f"experiment={choice}") != configure()


@pytest.mark.sampled
@pytest.mark.parametrize("preset", sorted(set(Composer().choices("preset")) - {"none"}))
def test_every_preset_is_valid(preset):
    config = configure(f"algo={preset.partition('/')[0]} preset={preset}")
    assert config.to_dict() != configure(f"algo={config.algo['name']} preset=none").to_dict()


def test_an_envs_own_preset_wins_over_its_familys_which_can_still_be_named():
    own, published = (
        configure("algo=sac env=Hopper-v5", each) for each in ("", "preset=sac/mujoco")
    )
    assert (own.algo["hidden"], published.algo["hidden"]) == ([128, 128], [256, 256])


def test_an_env_without_a_preset_gets_its_familys():
    assert configure("algo=sac env=Ant-v5").algo["learning_starts"] == 10_000
    assert configure("algo=sac env=Reacher-v5").algo["learning_starts"] == 1000
