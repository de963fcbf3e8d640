"""The user's own torch modules: under rlrun's Adam, in training mode, and on how many threads."""

import copy
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch import nn

import rlrun
from rlrun.assemble.plan import make_plan
from tests.networks import DROPOUT
from tests.support import (
    assert_same_run,
    configure,
    manifest,
    tiny,
    train,
    write_examples,
)


def transposed_linear():
    layer = nn.Linear(5, 3)
    layer.weight = nn.Parameter(torch.randn(5, 3).T)
    return layer


@pytest.mark.ci
@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (
            lambda: nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last),
            lambda: torch.randn(2, 3, 5, 5),
        ),
        (transposed_linear, lambda: torch.randn(4, 5)),
        (lambda: nn.Linear(5, 3).double(), lambda: torch.randn(4, 5).double()),
        (lambda: nn.Embedding(5, 3, sparse=True), lambda: torch.arange(5)),
    ],
    ids=["channels_last", "transposed", "float64", "sparse"],
)
def test_adam_equals_torchs_whatever_the_layout(make, draw):
    torch.manual_seed(0)
    ours = make()
    theirs = copy.deepcopy(ours)
    theirs.sparse = False  # torch's Adam takes no sparse gradient
    adam, reference = rlrun.Adam(ours), torch.optim.Adam(theirs.parameters(), 0.01)
    for step in range(20):
        x = draw()
        adam.minimize(ours(x).square().mean(), 0.01)
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
        if step == 10:
            state, adam = adam.state_dict(), rlrun.Adam(ours)
            adam.load_state_dict(state)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)


class Noisy(rlrun.TorchLearner):
    def build(self):
        encoder = self.encoder()
        head = self.mlp(encoder.width, 2)
        self.network = nn.Sequential(encoder, nn.BatchNorm1d(encoder.width), nn.Dropout(), head)
        self.q_target = copy.deepcopy(self.network)
        self.optimizer = rlrun.Adam(self.network)

    @torch.no_grad()
    def act(self, obs, mask, noise):
        assert not self.network.training
        return self.spaces.actions.best(self.network(self.tensors(obs)).numpy(), mask)

    def fit(self, batch):
        assert self.network.training and not self.q_target.training
        self.optimizer.minimize(self.network(self.tensors(batch.obs)).square().mean(), 0.01)


@dataclass(kw_only=True)
class Direct(rlrun.Algorithm):
    learners = {"torch": Noisy}  # noqa: RUF012

    def cadence(self, n_envs):
        return rlrun.Cadence(10, 10, "n_envs")

    def update(self, before, step):
        self.learner.fit(self.buffer.transitions(self.buffer.latest(10).ravel(), 0.9))
        self.n_updates += 1
        return {}


def test_a_users_learner_learns_in_training_mode_and_acts_outside_it(cli):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/direct.yaml").write_text(f"_target_: {__name__}:Direct")
    for steps in (50, 25):
        assert cli("-cd", "conf", "algo=direct", "name=x", f"total_steps={steps}")[0] == 0
    weights = rlrun.load("runs/x_1", "last").learner.weights()
    assert weights["1.num_batches_tracked"] == 5 and weights["3.0.weight"].shape == (64, 4)
    assert cli("resume", "runs/x_2", "total_steps=50")[0] == 0 and manifest("runs/x_2")["exact"]
    assert_same_run("runs/x_1", "runs/x_2")


@pytest.mark.ci
@pytest.mark.parametrize(
    "choice", ["algo=soft_q backend=torch", "algo=ppo algo.network._target_=my_network.py:Normed"]
)
def test_the_docs_examples_learn_cartpole(cli, choice):
    write_examples("extending.md")
    settings = f"{choice} name=x total_steps=3e4 callbacks.eval.every=1000"
    assert (
        cli("-cd", "my_conf", *settings.split(), "callbacks.stop_on_reward.threshold=151")[0] == 0
    )
    assert manifest("runs/x_1")["best_mean_reward"] > 150  # random play scores 22


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        (tiny("Spot"), 1),
        (DROPOUT, 1),
        (f"{tiny('Spot')} env.kwargs.shape=[84,84,3] algo.buffer_size=10", 8),
        (f"{DROPOUT} algo.hidden=[900,900]", 8),
    ],
)
def test_only_a_large_network_gets_more_threads(monkeypatch, settings, threads):
    monkeypatch.setattr("rlrun.assemble.backend.usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert make_plan(configure(settings, "device=cpu")).backend.threads == threads


@pytest.mark.ci
def test_torchs_idle_threads_sleep():
    script = "import os, rlrun; rlrun.Adam; assert 'OMP_WAIT_POLICY' not in os.environ"
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    options = {"env": env | {"OMP_DISPLAY_ENV": "verbose"}, "text": True}
    shown = subprocess.check_output(
        [sys.executable, "-c", script], stderr=subprocess.STDOUT, **options
    )
    assert "GOMP_SPINCOUNT = '0'" in shown


def test_a_network_that_wants_an_image_is_told_the_key(cli):
    Path("n.py").write_text(
        "from torch import nn\nclass N(nn.Flatten):\n"
        "    def __init__(self, shapes): super().__init__(); self.shape = shapes['image0']\n"
        "    def forward(self, obs): return obs['image0'].flatten(1)"
    )
    settings = "env=tests.fixture_envs:Road env.kwargs.config.cars=1 algo.network._target_=n.py:N"
    code, _, err = cli(*settings.split(), "algo.buffer_size=9")
    assert code == 2 and "env.image=true" in err
    run = train(settings, "env.image=true algo.buffer_size=9 total_steps=3").run_dir
    assert rlrun.load(run).learner.network.encoder.custom.shape == (7, 10, 10)
