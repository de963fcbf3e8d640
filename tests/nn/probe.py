"""An algorithm that runs any function of tensors on a backend, and gives its gradients."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

import rlrun
from rlrun import nn
from rlrun.nn import ops
from tests.backends.parity import attached, fenced_memory


@dataclass(kw_only=True)
class Probe(rlrun.DeepAlgorithm):
    """Each operand is a part of the network, so each of its elements has a gradient.

    A batch is a linear layer on one-hot observations. A single row is a parameter.
    """

    function: object
    operands: list

    def cadence(self, n_envs): ...

    def update(self, before, step): ...

    def build(self, spaces):
        self.model = nn.Network(q=self.mlp(2))
        self.inputs = nn.Network(
            **{
                f"x{index}": self.mlp(x.shape[1]) if x.ndim == 2 else nn.Parameter(len(x))
                for index, x in enumerate(self.operands)
            }
        )
        self.optimizer = nn.Optimizer(self.inputs)

    def policy(self, obs, mask):
        return nn.Greedy(self.model.q(obs), mask)

    @nn.traced
    def run(self, obs, data, seed):
        parts = [getattr(self.inputs, f"x{index}") for index in range(len(self.operands))]
        tensors = [
            p(obs) if x.ndim == 2 else p() for p, x in zip(parts, self.operands, strict=True)
        ]
        result = self.function(*tensors, *data)
        if seed is not None:
            self.optimizer.minimize(ops.mean(result * seed), 0.1)
        return result


def probe(backend, function, operands, data=(), seed=None):
    """The value of `function(*operands, *data)`, and with a `seed`, the gradient of the mean of
    their product at each operand."""
    rows = max([len(x) for x in operands if x.ndim == 2], default=1)
    with fenced_memory():
        algo = Probe(name="probe", hidden=[], function=function, operands=operands)
        learner = attached(algo, backend, rows, Discrete(2)).learner
        state = learner.state_dict()
        for index, x in enumerate(operands):
            layer = {f"x{index}.0.weight": x.T, f"x{index}.0.bias": np.zeros(x.shape[-1])}
            state["inputs"] |= layer if x.ndim == 2 else {f"x{index}": x}
        learner.load_state_dict(state)
        value = algo.run({"vector": np.eye(rows, dtype=np.float32)}, list(data), seed)
    means = learner.state_dict()["optimizer"]["mean"]  # a tenth of the gradient, after one step
    names = [f"x{i}.0.weight" if x.ndim == 2 else f"x{i}" for i, x in enumerate(operands)]
    return value, [10 * means[name].T for name in names]
