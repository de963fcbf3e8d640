"""`rlrun env=X` trains on any env, with an algorithm that suits it."""

from pathlib import Path

import pytest

import rlrun
from rlrun.config.compose import Composer
from rlrun.config.sources import BUILT_IN
from rlrun.sweeps import planning
from tests.support import configure, in_ci, manifest, needs, tiny

SHORT = "total_steps=40 name=x logger=none callbacks.eval={episodes:1,test_episodes:0}"
BOX = f"{tiny('Strict')} env.kwargs.does=box"
LOG = "env=table env.kwargs={path:log.csv,action:arm,reward:paid,assume_uniform:true}"


@pytest.mark.parametrize(
    ("env", "algo"),
    [
        (tiny("Strict"), "dqn"),
        (BOX, "sac"),
        (f"{tiny('Strict')} env.kwargs.does=multi", "ppo"),
        (LOG, "linucb"),
        in_ci(f"{BOX} preset=none", "sac"),
        in_ci(f"{tiny('Strict')} env.kwargs.does=open", "ppo"),
        in_ci(f"{tiny('Strict')} env.kwargs.does=binary", "ppo"),
        in_ci(f"{tiny('Spot')} env.kwargs.box=true", "ppo"),
        in_ci("env=tests.budget_envs:Offers env.constraints.cost=2.5", "ppo"),
        in_ci("env=tests.algos.test_privileged_critics:Windfall env.critic_only=[luck]", "ppo"),
    ],
)
def test_it_trains(cli, env, algo):
    Path("log.csv").write_text("x,arm,paid\n" + "".join(f"{i},{i % 2},1\n" for i in range(60)))
    code, _, err = cli(*env.split(), *SHORT.split())
    assert code == 0, err
    assert manifest("runs/x_1")["algo"] == algo
    assert (
        (f"algo={algo}, since the usual dqn" in err)
        == (algo != "dqn")
        == ("dqn/general" not in err)
    )


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("env", "algo"),
    [("Acrobot-v1", "dqn"), ("Pendulum-v1", "sac"), ("Blackjack-v1", "dqn")],
)
def test_one_with_a_preset_for_the_env_comes_first(env, algo):
    assert configure(f"env={env}").to_dict() == configure(f"env={env} algo={algo}").to_dict()


def test_python_gets_the_algorithm_and_its_preset():
    config = rlrun.Config().environment("tests.tiny_envs:Strict", kwargs={"does": "box"})
    with config.build() as unnamed, config.set(algo="sac").build() as named:
        assert unnamed.run_dir.name == "sac_Strict_1"
        configs = [(each.run_dir / "config.yaml").read_text() for each in (unnamed, named)]
    assert configs[0] == configs[1]


@pytest.mark.parametrize("naming", ["algo=dqn", "experiment=named.yaml", "--config-dir=mine"])
def test_a_named_algorithm_is_never_replaced(cli, naming):
    Path("named.yaml").write_text("algo: dqn")
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text((BUILT_IN / "config.yaml").read_text())
    code, _, err = cli(naming, "env=Pendulum-v1")
    assert code == 2 and "dqn cannot train on Pendulum-v1" in err


@needs("optuna")
def test_a_search_takes_the_space_of_the_algorithm_that_trains():
    sweep = planning.create(Composer(), ["hydra/sweeper=optuna", *BOX.split()])
    named = planning.create(Composer(), ["hydra/sweeper=optuna", "algo=sac", *BOX.split()])
    assert sweep.read()["search"]["space"] == named.read()["search"]["space"]
