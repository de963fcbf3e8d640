"""`exact: true` is claimed only where it has been shown."""

import json
import re
import shutil
import sys
import textwrap
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import rand

from rlrun.core.state import join, split
from rlrun.resuming.checksums import of_array
from rlrun.resuming.inventory import Inventory
from rlrun.resuming.keeper import Keeper
from rlrun.resuming.plain import freeze, thaw
from rlrun.runs.checkpoint import read_checkpoint, write_checkpoint
from rlrun.usercode.targets import USER_FILE
from tests.support import A2C, assert_same_run, logged, manifest, needs, quick, tiny, train
from tests.untidy_envs import Market

LAST = Path("runs/x_1/checkpoints/last.safetensors")
SHOP = """
import numpy as np
import pricing
from tests.untidy_envs import Tenner

class Shop(Tenner):
    def __init__(self):
        super().__init__()
        self.demand = np.loadtxt("demand.txt")

    def pay(self):
        return pricing.price(self.t) * 2
"""


def forget_imports(monkeypatch):
    """As a new process would. It also keeps one test's modules from the next."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in [name for name in sys.modules if name.startswith((USER_FILE, "pricing"))]:
        del sys.modules[name]


def differences(run="runs/x_1"):
    found = manifest(run)["resumes"][-1]["differences"]
    assert manifest(run)["exact"] == (not found)
    return " ".join(found)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("shop.py", "* 2", "* 3", "other code than before, in shop.py"),
        ("pricing.py", "t > 99", "t > 98", "other code than before, in pricing.py"),
        ("pricing.py", "TAX = 1", "TAX = 2", "other values than before, in pricing.TAX"),
        ("demand.txt", "7", "8", "other values than before, in Shop.demand"),
        ("shop.py", "class Shop", "# A remark.\nclass Shop", None),
    ],
)
def test_an_edit_is_noticed_even_where_no_replay_shows_it(
    cli, monkeypatch, file, old, new, expected
):
    Path("shop.py").write_text(SHOP)
    Path("pricing.py").write_text("TAX = 1\ndef price(t): return TAX if t > 99 else 1")
    Path("demand.txt").write_text("5 6 7")
    forget_imports(monkeypatch)
    train(A2C, "env=shop.py:Shop total_steps=45")
    Path(file).write_text(Path(file).read_text().replace(old, new))
    forget_imports(monkeypatch)
    assert cli("resume", "runs/x_1", "total_steps=60")[0] == 0
    assert expected in differences() if expected else not differences()


def test_other_cpu_features_are_a_difference(cli, monkeypatch):
    train(A2C, "total_steps=20")
    state = read_checkpoint(LAST)
    state["machine"]["cpu_features"] += " avx1024"
    write_checkpoint(LAST, state)
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    cli("resume", "runs/x_1", "total_steps=40")
    assert "features differ in ATEN_CPU_CAPABILITY=default, avx1024" in differences()


@pytest.mark.parametrize(
    ("env", "library"),
    [
        pytest.param("Hopper-v5", "mujoco", marks=needs("mujoco")),
        pytest.param("LunarLander-v3", "Box2D", marks=needs("Box2D")),
        pytest.param("ALE/Pong-v5", "ale-py", marks=[needs("ale_py"), pytest.mark.ci]),
    ],
)
def test_another_simulator_is_a_difference(cli, monkeypatch, env, library):
    train(A2C, f"env={env} total_steps=5 callbacks=none")
    (info := Path(f"upgrade/{library.replace('-', '_')}-99.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    monkeypatch.syspath_prepend("upgrade")
    cli("resume", "runs/x_1", "total_steps=10")
    assert f"versions.{library} was" in differences() and "and is 99" in differences()


CALLBACKS = """
import socket
import numpy as np
import rlrun

class Counts(rlrun.Callback):
    every = 10
    def on_start(self, run):
        self.calls = 0
    def on_step(self, run):
        self.calls += 1
        run.log({"calls": self.calls + np.random.random()})

class Lengthens(rlrun.Callback):
    every = 10
    def on_step(self, run):
        run.envs[0].unwrapped.length *= 1.1

class Restarts(Lengthens):
    def on_start(self, run):
        run.envs[0].unwrapped.length = 0.5

class Connects(rlrun.Callback):
    def on_start(self, run):
        self.ends = socket.socketpair()
