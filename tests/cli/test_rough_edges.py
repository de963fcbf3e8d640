"""Small things that a new user runs into."""

import json
import random
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pytest

from rlrun.assemble.plan import make_plan
from rlrun.envs.recipe import warn_of_mixing
from rlrun.usercode import generators
from rlrun.usercode.targets import as_declared
from tests.support import A2C, configure, needs, run_process, train


@pytest.mark.ci
def test_eval_json_parses_whatever_the_env_prints():
    Path("chatty.py").write_text(
        "import atexit, ctypes, gymnasium, os\n"
        "printf = ctypes.CDLL('ucrtbase' if os.name == 'nt' else None).puts\n"
        "def make():\n    print('Python'), printf(b'C\\n'), atexit.register(print, 'Bye')\n"
        "    return gymnasium.make('CartPole-v1')"
    )
    assert run_process(*A2C.split(), "env=chatty.py:make", "total_steps=5").returncode == 0
    assert json.loads(run_process("eval", "runs/x_1", "--json").stdout)["episodes"] == 10


def test_a_list_reaches_an_argument_that_is_an_array():
    def env(a: np.ndarray, b: npt.NDArray[np.float32] | None, c: list | np.ndarray, d=np.ones(1)):  # noqa: B008
        pass

    found = as_declared(env, dict.fromkeys("abcd", [[1, 2]]))  # noqa: RUF024
    assert [getattr(each, "dtype", None) for each in found.values()] == [int, np.float32, None, int]
    assert found["a"].shape == (1, 2)


@needs("envpool")
def test_envpools_atari_games_get_the_atari_preset():
    game, robot = (
        configure(f"algo=ppo env=envpool:{task}-v5 env.vector=true") for task in ("Breakout", "Ant")
    )
    assert game.total_steps == 10**7 != robot.total_steps


@pytest.mark.parametrize(
    ("old", "new", "is_data"),
    [
        ({"lanes": 4}, {"split": "test"}, False),
        ({"AAPL": 0.5}, {"MSFT": 0.5}, True),
        ({"oslo": [1, 2]}, {"lima": [3, 4]}, True),
    ],
)
def test_only_a_dict_of_data_is_warned_of_when_it_is_merged(warned, old, new, is_data):
    warn_of_mixing({"config": old}, {"config": new}, "env.eval_kwargs")
    assert len(warned) == is_data


def test_the_memory_estimate_names_the_key_at_fault(cli, monkeypatch):
    monkeypatch.setattr("rlrun.system.limits.available_bytes", lambda: 10**9)
    assert "Lower algo.recurrent_size" in cli("algo=recurrent_ppo", "algo.recurrent_size=8192")[2]


@needs("pettingzoo")
def test_the_memory_estimate_counts_the_pool():
    memory = make_plan(configure("algo=ppo env=tests.game_envs:Nim env.pool_size=30")).bytes_needed
    assert memory["env.pool_size"] == 30 * memory["algo.hidden"]


def test_pythons_generator_is_written_as_memory_only_where_its_layout_is_as_expected(monkeypatch):
    assert isinstance(generators._bytes_of_python(), memoryview)
    elsewhere = generators._bytes_of_python(offset=object.__basicsize__ - 4)
    assert not isinstance(elsewhere, memoryview)
    monkeypatch.setattr(generators, "_PYTHON_MEMORY", elsewhere)
    before, expected = generators.read_globals(), random.random()
    generators.write_globals(before, generators.read_globals(), None)
    assert random.random() == expected


@needs("minatar")
@needs("imageio_ffmpeg")
@pytest.mark.ci
def test_a_tiny_picture_is_enlarged(cli):
    run = train(A2C, "env=MinAtar/Breakout-v1 total_steps=5 callbacks=none").run_dir
    assert cli("video", run, "--out=a.gif")[0] == 0
    assert int.from_bytes(Path("a.gif").read_bytes()[6:8], "little") == 320
