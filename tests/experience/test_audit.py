"""Logs as other libraries and common mistakes leave them."""

import dataclasses
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from rlrun.errors import ConfigError
from tests.data_envs import random_steps
from tests.support import REPOSITORY, build, needs

STEPS = random_steps(gym.make("Pendulum-v1"), 1200)
OBS = STEPS["observations"]
BY_TIME = {
    name: np.swapaxes(each.reshape(6, 200, -1), 0, 1).reshape(each.shape)
    for name, each in STEPS.items()
}


def load(arrays, *settings):
    np.savez("data.npz", **{name: each for name, each in arrays.items() if each is not None})
    run = build("algo=iql env=Pendulum-v1 data=data.npz callbacks=none", *settings)
    run.close()
    return run.parts.algorithm.buffer


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        (STEPS | {"observations": (OBS - OBS.mean(0)) / OBS.std(0)}, "", "look normalised"),
        (STEPS | {"observations": OBS[[-1] * 1200], "next_observations": None}, "", "copies"),
        (STEPS | {"next_observations": OBS}, "", "changes in 0 of"),
        (BY_TIME, "env.frame_stack=2", "swap the axes"),
    ],
)
def test_what_is_certainly_wrong_is_refused_with_its_cause(arrays, settings, message):
    with pytest.raises(ConfigError, match=message):
        load(arrays, settings)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (BY_TIME | {"next_observations": None}, "as if that many envs took turns"),
        (STEPS | {"actions": np.clip(STEPS["actions"], -1, 1)}, "the env's own units"),
        (STEPS, None),
        (BY_TIME, None),
        (STEPS | {"next_observations": OBS, "terminations": np.ones(1200)}, None),
    ],
)
def test_what_may_be_wrong_is_named(warned, arrays, message):
    load(arrays)
    assert [message in each for each in warned] == ([True] if message else [])


def test_the_names_that_other_libraries_use():
    theirs = {
        "states": OBS,
        "actions": STEPS["actions"],
        "rewards": STEPS["rewards"],
        "terminals": STEPS["terminations"],
        "episode_terminals": STEPS["truncations"],
    }
    for more in ({}, {"truncations": np.zeros(1200)}):
        columns = load(theirs | more).columns
        assert np.flatnonzero(~columns.valid).tolist() == list(range(199, 1200, 200))
        assert not columns.terminated.any()


def test_a_csv_file_is_told_what_data_takes(cli):
    Path("steps.csv").write_text("obs,action\n1,0\n")
    code, _, err = cli("algo=bc", "data=steps.csv")
    assert code == 2 and "numpy.savez" in err and "env=table" in err


def test_the_recipe_in_the_docs_copies_an_array_that_the_env_reuses(monkeypatch):
    def reusing(name, make=gym.make):
        kept = np.zeros(4, np.float32)
        return gym.wrappers.TransformObservation(make(name), lambda o: np.add(o, 0, out=kept), None)

    page = (REPOSITORY / "docs/recorded-data.md").read_text()
    Path("recipe.py").write_text(page.partition("```python\n")[2].partition("```")[0])
    runpy.run_path("recipe.py")
    expected = dict(np.load("controller.npz"))
    monkeypatch.setattr(gym, "make", reusing)
    runpy.run_path("recipe.py")
    np.testing.assert_equal(dict(np.load("controller.npz")), expected)


@needs("minari")
@pytest.mark.ci
@pytest.mark.filterwarnings("ignore")
def test_a_minari_set_must_be_whole_and_of_this_env(cli, monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, parts = gym.make("MountainCarContinuous-v0"), ("rewards", "terminations", "truncations")
    steps = random_steps(env, 9)
    for name, rows in (("whole", 9), ("short", 8)):
        arrays = {key: list(steps[key][:8]) for key in parts} | {"actions": steps["actions"][:8]}
        episode = EpisodeBuffer(observations=steps["observations"][:rows], **arrays)
        minari.create_dataset_from_buffers(f"car/{name}-v0", [episode], env=env)
    common = "check", "algo=bc", "env=MountainCarContinuous-v0"
    assert cli(*common, "data=minari:car/whole-v0")[0] == 0
    assert "8 rows of observations for 8 steps" in cli(*common, "data=minari:car/short-v0")[2]
    monkeypatch.setitem(gym.registry, "Truck-v0", dataclasses.replace(env.spec, id="Truck-v0"))
    code, _, err = cli(*common, "env=Truck-v0", "data=minari:car/whole-v0")
    assert code == 2 and "Use env=MountainCarContinuous-v0" in err
