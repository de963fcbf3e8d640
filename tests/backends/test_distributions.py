import numpy as np
import pytest
import torch
from gymnasium import spaces
from rlrun.backends.torch.distributions import categorical, gaussian, squashed_gaussian
from torch import distributions as reference

from rlrun.envs.actions import describe_actions


def normal(*shape, seed):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_masked_heads_equal_torchs_categorical():
    logits, action = normal(4, 5, seed=0), torch.tensor([[0, 2], [1, 0], [1, 2], [0, 0]])
    mask = torch.tensor([True, True, True, False, True]).expand(4, 5)
    first, second = (reference.Categorical(logits=logits[:, legal]) for legal in ([0, 1], [2, 4]))
    log_prob, entropy = categorical(logits, mask, [2, 3], action)
    torch.testing.assert_close(
        log_prob, first.log_prob(action[:, 0]) + second.log_prob(action[:, 1] // 2)
    )
    torch.testing.assert_close(entropy, first.entropy() + second.entropy())


def test_gaussians_equal_torchs():
    mean, log_std, x = normal(4, 2, seed=0) / 2, normal(2, seed=1) / 4, normal(4, 2, seed=2)
    plain = reference.Independent(reference.Normal(mean, log_std.exp()), 1)
    torch.testing.assert_close(gaussian(mean, log_std, x), (plain.log_prob(x), plain.entropy()))
    action, log_prob = squashed_gaussian(mean, log_std, x)
    squashed = reference.TransformedDistribution(plain, reference.TanhTransform())
    torch.testing.assert_close(log_prob, squashed.log_prob(action), atol=1e-3, rtol=1e-3)
    assert squashed_gaussian(mean + 100, log_std, x)[1].isfinite().all()


def test_two_thousand_peaked_actions_stay_finite_and_legal():
    rng, actions = np.random.default_rng(0), describe_actions(spaces.Discrete(2000))
    logits = (1000 * normal(60, 2000, seed=0)).requires_grad_()
    mask = rng.random((60, 2000)) < np.resize([0, 0.001, 0.5], (60, 1))
    mask[np.arange(60), rng.integers(2000, size=60)] = True
    for uniform in (np.zeros((60, 1)), rng.random((60, 1)), np.full((60, 1), 1 - 2**-53)):
        action = actions.sample(logits.detach().numpy(), mask, uniform)
        assert np.take_along_axis(mask, action, 1).all()
        assert np.take_along_axis(mask, actions.random(uniform, mask), 1).all()
    log_prob, entropy = categorical(logits, torch.tensor(mask), [2000], torch.tensor(action))
    (gradient,) = torch.autograd.grad((log_prob + entropy).sum(), logits)
    assert entropy.isfinite().all() and gradient.isfinite().all() and not gradient[~mask].any()


def test_sampling_follows_the_softmax_in_each_head():
    actions = describe_actions(spaces.MultiDiscrete([2, 3]))
    logits = np.tile(np.log([1, 3, 2, 50, 8]), (20_000, 1))
    mask = np.tile([True, True, True, False, True], (20_000, 1))
    drawn = actions.sample(logits, mask, np.random.default_rng(0).random((20_000, 2)))
    assert np.bincount(drawn[:, 0]) / 20_000 == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.bincount(drawn[:, 1]) / 20_000 == pytest.approx([0.2, 0, 0.8], abs=0.01)
