"""A run's policy as one ONNX model."""

import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from rlrun.assemble.loading import Saved
from rlrun.bandits.ridge import RidgeLearner, item_entry
from rlrun.errors import ConfigError
from rlrun.export import spaces as ends
from rlrun.export.graph import OPSET, Graph
from rlrun.export.ops import encoder, translate
from rlrun.nn.distributions import Greedy, NoisyAction, choices_of
from rlrun.nn.learner import GraphLearner
from rlrun.nn.networks import POLICY_NETWORK
from rlrun.spaces.actions import Actions
from rlrun.spaces.scalers import CLIP
from rlrun.spaces.spaces import Spaces


def to_onnx(saved: Saved, noise: Literal["none", "drawn", "given"] = "none") -> onnx.ModelProto:
    """The model takes raw observations, any mask and any state. It gives the env's own
    actions, and any next state. With `noise` it samples them, from numbers that it draws itself
    or that it is given, and also gives the probabilities of any choices."""
    policy, graph = saved.policy, Graph()
    spaces, learner, actions = policy.spaces, policy.learner, policy.spaces.actions
    parts = ends.encode(graph, spaces.observations.acting)
    mask = ends.add_mask(graph, spaces, parts)
    if policy.scaler and "vector" in parts:
        seen = np.concatenate([np.arange(*span) for span in spaces.observations.spans(False)])
        centred = graph.op("Sub", parts["vector"], np.asarray(policy.scaler.shift)[seen])
        scaled = graph.op("Mul", centred, np.asarray(policy.scaler.scale)[seen])
        parts["vector"] = graph.clip(scaled, np.float32(-CLIP), np.float32(CLIP))
    state = graph.input("state", "float32", [policy.memory_size]) if policy.memory_size else None

    next_state: list[str] = []
    if isinstance(learner, GraphLearner):
        drawn = (
            None if noise == "none" else _noise(graph, next(iter(parts.values())), actions, noise)
        )
        given = [*parts.values(), *filter(None, [mask, state, drawn])]
        action, *next_state = _traced_outputs(graph, given, learner, greedy=not drawn)
    elif noise != "none":
        raise _no_mixed_strategy(saved.config.algo["name"])
    elif isinstance(learner, RidgeLearner):
        scores = _linear(graph, parts, spaces, learner.weights()["theta"], learner.algo.intercept)
        scores = graph.op("Where", mask, scores, -np.inf) if mask else scores
        action = graph.op("ArgMax", graph.name("scores", scores), axis=1)
    else:
        raise ConfigError(
            f"rlrun cannot tell how your {type(learner).__name__} acts, so it cannot export "
            "it. In Python, rlrun.load(RUN).act(obs) gives its actions."
        )
    ends.add_outputs(graph, ends.legal(graph, action, mask, actions) if mask else action, actions)
    if noise != "none" and actions.counts:
        heads = [graph.columns("scores", head.start, head.stop) for head in actions.heads]
        chances = graph.op("Concat", *(graph.op("Softmax", h, axis=1) for h in heads), axis=1)
        graph.output("probabilities", chances, "float32", [sum(actions.counts)])
    for value in next_state:
        graph.output("next_state", value, "float32", [policy.memory_size])
    config = saved.config
    env = Path(config.env.id).name if ".py:" in config.env.id else config.env.id  # not its folders
    facts = {"algo": config.algo["name"], "env": env}
    facts |= {"checkpoint": saved.checkpoint, "step": str(saved.step)} if saved.checkpoint else {}
    return graph.model(facts)


def _noise(graph: Graph, batch: str, actions: Actions, source: str) -> str:
    """Uniform numbers for the choices, and normal ones for the reals."""
    if source == "given":
        return graph.input("noise", "float32", [actions.size])
    rows, drawn = graph.op("Shape", batch, end=1), []
    counts = {"Uniform": actions.n_choices, "Normal": actions.size - actions.n_choices}
    for kind, count in ((kind, count) for kind, count in counts.items() if count):
        zeros = graph.op("ConstantOfShape", graph.op("Concat", rows, np.array([count]), axis=0))
        drawn.append(graph.op(f"Random{kind}Like", zeros))
    return graph.op("Concat", *drawn, axis=1)


def _no_mixed_strategy(algo: str) -> ConfigError:
    return ConfigError(
        f"{algo} learns one action for each observation, so it has nothing to sample. Drop "
        "--sample, or train with algo=ppo or algo=sac."
    )


def _traced_outputs(
    graph: Graph, given: list[str], learner: GraphLearner[Any], greedy: bool
) -> list[str]:
    traced, distribution = learner.trace_policy(greedy, layout=learner.spaces.observations.acting)
    if not greedy and type(distribution) in (Greedy, NoisyAction):
        raise _no_mixed_strategy(getattr(learner.algo, "name", "This algorithm"))
    outputs = list(traced.outputs)
    if choices := choices_of(distribution):
        traced.outputs.append(choices.scores)
    nodes = traced.needed_nodes()
    known = {node: graph.cast(x, "float32") for node, x in zip(traced.inputs, given, strict=True)}
    network, encode = learner.networks[POLICY_NETWORK], partial(_features, graph, learner)
    values = translate(graph, nodes, known, network, learner.weights(), encode)
    if choices:
        graph.name("scores", values[choices.scores])
    return [values[node] for node in outputs]


def _features(graph: Graph, learner: GraphLearner[Any], inputs: dict[str, str]) -> str:
    observations = learner.encoded
    if not learner.algo.network:
        return encoder(graph, inputs, observations, learner.weights())
    from rlrun.backends.torch.graph_learner import TorchGraphLearner
    from rlrun.backends.torch.to_onnx import export_encoder

    assert isinstance(learner, TorchGraphLearner)  # only that backend runs the user's network
    return graph.splice(export_encoder(learner.network.encoder, observations, OPSET), inputs)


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
