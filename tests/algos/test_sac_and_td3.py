import math

import numpy as np
import pytest

from tests.support import BACKENDS, build, logged, quick, replay_batch, train

OBS = {"vector": np.zeros((1, 1), np.float32)}
BATCH = replay_batch(OBS, np.float32([[0.5]]), np.float32([1]), np.float32([0.5]), OBS, None)


def linear(case, settings=""):
    """The actor's outputs are 0. Q1 = a and Q2 = a + 1; their targets are 2a + 4 and 2a + 3."""
    trainer = build(quick(case, "Counter"), "algo.hidden=[] callbacks=none", settings)
    learner = trainer.parts.algorithm.learner
    learner.load_weights({name: 0 * value for name, value in learner.weights().items()})
    state = learner.state_dict()
    for part, slope, biases in (("critics", 1, (0, 1)), ("target_critics", 2, (4, 3))):
        for q, bias in zip(("q1", "q2"), biases, strict=True):
            state[part] |= {
                f"{q}.0.weight": np.float32([[0, slope]]),
                f"{q}.0.bias": np.float32([bias]),
            }
    learner.load_state_dict(state | {"target_actor": learner.weights()})
    return trainer.parts.algorithm


def squashed_log_prob(x):
    return -x * x / 2 - math.log(2 * math.pi) / 2 - math.log(1 - math.tanh(x) ** 2)


@pytest.mark.parametrize("setting", ["algo.ent_coef=0.2", "algo.ent_coef_init=0.2"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_sac_losses_by_hand(backend, setting):
    sac = linear(f"sac-{backend}", setting)
    metrics, errors = sac.gradient_step(BATCH, np.float32([[0.3]]), np.float32([[-1]]), lr=1e-9)
    y = 1 + 0.5 * (2 * math.tanh(-1) + 3 - 0.2 * squashed_log_prob(-1))
    expected = {
        "train/critic_loss": ((0.5 - y) ** 2 + (1.5 - y) ** 2) / 2,
        "train/actor_loss": 0.2 * squashed_log_prob(0.3) - math.tanh(0.3),
        "train/ent_coef": 0.2,
    }
    if "init" in setting:
        expected["train/ent_coef_loss"] = -math.log(0.2) * (squashed_log_prob(0.3) - 1)
    assert metrics == pytest.approx(expected, 1e-5)
    assert errors.item() == pytest.approx(max(abs(0.5 - y), abs(1.5 - y)), 1e-5)
    # With a = tanh(x), the loss's slope in x is 0.2 * 2a - (1 - a^2), and x = mean + std * 0.3.
    slope = 0.4 * math.tanh(0.3) - (1 - math.tanh(0.3) ** 2)
    found = 10 * sac.learner.state_dict()["actor_optimizer"]["mean"]["actor.0.bias"]
    assert found == pytest.approx([slope, 0.3 * slope - 0.2], 1e-4)


@pytest.mark.parametrize(("target", "direction"), [(-5, -1), (5, 1)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_temperature_moves_towards_the_target_entropy(backend, target, direction):
    sac = linear(f"sac-{backend}", f"algo.target_entropy={target}")
    sac.gradient_step(BATCH, np.float32([[0]]), np.float32([[0]]), lr=0.1)
    assert sac.learner.state_dict()["temperature"]["log_alpha"] == pytest.approx([0.1 * direction])


@pytest.mark.parametrize(
    ("noise", "limit", "next_action"), [(1.25, 0.5, 0.25), (15, 0.5, 0.5), (15, 9, 1)]
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_td3_losses_by_hand(backend, noise, limit, next_action):
    td3 = linear(f"td3-{backend}", f"algo={{tau:0.5,target_noise_clip:{limit}}}")
    y = 1 + 0.5 * (2 * next_action + 3)
    loss, _ = td3.critic_step(BATCH, np.float32([[noise]]), lr=1e-9)
    assert loss == pytest.approx((0.5 - y) ** 2 + (1.5 - y) ** 2)
    assert td3.actor_step(OBS, lr=0.1) == pytest.approx(0, abs=1e-6)
    state = td3.learner.state_dict()
    assert state["target_actor"]["actor.0.bias"] == pytest.approx([0.05])
    assert state["target_critics"]["q1.0.bias"] == pytest.approx([2])


def test_td3_delays_its_actor():
    trainer = train(quick("td3-torch"), "total_steps=68 algo.policy_delay=3")
    state = trainer.parts.algorithm.learner.state_dict()
    assert (state["critic_optimizer"]["step"], state["actor_optimizer"]["step"]) == (12, 4)
    assert logged(trainer.run_dir, "train/actor_loss")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("kind", "first", "last", "correlation"),
    [("normal", 0.1, 0.1, 0), ("ornstein-uhlenbeck", 0.01, 0.01 * 20**0.5, 0.97)],
)
def test_td3s_exploration_noise(kind, first, last, correlation):
    trainer = train(
        quick("td3-torch", "Counter"),
        "env.kwargs={constant:true,length:20} n_envs=100 total_steps=40000 callbacks=none",
        f"algo={{noise_type:{kind},learning_starts:0,train_freq:1e6,buffer_size:40000}}",
    )
    noise = trainer.parts.buffer.columns.action - trainer.parts.policy.act([1])
    by_time = noise.reshape(20, 20, 100).transpose(1, 0, 2).reshape(20, -1)
    assert by_time.std(axis=1)[[0, -1]] == pytest.approx([first, last], 0.08)
    assert np.corrcoef(by_time[-2:])[0, 1] == pytest.approx(correlation, abs=0.12)


@pytest.mark.sampled
@pytest.mark.parametrize("case", ["sac-fast", "sac-torch", "td3-fast", "td3-torch"])
@pytest.mark.parametrize(("kwargs", "value"), [("length:5", 10), ("length:1,ending:both", 1)])
def test_a_time_limit_is_not_the_end_of_the_return(case, kwargs, value):
    trainer = train(
        quick(case, "Counter"),
        f"env.kwargs={{constant:true,{kwargs}}} total_steps=500 callbacks=none",
        "algo={gamma:0.9,hidden:[],lr:0.1,lr_schedule:linear,tau:1,train_freq:1}",
        "algo.ent_coef=0" if "sac" in case else "",
    )
    q = trainer.parts.algorithm.learner.state_dict()["critics"]
    at_action_0 = [q[f"{name}.0.weight"][0, 0] + q[f"{name}.0.bias"][0] for name in ("q1", "q2")]
    assert at_action_0 == pytest.approx([value, value], 0.03)


def test_sacs_correlated_noise_has_unit_variance_and_that_correlation():
    trainer = build(quick("sac-fast"), "algo.noise_correlation=0.8")
    process, rng = trainer.parts.exploration.process, np.random.default_rng(0)
    noise = np.array([process.advance(rng.standard_normal((1, 1))).item() for _ in range(50_000)])
    assert noise.std() == pytest.approx(1, abs=0.03)
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.8, abs=0.01)


@pytest.mark.ci
def test_sacs_correlated_noise_has_unit_variance_from_an_episodes_first_step():
    trainer = build(
        quick("sac-fast"), "algo.noise_correlation=0.95 n_envs=4000 algo.buffer_size=4000"
    )
    exploration, rng = trainer.parts.exploration, np.random.default_rng(0)
    for step in range(6):
        exploration.end_episodes(np.full(4000, step == 3))
        noise = exploration.process.advance(rng.standard_normal((4000, 1)))
        assert noise.std() == pytest.approx(1, abs=0.05)
