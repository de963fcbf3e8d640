"""The distributions, on each backend, against torch's own."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions as reference

from rlrun import nn
from rlrun.spaces.structured import describe_actions
from tests.nn.probe import probe
from tests.support import BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


def normal(*shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_masked_heads_equal_torchs_categorical(backend):
    logits, action = normal(4, 5, seed=0), np.array([[0, 2], [1, 0], [1, 2], [0, 0]])
    mask = np.tile([True, True, True, False, True], (4, 1))

    def ours(logits, mask, action):
        heads = nn.Categorical(logits, mask, [2, 3])
        return heads.log_prob(action), heads.entropy()

    (log_prob, entropy), _ = probe(backend, ours, [logits], [mask, action])
    first, second = (
        reference.Categorical(logits=torch.tensor(logits[:, legal])) for legal in ([0, 1], [2, 4])
    )
    chosen = torch.tensor(action)
    expected = first.log_prob(chosen[:, 0]) + second.log_prob(chosen[:, 1] // 2)
    np.testing.assert_allclose(log_prob[:, 0], expected, 1e-5)
    np.testing.assert_allclose(entropy[:, 0], first.entropy() + second.entropy(), 1e-5)


def test_gaussians_equal_torchs(backend):
    mean, log_std, x = normal(4, 2, seed=0) / 2, normal(2, seed=1) / 4, normal(4, 2, seed=2)

    def ours(mean, log_std, x):
        plain, squashed = nn.Gaussian(mean, log_std), nn.SquashedGaussian(mean, log_std)
        saturated = nn.SquashedGaussian(mean + 100, log_std).log_prob_of_sample(x)
        drawn = squashed.sample(x), squashed.log_prob_of_sample(x)
        return plain.log_prob(x), plain.entropy(), *drawn, saturated

    found, _ = probe(backend, ours, [mean, log_std], [x])
    log_prob, entropy, action, log_prob_of_action, saturated = found
    plain = reference.Independent(reference.Normal(*map(torch.tensor, (mean, np.exp(log_std)))), 1)
    squashed = reference.TransformedDistribution(plain, reference.TanhTransform())
    np.testing.assert_allclose(log_prob[:, 0], plain.log_prob(torch.tensor(x)), 1e-5)
    np.testing.assert_allclose(entropy, plain.entropy(), 1e-5)
    np.testing.assert_allclose(action, np.tanh(mean + np.exp(log_std) * x), 1e-5)
    expected = squashed.log_prob(torch.tensor(action))
    np.testing.assert_allclose(log_prob_of_action[:, 0], expected, 1e-3, 1e-3)
    assert np.isfinite(saturated).all()


def test_two_thousand_peaked_actions_stay_finite_and_legal(backend):
    rng, actions = np.random.default_rng(0), describe_actions(spaces.Discrete(2000))
    logits = 1000 * normal(60, 2000, seed=0)
    mask = rng.random((60, 2000)) < np.resize([0, 0.001, 0.5], (60, 1))
    mask[np.arange(60), rng.integers(2000, size=60)] = True

    def draw(logits, mask, uniform):
        return nn.Categorical(logits, mask).sample(uniform)

    def objective(logits, mask, action):
        return (
            nn.Categorical(logits, mask).log_prob(action) + nn.Categorical(logits, mask).entropy()
        )

    for uniform in (np.zeros((60, 1)), rng.random((60, 1)), np.full((60, 1), 1 - 2**-53)):
        action = probe(backend, draw, [logits], [mask, uniform])[0].astype(int)
        for each in (action, actions.sample(logits, mask, uniform), actions.random(uniform, mask)):
            assert np.take_along_axis(mask, each, 1).all()
    value, (gradient,) = probe(backend, objective, [logits], [mask, action], seed=1.0)
    assert np.isfinite(value).all() and np.isfinite(gradient).all() and not gradient[~mask].any()


@pytest.mark.parametrize("sampler", [*BACKENDS, "numpy"])
def test_sampling_follows_the_softmax_in_each_head(sampler):
    logits = np.tile(np.log([1, 3, 2, 50, 8]), (20_000, 1))
    mask = np.tile([True, True, True, False, True], (20_000, 1))
    data = logits, mask, np.random.default_rng(0).random((20_000, 2))

    def draw(_, logits, mask, uniform):
        return nn.Categorical(logits, mask, [2, 3]).sample(uniform)

    if sampler == "numpy":
        drawn = describe_actions(spaces.MultiDiscrete([2, 3])).sample(*data)
    else:
        drawn = probe(sampler, draw, [np.zeros(1)], data)[0].astype(int)
    assert np.bincount(drawn[:, 0]) / 20_000 == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.bincount(drawn[:, 1]) / 20_000 == pytest.approx([0.2, 0, 0.8], abs=0.01)
