"""The GPU's path, run on CPU tensors: what it learns, what it reads and uploads, and its checks."""

import operator
from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from rlrun.backends.torch.device.arrays import DeviceArray
from rlrun.backends.torch.device.queue import Queue
from rlrun.core.handles import running_sums
from rlrun.errors import ConfigError
from tests.device import RecordedGraphs, use_stand_in
from tests.networks import DROPOUT
from tests.support import DISCRETE, QUICK, build, learned, manifest, quick, train

ON_TORCH = [case for case in QUICK if "torch" in case]
SCALED = "normalize.obs=true normalize.reward=true"
SHORT = "total_steps=128 callbacks=none"


def assert_same_policy(found, expected):
    ours, theirs = learned(found), learned(expected)
    for name in (name for name in theirs if name.startswith("policy/")):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, rtol=1e-5, err_msg=name)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "settings",
    [
        *(f"{quick(case)} {SCALED}" for case in ON_TORCH),
        *(quick(case, "Masked") for case in ON_TORCH if case in DISCRETE),
        *(f"{quick(case, 'Spot')} env.frame_stack=2" for case in ("dqn-torch", "ppo-torch")),
        f"{quick('dqn-torch')} algo.n_steps=3",
        f"{quick('ppo-torch')} algo.recurrent=lstm",
        f"{quick('ppo-torch')} algo.target_kl=0.00001",
        f"{quick('ppo-torch')} env.vector=true n_envs=2",
        f"{quick('ppo-torch', 'Strict')} env.kwargs.sees=nested",
        f"{quick('dqn-torch')} {DROPOUT}",
    ],
)
def test_replayed_graphs_learn_what_the_cpu_does(monkeypatch, warned, settings):
    expected = train(settings, SHORT).run_dir
    graphs = use_stand_in(monkeypatch)
    found = train(settings, SHORT).run_dir
    assert graphs.n_replays > 50 and not [each for each in warned if "CUDA" in each]
    if DROPOUT not in settings:  # which a graph draws in another order
        assert_same_policy(found, expected)


def counts_of_an_update(settings):
    """Its reads, its uploads, their bytes and its gradient steps."""
    with closing(build(settings, "callbacks=none")) as run:
        run.learn(until=96, keep_open=True)
        queue, algorithm = run.parts.backend.queue, run.parts.algorithm
        run.parts.collector.collect(run.loop.period, until_episode=False)
        queue.submit()

        def counts():
            return np.array(
                [queue.n_reads, queue.n_uploads, queue.n_uploaded_bytes, algorithm.n_updates]
            )

        before = counts()
        run.loop._update(run.step)
        return counts() - before


@pytest.mark.sampled
@pytest.mark.parametrize("case", ON_TORCH)
def test_a_gradient_step_reads_nothing_and_uploads_once(monkeypatch, case):
    use_stand_in(monkeypatch)
    settings = f"{quick(case)} {SCALED}".replace("prioritized", "uniform")
    if "n_epochs" in settings:
        once, often = (
            counts_of_an_update(settings.replace("n_epochs=2", f"n_epochs={n}")) for n in (2, 5)
        )
    elif "buffer_size" in settings:
        once, often = (counts_of_an_update(f"{settings} algo.gradient_steps={n}") for n in (2, 5))
    else:  # one step for each rollout
        once, often = 0, counts_of_an_update(settings) - [0, 1, 0, 0]
    reads, uploads, _, steps = often - once
    assert steps >= 1 and reads == 0 and uploads <= steps


@pytest.mark.ci
def test_no_observation_is_uploaded_unless_the_buffer_is_too_large(monkeypatch, cli):
    settings = f"{quick('dqn-torch', 'Spot')} env.kwargs.shape=[36,36,3] algo.buffer_size=50000"
    settings = settings.replace("algo.buffer_size=150 ", "")
    use_stand_in(monkeypatch)
    assert counts_of_an_update(settings)[2] < 36 * 36 * 3
    on_device = train(settings, SHORT).run_dir
    use_stand_in(monkeypatch, free_bytes=10**8)
    reads, uploads, size, steps = counts_of_an_update(settings)
    assert (reads, uploads) == (0, steps) and size > 8 * 36 * 36 * 3
    assert_same_policy(train(settings, SHORT).run_dir, on_device)
    assert "The buffer stays on the host" in cli("check", *settings.split())[1]


