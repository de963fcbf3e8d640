"""The greedy policy of each algorithm, from the weights that both backends name alike."""

import itertools
import math
from typing import Any

import numpy as np
import onnx

from rlrun.algos.linear import LinearBandit, item_entry
from rlrun.assemble.loading import Saved
from rlrun.envs.spaces import Spaces
from rlrun.errors import ConfigError
from rlrun.export import spaces as ends
from rlrun.export.graph import OPSET, Graph
from rlrun.normalization import CLIP
from rlrun.state import State

# By learner: the MLP that acts, and whether tanh squashes its output.
_ACTING = {
    "DQNLearner": ("q", False),
    "ActorCriticLearner": ("actor", False),
    "SACLearner": ("actor", True),
    "TD3Learner": ("actor", True),
}


def to_onnx(saved: Saved) -> onnx.ModelProto:
    policy, graph = saved.policy, Graph()
    spaces, learner, actions = policy.spaces, policy.learner, policy.spaces.actions
    parts = ends.encode(graph, spaces.observations)
    if policy.scaler:
        centred = graph.op("Sub", parts["vector"], policy.scaler.shift)
        scaled = graph.op("Mul", centred, policy.scaler.scale)
        parts["vector"] = graph.clip(scaled, np.float32(-CLIP), np.float32(CLIP))

    algo = getattr(learner, "algo", None)
    if isinstance(algo, LinearBandit):
        out = _linear(graph, parts, spaces, learner.weights()["theta"], algo.intercept)
    else:
        out = _network(graph, parts, spaces, learner)
    if actions.continuous:
        action = ends.rescaled(graph, out, actions)
    else:
        action = ends.best_choices(
            graph, out, spaces.observations.dtype, actions, bool(spaces.mask)
        )
    graph.output("action", action, actions.dtype, actions.shape)
    config = saved.config
    return graph.model({"algo": config.algo["name"], "env": config.env.id, "step": str(saved.step)})


def _network(graph: Graph, parts: dict[str, str], spaces: Spaces, learner: Any) -> str:
    built_in = (c.__name__ for c in type(learner).__mro__ if c.__module__.startswith("rlrun."))
    if (kind := next((name for name in built_in if name in _ACTING), None)) is None:
        raise ConfigError(
            f"rlrun cannot tell how your {type(learner).__name__} acts, so it cannot export "
            "it. In Python, rlrun.load(RUN).act(obs) gives its actions."
        )
    x = parts.get("vector", "")
    if spaces.observations.images or learner.algo.network:
        from rlrun.backends.torch.to_onnx import export_encoder

        encoder = export_encoder(learner.network.encoder, spaces.observations, OPSET)
        x = graph.splice(encoder, {name: graph.cast(p, "float32") for name, p in parts.items()})
    name, squashed = _ACTING[kind]
    x = _mlp(graph, x, learner.weights(), name, learner.algo.activation)
    # What follows is a dueling head's value or SAC's spread, and moves no greedy action.
    x = graph.columns(x, 0, sum(spaces.actions.counts) or spaces.actions.size)
    return graph.op("Tanh", x) if squashed else x


def _mlp(graph: Graph, x: str, weights: State, name: str, activation: str) -> str:
    for index in itertools.takewhile(lambda i: f"{name}.{i}.weight" in weights, itertools.count()):
        x = graph.op(activation.capitalize(), x) if index else x
        layer = weights[f"{name}.{index}.weight"], weights[f"{name}.{index}.bias"]
        x = graph.op("Gemm", x, *layer, transB=1)
    return x


def _linear(
    graph: Graph, parts: dict[str, str], spaces: Spaces, theta: np.ndarray, intercept: bool
) -> str:
    """A bandit's estimate for each arm, with features in the order of `RidgeLearner.contexts`."""
    observations, pieces = spaces.observations, [parts["vector"]] if "vector" in parts else []
    for name, entry in observations.images.items():
        pixels = graph.reshape(parts[name], math.prod(observations.shapes[name]))
        pieces.append(graph.op("Div", graph.cast(pixels, "float64"), np.float64(entry.brightest)))
    flat = graph.op("Concat", *pieces, axis=1)
    width = sum(map(math.prod, observations.shapes.values()))
    if not (item := item_entry(spaces)):
        scores = graph.op("MatMul", flat, theta[:, :width].T)
        return graph.op("Add", scores, theta[:, width]) if intercept else scores

    # One model for all arms. Its terms without the item add the same to each, and are left out.
    start = sum(entry.width for entry in observations.flat[: observations.flat.index(item)])
    size, users = item.shape[1], width - item.width
    crossed = theta[0, size : size * (1 + users)].reshape(size, users)
    by_input = np.insert(crossed.T, [start] * item.width, 0.0, axis=0)
    taste = graph.op("Add", graph.op("MatMul", flat, by_input), theta[0, :size])
    items = graph.reshape(graph.columns(flat, start, start + item.width), *item.shape)
    return graph.reshape(graph.op("MatMul", items, graph.reshape(taste, size, 1)), item.shape[0])
