"""One gradient step gives the losses that sb3-contrib's does, on the same weights and batch."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from rlrun.usercode.targets import build
from tests.backends.parity import attached
from tests.support import BACKENDS, algo_defaults, replay_batch

contrib = pytest.importorskip("sb3_contrib")
pytestmark = [pytest.mark.ci, pytest.mark.parametrize("backend", BACKENDS)]

ROWS, LR = 32, 1e-3
_RENORM = {"weight": "scale", "bias": "bias", "mean": "ra_mean", "variance": "ra_var"}


def pair(name, kind, env_id, backend, monkeypatch, settings, theirs, policy):
    """Both algorithms, a batch that each will draw, and the noise that sb3-contrib will."""
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.type_aliases import ReplayBufferSamples

    env, rng = gym.make(env_id), np.random.default_rng(0)
    model = kind(
        "MlpPolicy", env, LR, buffer_size=1, seed=0, device="cpu", policy_kwargs=policy, **theirs
    )
    model.set_logger(Logger(None, []))
    with torch.no_grad():
        for parameter in model.policy.parameters():  # so that targets differ from their sources
            parameter += 0.1 * torch.randn_like(parameter)
    width, is_box = env.observation_space.shape[0], env_id == "Pendulum-v1"
    obs, next_obs = rng.standard_normal((2, ROWS, width), np.float32)
    action = np.tanh(obs[:, :1] * 3) if is_box else rng.integers(2, size=(ROWS, 1))
    done, reward = np.float32([rng.random((ROWS, 1)) < 0.3, rng.standard_normal((ROWS, 1))])
    samples = ReplayBufferSamples(*map(torch.tensor, (obs, action, next_obs, done, reward)))
    monkeypatch.setattr(model.replay_buffer, "sample", lambda *_, **__: samples)
    noise = rng.standard_normal((ROWS, 1), np.float32)
    monkeypatch.setattr(
        "torch.distributions.normal._standard_normal", lambda *_, **__: torch.tensor(noise)
    )
    algo = build(algo_defaults(name) | {"hidden": [16], "batch_size": ROWS} | settings)
    batch = replay_batch({"vector": obs}, action, reward, 0.99 * (1 - done), {"vector": next_obs})
    return attached(algo, backend, width, env.action_space), model, batch, noise


def weights_of(part, modules):
    """A sequence of sb3-contrib's modules, under our names."""
    found, index = {}, 0
    for module in modules:
        if isinstance(module, torch.nn.Linear):
            found |= {f"{part}.{index}.{n}": getattr(module, n) for n in ("weight", "bias")}
            index += 1
        elif hasattr(module, "ra_mean"):
            found |= {f"{part}.{index}.renorm.{n}": getattr(module, m) for n, m in _RENORM.items()}
            found[f"{part}.{index}.renorm.steps"] = torch.tensor([float(module.steps)])
    return {name: value.detach().numpy().copy() for name, value in found.items()}


def actor_of(model):
    actor, head = model.actor, torch.nn.Linear(16, 2)
    for name in ("weight", "bias"):
        both = torch.cat([getattr(actor.mu, name), getattr(actor.log_std, name)])
        setattr(head, name, torch.nn.Parameter(both))
    return weights_of("actor", [*actor.latent_pi, head])


def critics_of(critic):
    return weights_of("q1", critic.qf0) | weights_of("q2", critic.qf1)


def assert_close(ours, theirs):
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], 1e-4, 2e-5, err_msg=name)


def test_qr_dqn(backend, monkeypatch):
    policy = {"net_arch": [16], "n_quantiles": 7}
    policy["optimizer_kwargs"] = {"eps": 0.01 / ROWS}
    setting = {"n_quantiles": 7}, {"batch_size": ROWS}, policy
    algo, model, batch, _ = pair(
        "qr_dqn", contrib.QRDQN, "CartPole-v1", backend, monkeypatch, *setting
    )

    def by_action(network):
        """Its outputs are ordered by quantile first."""
        found = weights_of("q", network.quantile_net)
        order = np.arange(14).reshape(7, 2).T.ravel()
        return found | {name: found[name][order] for name in ("q.1.weight", "q.1.bias")}

    algo.learner.load_weights(by_action(model.quantile_net))
    state = algo.learner.state_dict() | {"target": by_action(model.quantile_net_target)}
    algo.learner.load_state_dict(state)
    model.train(1, ROWS)
    loss, _ = algo.gradient_step(batch, LR)
    assert loss == pytest.approx(model.logger.name_to_value["train/loss"], 1e-5)
    assert_close(algo.learner.weights(), by_action(model.quantile_net))


def test_tqc(backend, monkeypatch):
    setting = {"ent_coef_init": 0.3}, {"ent_coef": "auto_0.3"}, {"net_arch": [16]}
    algo, model, batch, noise = pair(
        "tqc", contrib.TQC, "Pendulum-v1", backend, monkeypatch, *setting
    )
    algo.learner.load_weights(actor_of(model))
    critics = {"critics": model.critic, "target_critics": model.critic_target}
    state = algo.learner.state_dict() | {name: critics_of(c) for name, c in critics.items()}
    algo.learner.load_state_dict(state)
    model.train(1, ROWS)
    metrics, _ = algo.gradient_step(batch, noise, noise, LR)
    assert metrics == pytest.approx({tag: model.logger.name_to_value[tag] for tag in metrics}, 1e-4)
    assert_close(algo.learner.weights(), actor_of(model))
    assert_close(algo.learner.state_dict()["target_critics"], critics_of(model.critic_target))


@pytest.mark.parametrize("is_warm", [False, True])
def test_crossq(backend, monkeypatch, is_warm):
    warmup = {"renorm_warmup_steps": 0 if is_warm else 100}
    policy = {"net_arch": {"pi": [16], "qf": [16]}} | warmup
    theirs = {"ent_coef": 0.3, "policy_delay": 1}
    setting = {"ent_coef": 0.3, "critic_hidden": [16]} | warmup, theirs, policy
    algo, model, batch, noise = pair(
        "crossq", contrib.CrossQ, "Pendulum-v1", backend, monkeypatch, *setting
    )
    model.train(1, ROWS)  # so that the running statistics have moved
    algo.learner.load_weights(actor_of(model))
    algo.learner.load_state_dict(algo.learner.state_dict() | {"critics": critics_of(model.critic)})
    model.lr_schedule = lambda _: 0.0
    model.train(1, ROWS)

    next_action, log_prob = algo.draw(batch.next_obs, noise)
    obs = {"vector": np.concatenate([batch.obs["vector"], batch.next_obs["vector"]])}
    metrics, _ = algo.critic_step(batch, obs, np.vstack([batch.action, next_action]), log_prob, 0.0)
    metrics |= algo.actor_step(batch.obs, noise, 0.0)
    # Once warm, it adds its epsilon after the correction, where the paper adds it before.
    expected = {tag: model.logger.name_to_value[tag] for tag in metrics}
    assert metrics == pytest.approx(expected, 3e-2 if is_warm else 1e-4, abs=2e-4)
    if not is_warm:
        assert_close(algo.learner.state_dict()["critics"], critics_of(model.critic))
