"""Values reach the env as they were given."""

import datetime
import enum
import http
import json
import math
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Optional

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlrun
from rlrun.config.compose import Composer
from rlrun.core.values import to_text, with_tuples
from rlrun.envs.episodes import Episode
from rlrun.sweeps import planning
from rlrun.usercode.targets import decoded, import_path_of
from tests.support import A2C, configure, episodes, learned, manifest, needs, tiny, train
from tests.untidy_envs import Tenner

SMALL = rlrun.Config("a2c").set(preset="none", total_steps=10, logger="none", name="x")


class Takes(Tenner):
    got = None

    def __init__(self, value=None):
        super().__init__()
        Takes.got = value


def arrives(value, config=SMALL):
    with config.environment(Takes, kwargs={"value": value}).build() as trainer:
        trainer.learn()
    return Takes.got


def same(first, second):
    return type(first) is type(second) and repr(first) == repr(second)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "value",
    [
        np.float32([[1, 2], [3, np.nan]]),
        (12, (1.5, "a")),
        {0: 1.0, 1: [(2, 3)]},
        {(0, 1): {2}},
        Path("data/prices.csv"),
        range(1, 9, 2),
        math.sqrt,
        (math.nan, np.ones(2), frozenset([1])),
        defaultdict(list, a=[datetime.date(2020, 1, 2)]),
        Episode(1.0, 2),
        http.HTTPMethod.GET,
        "<python literal> 1",
        list(range(20_000)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_storable_value_arrives_as_it_is_and_again_on_resume(cli, value):
    assert same(arrives(value), value)
    Takes.got = None
    assert cli("resume", "runs/x_1", "total_steps=20")[0] == 0
    assert same(Takes.got, value)


@pytest.mark.parametrize(
    "value",
    [
        np.zeros(10**5),
        datetime.timedelta(1),
        enum.IntEnum("E", "a").a,
        defaultdict(lambda: 0),
        object(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_other_object_arrives_itself(cli, value):
    assert arrives({"deep": [value]})["deep"][0] is value
    assert rlrun.load("runs/x_1").act([0]) in (0, 1)


def test_a_data_frame_arrives_and_its_cost_is_told_before_training(cli, monkeypatch):
    frame, told = pytest.importorskip("pandas").DataFrame({"close": [1.0, 2.0]}), []
    monkeypatch.setattr("rlrun.assemble.training.log.info", told.append)
    assert arrives(frame) is frame and "cannot hold the DataFrame" in " ".join(told)
    monkeypatch.setattr("rlrun.core.values._OBJECTS", {})  # as in another process
    code, _, err = cli("eval", "runs/x_1")
    assert code == 2 and "a DataFrame that only its own process had" in err


def test_a_wrapper_gets_a_function():
    wrapper = {"_target_": "gymnasium.wrappers.TransformReward", "func": lambda reward: 3 * reward}
    with SMALL.environment(Tenner, wrappers=[wrapper]).build() as trainer:
        trainer.learn()
    assert episodes(trainer.run_dir) == [(30, 10)]


KEYS = st.integers() | st.text(max_size=4) | st.tuples(st.integers(), st.none())


@given(
    st.recursive(
        KEYS | st.floats(allow_nan=False) | st.binary() | st.lists(st.booleans()).map(np.array),
        lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
        max_leaves=6,
    )
)
def test_text_gives_back_the_value(value):
    assert same(decoded({"value": to_text(value, import_path_of)})["value"], value)


def test_eval_kwargs_are_merged_at_any_depth():
    settings = "env.kwargs.config={lanes:2,cars:5} env.eval_kwargs.config.cars=8 total_steps=3"
    run = train(A2C, "env=tests.fixture_envs:Road", settings).run_dir
    assert episodes(run) == [(3 * 125, 3)] and manifest(run)["best_mean_reward"] == 3 * 128


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.ci
def test_integer_keys_finish_and_resume(cli, workers):
    Path("e.py").write_text(
        "from tests.untidy_envs import Tenner\nclass E(Tenner):\n"
        "    def __init__(self, prices): super().__init__(); self.prices = prices\n"
        "    def pay(self): return self.prices[self.t % 2]"
    )
    Path("e.yaml").write_text("env: {id: 'e.py:E', kwargs: {prices: {0: 1.0, 1: 5.0}}}")
    settings = f"{A2C} experiment=e.yaml total_steps=10 env.workers={workers}".split()
    assert cli(*settings)[0] == cli("resume", "runs/x_1", "total_steps=20")[0] == 0
    assert episodes("runs/x_1") == [(30, 10)] * 2 and manifest("runs/x_1")["exact"]
    (job,) = planning.create(Composer(), settings).jobs()
    assert job.config["env"]["kwargs"] == {"prices": {0: 1.0, 1: 5.0}}


@needs("cv2")
@pytest.mark.parametrize("shape", ["[8, 8]", "(8, 8)"])
def test_resize_observation_gets_its_tuple(cli, shape):
    wrapper = f"  - _target_: gymnasium.wrappers.ResizeObservation\n    shape: {shape}"
    Path("e.yaml").write_text(f"env:\n  id: tests.tiny_envs:Spot\n  wrappers:\n{wrapper}")
    code, out, _ = cli("check", "experiment=e.yaml", "algo.buffer_size=9")
    assert code == 0 and "image0 (3, 8, 8)" in out


@pytest.mark.parametrize(
    ("hint", "default", "expected"),
    [
        (tuple, None, ([1], [2])),
        (Optional[tuple[tuple[int], ...]], None, ((1,), (2,))),  # noqa: UP045
        (list[tuple[int]], None, [(1,), (2,)]),
        (list | tuple, None, [[1], [2]]),
        (None, ((0,),), ((1,), (2,))),
        (None, None, [[1], [2]]),
    ],
)
def test_where_a_list_becomes_a_tuple(hint, default, expected):
    assert same(with_tuples([[1], [2]], hint, default), expected)


@pytest.mark.parametrize("env", ["env=MountainCar-v0", f"{tiny('Counter')} env.kwargs.length=999"])
def test_a_wrapper_is_told_the_step_limit(env):
    wrapper = "{_target_:gymnasium.wrappers.TimeAwareObservation,normalize_time:true}"
    settings = f"env.max_episode_steps=100 env.wrappers=[{wrapper}] total_steps=100 callbacks=none"
    run = train(env, settings).run_dir
    assert learned(run)["buffer/columns/vector"][50, -1] == 0.5 and episodes(run)[0][1] == 100


@pytest.mark.sampled
@pytest.mark.parametrize("text", ["${oc.env:HOME}", r"a\${b}", "${unclosed"])
def test_a_repeated_run_gets_the_same_text(cli, text):
    assert arrives(text) == text
    shutil.copy("runs/x_1/config.yaml", "copy.yaml")
    for file in ("runs/x_1/config.yaml", "copy.yaml"):
        assert cli(f"experiment={file}")[0] == 0 and Takes.got == text


@pytest.mark.parametrize(("number", "misread"), [("010", 8), ("1:30", 90), ("-0017", -15)])
def test_a_number_that_yaml_would_misread_is_refused(cli, number, misread):
    Path("e.yaml").write_text(f"name: '010'  # at 12:30\nseed: {number}")
    code, _, err = cli("experiment=e.yaml")
    assert code == 2 and f"e.yaml, line 2: YAML would read {number} as {misread}" in err
    Path("e.yaml").write_text("name: '010'  # at 12:30\nseed: 007")
    assert configure("experiment=e.yaml").seed == 7 and configure("seed=010").seed == 10


UNSTORABLE = """
import datetime, rlrun
from tests.untidy_envs import Tenner

class E(Tenner):
    def __init__(self, at): super().__init__(); self.at = at
    def state_dict(self): return {"day": datetime.date.today() if self.t >= self.at else self.t}
    def load_state_dict(self, state): self.t = state["day"]

class C(rlrun.Callback):
    def __init__(self, at): self.at, self.step = at, 0
    def on_end(self, run): self.step = run.step
    def state_dict(self): return {"day": datetime.date.today() if self.step >= self.at else 0}
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    "part", ["env=u.py:E env.kwargs", "callbacks.c._target_=u.py:C callbacks.c"]
)
def test_state_that_cannot_be_stored_is_found_early_or_costs_only_exactness(cli, part):
    Path("u.py").write_text(UNSTORABLE)
    code, _, err = cli(*f"{A2C} {part}.at=0".split())
    assert code == 2 and "day, a date" in err and not Path("runs").exists()
    code, _, err = cli(*f"{A2C} {part}.at=5 total_steps=17".split())
    assert code == 0 and "will not be exact" in err and "day, a date" in err
    assert cli("resume", "runs/x_1", "total_steps=30")[0] == 0
    assert "day, a date" in json.dumps(manifest("runs/x_1")["resumes"])


def test_a_config_that_cannot_be_stored_is_refused(cli):
    Path("e.yaml").write_text(f"env: {{id: '{__name__}:Takes', kwargs: {{value: !!binary aGk=}}}}")
    code, _, err = cli("experiment=e.yaml")
    assert code == 2 and "env/kwargs/value, a bytes" in err and not Path("runs").exists()
