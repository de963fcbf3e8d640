"""Algorithms that a user writes, from the manual's examples to their mistakes."""

import copy
import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import rlrun
from tests.support import (
    BACKENDS,
    REPOSITORY,
    assert_same_run,
    manifest,
    needs,
    tiny,
    write_examples,
)

SMALL = ["algo.learning_starts=20", "algo.hidden=[16]", "logger=csv", "name=x"]
SURPRISED = ["algo=dqn", "preset=none", "algo._target_=my_conf/surprised.py:SurprisedDQN"]


@pytest.fixture
def run(cli):
    write_examples("extending.md")
    return lambda *settings: cli("-cd", "my_conf", *settings)


def edit_soft_q(old, new):
    """Writes an edited copy under a new name, which no test has imported yet."""
    source = Path("my_conf/soft_q.py").read_text()
    assert source.count(old) == 1
    Path("edited.py").write_text(source.replace(old, new))
    return "algo=soft_q", f"algo._target_={Path.cwd()}/edited.py:SoftQ", *SMALL


@pytest.mark.ci
def test_soft_q_learns_cartpole_on_the_fast_backend(run):
    code, _, err = run("algo=soft_q", "name=x", "total_steps=3e4", "callbacks.eval.every=2000")
    found = manifest("runs/x_1")
    assert code == 0 and found["backend"] == "fast" and found["native_env"], err
    assert found["best_mean_reward"] > 300  # random play scores 22


@needs("onnxruntime")
@pytest.mark.parametrize("env", ["env=CartPole-v1", tiny("Masked")])
def test_soft_q_exports(run, cli, env):
    assert run("algo=soft_q", env, "total_steps=100", *SMALL)[0] == 0
    code, out, err = cli("export", "runs/x_1")
    assert code == 0 and "512" in out, err


@needs("onnxruntime")
def test_every_op_that_a_policy_may_use_exports(run, cli):
    body = """\
        q = self.model.q(obs)
        a, b = ops.columns(q, 0, 1), ops.columns(q, 1, 2)
        c = ops.where(a > b, ops.huber(9 * a), ops.softplus(b)) + ops.sqrt(ops.exp(a)) - ops.sum(q)
        d = ops.log(ops.sigmoid(b)) * ops.clip(a, -0.1, 0.1) / (2 + ops.tanh(ops.minimum(a, b)))
        e = ops.stop_gradient(ops.logsumexp(q) - ops.max(q) + ops.abs(b)) + self.model.shift()
        action = ops.tanh(0.2 * (c + d + e))
        return nn.Gaussian(action, 0.0)
    """
    source = f"""
import rlrun
from rlrun import nn
from rlrun.algos.a2c import A2C
from rlrun.nn import ops

class Odd(A2C):
    def build(self, spaces):
        super().build(spaces)
        self.model = nn.Network(q=self.mlp(2), shift=nn.Parameter(1, 0.3), **self.model.parts)
        self.optimizer = nn.Optimizer(self.model)

    def policy(self, obs, mask):
{textwrap.indent(textwrap.dedent(body), " " * 8)}
"""
    Path("odd.py").write_text(source)
    settings = "algo=a2c env=Pendulum-v1 algo._target_=odd.py:Odd total_steps=50 name=x"
    assert cli(*settings.split())[0] == 0
    code, _, err = cli("export", "runs/x_1")
    assert code == 0, err


@pytest.mark.ci
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("algo", [["algo=soft_q"], SURPRISED], ids=["soft_q", "sampler"])
def test_it_resumes_exactly(run, cli, algo, backend):
    common = *algo, *SMALL, f"backend={backend}", "algo.buffer_size=64", "schedule_steps=150"
    for steps in (150, 75):
        assert run(*common, f"total_steps={steps}")[0] == 0
    code, _, err = cli("resume", "runs/x_2", "total_steps=150")
    assert code == 0 and manifest("runs/x_2")["exact"], err
    assert_same_run("runs/x_1", "runs/x_2")


@pytest.mark.ci
def test_only_declared_keys_may_change_on_resume(run, cli):
    assert run("algo=soft_q", *SMALL, "total_steps=30")[0] == 0
    code, _, err = cli("resume", "runs/x_1", "total_steps=60", "algo.temperature=1")
    assert code == 2 and "cannot change algo.temperature" in err and "`changeable`" in err
    declared = edit_soft_q(
        "    temperature: float", '    changeable = ["temperature"]\n    temperature: float'
    )
    assert run(*declared, "total_steps=30")[0] == 0
    assert cli("resume", "runs/x_2", "total_steps=60", "algo.temperature=1", "algo.lr=0.1")[0] == 0


def test_the_torch_learner_of_the_first_release_still_trains_and_resumes(run, cli):
    shutil.copy(REPOSITORY / "tests/fixtures/released_soft_q.py", "released.py")
    common = "algo=soft_q", "algo._target_=released.py:SoftQ", *SMALL
    for steps in (80, 40):
        assert run(*common, f"total_steps={steps}")[0] == 0
    code, _, err = cli("resume", "runs/x_2", "total_steps=80")
    assert code == 0 and manifest("runs/x_2")["exact"], err
    assert manifest("runs/x_2")["backend"] == "torch"
    assert_same_run("runs/x_1", "runs/x_2")
    assert cli("resume", "runs/x_2", "total_steps=90", "algo.tau=0.5")[0] == 0


