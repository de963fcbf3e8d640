"""Several copies of an env: those that interfere, those that need a number, and evaluation's."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import A2C, episodes, in_ci, tiny, train, untidy
from tests.tiny_envs import Counter


def refused(cli, command, settings):
    code, _, err = cli(*command, *f"{A2C} {settings}".split())
    assert code == 2 and err.splitlines()[-1].startswith("Error: ") and not Path("runs").exists(), (
        err
    )
    return err


@pytest.mark.parametrize("command", [[], ["check"]])
@pytest.mark.parametrize("disconnects", [False, True])
def test_copies_that_share_a_simulator_are_refused(cli, command, disconnects):
    env = untidy("SharesASimulator", disconnects=disconnects)
    assert "env.workers=1" in refused(cli, command, env)
    assert "env.workers=3" in refused(cli, command, f"{env} n_envs=3 env.workers=2")


@pytest.mark.sampled
@pytest.mark.parametrize("remedy", ["env.workers=1", "callbacks.eval=null"])
def test_the_remedies_for_a_shared_simulator_work(remedy):
    settings = f"total_steps=90 callbacks.eval.every=20 {remedy}"
    run = train(A2C, untidy("SharesASimulator", disconnects=True), settings).run_dir
    assert episodes(run) == [(30, 30)] * 3


def test_an_unrepeatable_env_is_not_taken_for_one_that_interferes(cli):
    code, _, err = cli("check", *untidy("Unrepeatable", source="entropy").split())
    assert code == 0 and "runs will not repeat" in err


@pytest.mark.parametrize("settings", [{"n_envs": 4, "callbacks": "none"}, {}])
def test_one_object_cannot_be_several_envs(settings):
    env = Counter()
    with pytest.raises(rlrun.ConfigError, match="the same object twice"):
        rlrun.Config("a2c").set(**settings).build(env=lambda: env)


def test_one_object_serves_as_the_only_env():
    env, config = Counter(), rlrun.Config("a2c").set(callbacks="none", total_steps=10)
    with config.build(env=lambda: env) as trainer:
        trainer.learn()
    assert episodes(trainer.run_dir) == [(5, 5)] * 2


@pytest.mark.sampled
@pytest.mark.parametrize("settings", ["", "n_envs=2 callbacks=none", in_ci("env.workers=1")])
def test_an_env_of_which_only_one_can_exist_gets_one_line(cli, settings):
    err = refused(cli, [], f"{untidy('TakesAPort')} {settings}")
    assert "callbacks.eval=null" in err and "env.index_kwarg" in err and "FileExistsError" in err
    assert episodes(train(A2C, untidy("TakesAPort"), "callbacks.eval=null total_steps=10").run_dir)


@pytest.mark.parametrize("workers", [0, in_ci(2)])
def test_each_copy_gets_its_own_number(cli, workers):
    settings = f"env.index_kwarg=port n_envs=3 total_steps=30 env.workers={workers}"
    run = train(A2C, untidy("TakesAPort"), settings).run_dir
    assert episodes(run) == [(0, 10), (10, 10), (20, 10)]
    assert (np.load(run / "evaluations.npz")["results"] == 30).all()
    assert json.loads(cli("eval", run, "--json")[1])["mean_reward"] == 30
    assert cli("resume", run, "total_steps=60")[0] == 0 and episodes(run)[-1] == (20, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("env.index_kwarg=prot", "takes no argument 'prot'"),
        ("env.index_kwarg=port env.kwargs.port=1", "drop it from the kwargs"),
    ],
)
def test_mistakes_with_the_number(cli, settings, message):
    assert message in refused(cli, [], f"{untidy('TakesAPort')} {settings}")


@pytest.mark.parametrize("command", [[], ["check"]])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"{tiny('Masked')} env.kwargs.n=4 env.eval_kwargs.n=2", "Discrete(2) actions, and"),
        (f"{tiny('Spot')} env.eval_kwargs.shape=[12,12,1]", "(12, 12, 1)"),
        (f"{tiny('Masked')} env.eval_kwargs.where=info", "another mask"),
        (f"{tiny('Counter')} env.eval_kwargs.lenght=3", "With env.eval_kwargs"),
    ],
)
def test_an_evaluation_env_that_does_not_fit_is_refused(cli, command, settings, message):
    assert message in refused(cli, command, settings)
