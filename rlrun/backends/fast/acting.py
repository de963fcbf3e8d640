"""From a network's outputs to an action. The learners and the compiled collector share this."""

import math
from typing import NamedTuple

from rlrun.backends.fast.jit import F32, F64, I64, Bool, Boolx2, F32x2, F64x2, kernel
from rlrun.backends.fast.mlp import Mlp, forward

BEST, SOFTMAX, GAUSSIAN, SQUASHED_GAUSSIAN, NOISY_TANH = range(5)
LOG_STD_LOW, LOG_STD_HIGH = -20.0, 2.0  # of a squashed Gaussian


class OutputRule(NamedTuple):
    kind: int
    edges: I64  # where each head of choices begins, and where the last ends
    spread: F32  # GAUSSIAN: each log std; NOISY_TANH: each std


@kernel
def best_choice(out: F32, start: int, stop: int, mask: Bool) -> int:
    """An empty mask allows every choice."""
    best = -1
    for choice in range(start, stop):
        if (len(mask) == 0 or mask[choice]) and (best < 0 or out[choice] > out[best]):
            best = choice
    return best


@kernel
def _sampled_choice(out: F32, start: int, stop: int, mask: Bool, uniform: float) -> int:
    top, total = best_choice(out, start, stop, mask), 0.0
    for choice in range(start, stop):
        if len(mask) == 0 or mask[choice]:
            total += math.exp(float(out[choice]) - out[top])
    running = 0.0
    for choice in range(start, stop):
        if len(mask) == 0 or mask[choice]:
            running += math.exp(float(out[choice]) - out[top])
            if running > uniform * total:
                return choice
    return top


@kernel
def choose(rule: OutputRule, out: F32, mask: Bool, noise: F64, action: F32) -> None:
    """An empty `noise` asks for the greedy action."""
    for index in range(len(action)):
        z = noise[index] if len(noise) else 0.0
        if rule.kind == GAUSSIAN:
            action[index] = out[index] + math.exp(rule.spread[index]) * z
        elif rule.kind == SQUASHED_GAUSSIAN:
            log_std = min(max(out[len(action) + index], LOG_STD_LOW), LOG_STD_HIGH)
            action[index] = math.tanh(out[index] + math.exp(log_std) * z)
        elif rule.kind == NOISY_TANH:
            action[index] = min(max(math.tanh(out[index]) + rule.spread[index] * z, -1.0), 1.0)
        else:
            start, stop = rule.edges[index], rule.edges[index + 1]
            if rule.kind == SOFTMAX and len(noise):
                action[index] = _sampled_choice(out, start, stop, mask, z) - start
            else:
                action[index] = best_choice(out, start, stop, mask) - start


@kernel
def act(net: Mlp, rule: OutputRule, x: F32, masks: Boolx2, noise: F64x2, actions: F32x2) -> None:
    forward(net, x, len(actions))
    for row in range(len(actions)):
        choose(rule, net.out[row], masks[row], noise[row], actions[row])