LOSS = "loss = ops.mean(ops.huber(q - batch.reward - batch.discount * next_value))"
POLICY = "return nn.Categorical(self.model.q(obs) / self.temperature, mask)"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (LOSS, "loss = ops.mean(ops.hubert(q))", "Did you mean ops.huber?"),
        (LOSS, "loss = next_logits + ops.concat(q, q, q)", "(64, 2) and (64, 3) do not fit"),
        (LOSS, "loss = ops.mean(q if q > 0 else -q)", "Use ops.where"),
        (LOSS, "loss = ops.mean(q[:, 0])", "cannot be indexed"),
        (LOSS, "loss = __import__('numpy').mean(q)", "rlrun.nn.ops"),
        (LOSS, "loss = q.mean()", "Use ops.mean(x)"),
        (LOSS, "loss = ops.mean(q.detach())", "Use ops.stop_gradient"),
        (LOSS, "loss = ops.mean(next_logits, 1)", "takes no axis"),
        (LOSS, "loss = ops.mean(ops.sum(q, dim=1))", "take no axis"),
        (LOSS, "loss = ops.mean(q + ops.max(next_logits, 1))", "is a mask"),
        (LOSS, "loss = ops.mean(ops.max(q, batch.reward))", "ops.maximum"),
        (LOSS, "loss = ops.max(next_logits, self.model.q(batch.obs))", "ops.maximum"),
        (LOSS, "loss = ops.mean(q * batch.done)", "`discount` is 0 after"),
        (LOSS, "loss = ops.mean(self.model(batch.obs))", "as in self.model.q(obs)"),
        (LOSS, "loss = ops.mean(self.model.v(batch.obs))", "has no part v"),
        (LOSS, "loss = ops.mean(self.model.q(batch.obs, q))", "extra_inputs=0"),
        (LOSS, "loss = ops.mean(q) * self.n_updates", "Pass that value as an argument"),
        (LOSS, "loss = ops.mean(q) * self.rng.random()", "draw random numbers outside"),
        (LOSS, "self.latest = loss = ops.mean(q)", "cannot set self.latest"),
        ("self.optimizer.minimize(loss, lr)", "self.optimizer.minimize(q, lr)", "Use ops.mean"),
        (
            "self.optimizer.minimize(loss, lr)",
            "self.optimizer.minimize(ops.mean(next_value), lr)",
            "does not depend on self.model",
        ),
        (
            "self.gradient_step(self.sample(), self.learning_rate(step))",
            "self.model.q(self.sample().obs)",
            "@traced",
        ),
    ],
)
def test_a_mistake_is_shown_at_the_users_line(run, old, new, said):
    code, _, err = run(*edit_soft_q(old, new), "total_steps=60", "callbacks=none")
    lines = Path("edited.py").read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if new in line)
    assert code != 0 and said in err and "Traceback" not in err
    assert re.search(rf"edited\.py, line {number}:", err) and new in err


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("new", "said"),
    [
        ("return self.model.q(obs)", "must return a distribution"),
        ("return nn.Categorical(ops.softmax(self.model.q(obs)), mask)", "takes logits"),
        ("return nn.Greedy(self.model.q(obs))", "Pass `mask` on"),
        ("return nn.Greedy(self.target.q(obs), mask)", "only self.model is saved"),
        ("return nn.Gaussian(self.model.q(obs), 0.0)", "the env takes choices"),
        ("return nn.Greedy(ops.standardize(self.model.q(obs)), mask)", "each observation alone"),
    ],
)
def test_a_policy_that_would_act_wrongly_is_refused_before_training(run, new, said):
    code, _, err = run(*edit_soft_q(POLICY, new), tiny("Masked"))
    assert code == 2 and said in err and not Path("runs").exists()


SYNC = "self.target.polyak_update(self.tau)"
SYNC_BY_PROPERTY = f"""if self.is_due: {SYNC}
        return loss

    @property
    def is_due(self):
        loss = self.n_updates == 11"""


@pytest.mark.parametrize("new", [f"if self.n_updates == 11: {SYNC}", SYNC_BY_PROPERTY])
def test_a_branch_that_a_counter_takes_only_once_is_not_dropped_in_silence(run, new):
    code, _, err = run(*edit_soft_q(SYNC, new), "total_steps=60", "callbacks=none")
    assert code == 1 and "Pass that value as an argument" in err
    assert manifest("runs/x_1")["n_updates"] == 11


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (SYNC, "pass", 0, "self.target never changed in 20 updates"),
        ("self.optimizer.minimize(loss, lr)", "pass", 0, "self.model never changed"),
        ("self.n_updates += 1", "pass", 0, "does not count its steps in self.n_updates"),
        (POLICY, "return nn.Greedy(self.model.q(obs), mask)", 0, "does not explore"),
        ("return metrics", "pass", 1, "must return a dict"),
        ("return loss", "return q", 1, "must return a dict"),
        ("@dataclass(kw_only=True)\n", "", 2, "temperature"),
    ],
)
def test_a_line_that_was_left_out_is_noticed(run, old, new, code, said):
    found, _, err = run(*edit_soft_q(old, new), "total_steps=60", "callbacks=none")
    assert found == code and said in err and "Traceback" not in err


def test_the_example_itself_gets_no_warning(run):
    code, _, err = run("algo=soft_q", *SMALL, "total_steps=60")
    assert code == 0 and "Warning" not in err


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_copy_of_a_policy_keeps_its_weights_while_training_goes_on(backend):
    config = rlrun.Config("a2c").set(backend=backend, total_steps=400, logger="none")
    with config.build() as trainer:
        trainer.learn(100)
        frozen, before = copy.deepcopy(trainer.policy), trainer.policy.learner.weights()
        observations = np.random.default_rng(0).standard_normal((50, 4), np.float32)
        actions = [trainer.policy.act(obs) for obs in observations]
        trainer.learn()
    np.testing.assert_equal(frozen.learner.weights(), before)
    assert [frozen.act(obs) for obs in observations] == actions