def test_the_memory_estimate_asks_the_device(monkeypatch):
    use_stand_in(monkeypatch, free_bytes=10**6)
    with pytest.raises(ConfigError, match=r"algo\.hidden"):
        build("algo=dqn backend=torch algo.hidden=[1024,1024]")


class Reading(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["vector"][0], 8)

    def forward(self, obs):
        return self.layer(obs["vector"]) * (2 if obs["vector"].sum() > 0 else 1)


class Counting(Reading):
    """A graph would freeze its count."""

    passes = 0

    def forward(self, obs):
        self.passes += 1
        return self.layer(obs["vector"]) * (1 + self.passes % 2)


@pytest.mark.sampled
@pytest.mark.parametrize(
    "network, why", [("Reading", "cannot be captured"), ("Counting", "other results")]
)
def test_a_network_that_cannot_be_replayed_runs_eagerly_and_says_so(
    monkeypatch, warned, network, why
):
    settings = f"{quick('a2c-torch')} {SHORT} algo.network._target_={__name__}.{network}"
    expected = train(settings).run_dir
    use_stand_in(monkeypatch)
    found = train(settings).run_dir
    assert any(why in each for each in warned)
    if network == "Reading":
        assert_same_policy(found, expected)


@pytest.mark.sampled
@pytest.mark.parametrize("case", ["ppo-torch", "sac-torch"])
def test_a_checkpoint_moves_to_the_device_and_back(cli, monkeypatch, case):
    settings = f"{quick(case)} {SCALED} callbacks=none schedule_steps=120"
    expected = train(settings, "total_steps=120").run_dir
    moved = train(settings, "total_steps=40").run_dir
    with monkeypatch.context() as patch:
        graphs = use_stand_in(patch)
        assert cli("resume", moved, "total_steps=80")[0] == 0 and graphs.n_replays
    assert cli("resume", moved, "total_steps=120")[0] == 0
    assert manifest(moved)["step"] == 120
    assert_same_policy(moved, expected)


def test_a_divergence_is_found_though_no_loss_is_read_at_once(cli, monkeypatch):
    use_stand_in(monkeypatch)
    code, _, err = cli(*quick("td3-torch").split(), "algo.lr=1e30", "preset=none", *SHORT.split())
    assert code == 1 and "Try a lower algo.lr" in err


ARRAYS = npst.arrays(
    st.sampled_from([np.float32, np.float64, np.int64]), (3, 4), elements=st.integers(-9, 9)
)


def assigned(key):
    def assign(x, y):
        x = x.copy()
        x[key] = y[key]
        return x

    return assign


EXPRESSIONS = [
    *(operator.add, operator.sub, operator.mul, operator.lt, operator.eq, np.maximum),
    *(assigned(key) for key in (1, slice(1, 3), np.array([2, 0]), np.array([True, False, True]))),
    assigned((slice(None), 1)),
    lambda x, y: x / 2.5 + y // 2 - y % 3,
    lambda x, y: np.where(x > y, x, 0.5),
    lambda x, y: np.concatenate([x[1:], y[:1]]).T.reshape(2, -1),
    lambda x, y: np.stack([x.sum(axis=0), y.var(axis=0), x.max(axis=0)], axis=1),
    lambda x, y: x.take(np.array([[0, 11]])) * y[np.array([2]), np.array([-1])],
    lambda x, y: (~(x > 0) | (y > 0)).all(axis=1, keepdims=True),
    lambda x, y: x.cumsum(axis=1)[::-1, None] + np.clip(y, -1, 2).mean(),
    lambda x, y: np.sort(x)[x > 0].sum() + np.zeros_like(y),
    lambda x, y: running_sums(x * 1.0, y / 16, backwards=True) + running_sums(y * 1.0, x > 0),
]


@pytest.mark.parametrize("lasting", [False, True])
@given(
    pairs=st.lists(st.tuples(ARRAYS, ARRAYS), min_size=1, max_size=6),
    work=st.sampled_from(EXPRESSIONS),
)
def test_a_handle_acts_as_an_array(lasting, pairs, work):
    queue = Queue("cpu", RecordedGraphs())
    for x, y in pairs:
        handles = (DeviceArray.of(queue, torch.tensor(each), lasting) for each in (x, y))
        found, expected = work(*handles), work(x, y)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5, atol=1e-5)
