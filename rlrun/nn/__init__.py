"""What an algorithm is written with, once for every backend: networks, ops and distributions.

A method marked `traced` runs once on tensors that hold no numbers, and leaves a graph of ops.
Each backend runs that graph in its own way, and `rlrun export` translates it to ONNX.
"""

from rlrun.nn import ops
from rlrun.nn.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    Greedy,
    NoisyAction,
    SquashedGaussian,
)
from rlrun.nn.graph import Tensor
from rlrun.nn.networks import Network, Optimizer, Parameter, Target
from rlrun.nn.tracing import traced

__all__ = [
    "Categorical",
    "Distribution",
    "Gaussian",
    "Greedy",
    "Network",
    "NoisyAction",
    "Optimizer",
    "Parameter",
    "SquashedGaussian",
    "Target",
    "Tensor",
    "ops",
    "traced",
]