"""


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Counts", None),
        ("Lengthens", None),
        ("Restarts", "on_start changed CartPoleEnv.length"),
        ("Connects", "the callback mine holds what could not be checked, in Connects.ends"),
    ],
)
def test_what_a_callback_keeps_or_changes_is_restored_or_reported(cli, name, expected):
    Path("mine.py").write_text(CALLBACKS)
    settings = A2C, f"callbacks.mine._target_=mine.py:{name} env.native=false schedule_steps=45"
    train(*settings, "total_steps=45")
    assert cli("resume", "runs/x_1", "total_steps=100")[0] == 0
    if expected:
        assert expected in differences()
        return
    whole = train(*settings, "total_steps=100").run_dir
    assert not differences() and logged(whole, "calls") == logged("runs/x_1", "calls")
    assert_same_run(whole, "runs/x_1")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [("None", None), ("torch.optim.SGD(self.network.parameters(), 0.1, 0.9)", "Mine.extra")],
)
def test_what_a_learner_keeps_is_restored_or_reported(cli, optimizer, expected):
    source = f"""
        import rlrun, torch
        from rlrun.algos.dqn import DQN

        class Mine(rlrun.TorchLearner):
            def build(self):
                self.network = torch.nn.Sequential(self.encoder(), self.mlp(4, 2))
                self.optimizer = rlrun.Adam(self.network)
                self.extra, self.decay = {optimizer}, 1.0

            def act(self, obs, mask, noise):
                return torch.randint(2, (1, 1)).numpy()

            def fit(self, batch, lr):
                self.decay *= 0.9
                if self.extra:
                    self.network(self.tensors(batch.obs)).sum().backward()
                    self.extra.step()
                    self.extra.zero_grad()
                loss = self.network(self.tensors(batch.obs)).square().mean()
                self.optimizer.minimize(loss, lr * self.decay)

        class Algo(DQN):
            learners = {{"torch": Mine}}

            def update(self, before, step):
                for _ in range(self.gradient_steps_due(before, step)):
                    self.learner.fit(self.sample(), self.lr)
                    self.n_updates += 1
                return {{}}
    """
    Path("mine.py").write_text(textwrap.dedent(source))
    settings = quick("dqn-torch"), "name=x algo._target_=mine.py:Algo schedule_steps=45"
    train(*settings, "total_steps=45")
    assert cli("resume", "runs/x_1", "total_steps=80")[0] == 0
    if expected:
        assert expected in differences()
    else:
        assert not differences()
        assert_same_run(train(*settings, "total_steps=80").run_dir, "runs/x_1")
        scores = [logged(f"runs/x_{number}", "eval/mean_reward")[80] for number in (1, 2)]
        assert scores[0] == scores[1]


def test_an_inexact_resume_is_not_forgotten_with_the_list_of_resumes(cli):
    train(A2C, tiny("Counter"), "total_steps=20")
    cli("resume", "runs/x_1", "total_steps=30", "backend=torch")
    Path("runs/x_1/run.json").write_text(json.dumps(manifest("runs/x_1") | {"resumes": None}))
    shutil.copytree("runs/x_1", "copy")
    assert cli("resume", "copy", "total_steps=40")[0] == 0 and manifest("copy")["exact"] is False


KEYS = st.integers() | st.text(max_size=3) | st.tuples(st.integers(), st.booleans())
LEAVES = KEYS | st.none() | st.floats(allow_nan=False) | st.integers(0, 9).map(np.float32)
PLAIN = st.recursive(
    LEAVES | st.lists(st.integers(0, 9)).map(np.int8) | st.sets(KEYS) | st.lists(KEYS).map(Counter),
    lambda inner: st.one_of(
        *(st.lists(inner).map(kind) for kind in (list, tuple, lambda items: deque(items, 9))),
        *(st.dictionaries(KEYS, inner).map(kind) for kind in (dict, OrderedDict)),
        st.dictionaries(KEYS, inner).map(lambda items: defaultdict(list, items)),
    ),
    max_leaves=8,
)


def checksum(value):
    return Inventory([Market(value)]).checksums["Market.price"]


@given(PLAIN)
def test_plain_data_comes_back_from_a_checkpoint_with_its_types(value):
    tree, arrays = split({"value": freeze(value)})
    back = thaw(join(json.loads(json.dumps(tree)), arrays.__getitem__)["value"])
    assert type(back) is type(value) and checksum(back) == checksum(value)
    assert sorted(repr(back)) == sorted(repr(value))  # a set has no order


def test_values_that_behave_differently_have_different_checksums():
    values = [1, 1.0, True, np.float32(1), np.ones(1), np.ones((1, 1)), [1], (1,), {1}, {1: 1}]
    values += [{1: 2}, {2: 1}, [[1], []], [[], [1]], Market(1), [Market(1)], [Market(2)], "1"]
    values += [iter([1, 2]), iter([2, 1]), np.random.default_rng(0), np.random.default_rng(1)]
    assert len(set(map(checksum, values))) == len(values)


def test_a_container_that_copies_share_stays_shared():
    def pair():
        shared = {"count": 0}
        return [
            Keeper(lambda each=each: [each]) for each in (Market(shared), Market(shared))
        ], shared

    keepers, shared = pair()
    shared["count"] = 7
    saved, (keepers, shared) = [keeper.state_dict() for keeper in keepers], pair()
    assert keepers[0].put_back(saved[0]) and not keepers[1].put_back(saved[1])
    assert shared == {"count": 7}


def test_a_large_table_of_rows_is_checked_and_numbas_generator_is_not():
    rows = [{"day": n, "price": 1.0} for n in range(120_000)]
    before = Inventory([Market(rows)])
    rows[-1]["price"] = 2.0
    assert not before.hidden and checksum(rows) != before.checksums["Market.price"]
    assert Inventory([Market(numba.njit(lambda: rand()))]).hidden


def test_a_data_frame_is_looked_into_and_a_cycle_ends():
    pandas = pytest.importorskip("pandas")

    def frame(last):
        return pandas.DataFrame(
            {"a": [1, 2], "b": ["x", last]}, pandas.date_range("2020", periods=2)
        )

    assert checksum(frame("y")) == checksum(frame("y")) != checksum(frame("z"))
    (cycle := []).extend([cycle, frame("y")])
    assert not Inventory([Market([cycle, re.compile("a"), ..., slice(2), {1}.union])]).hidden


def test_long_doubles_are_compared_by_value_and_not_by_their_padding():
    clean = np.array([1.0, 2.0], np.longdouble)
    padded = clean.copy()
    padded.view(np.uint8)[clean.itemsize - 1] ^= 1
    if (padded != clean).any():
        pytest.skip("This CPU's long doubles have no padding.")
    assert of_array(padded) == of_array(clean) != of_array(np.nextafter(clean, 3))
