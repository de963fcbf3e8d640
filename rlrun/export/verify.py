"""Checks an exported file against the policy, on observations from the real env."""

import copy
import functools
import operator
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

from rlrun.assemble.loading import Saved
from rlrun.cast import Cast
from rlrun.core.seeding import stream
from rlrun.envs.local.checked import CheckedEnv
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.export.spaces import input_name, input_type, inputs_of, output_name
from rlrun.policy import Policy
from rlrun.spaces.actions import Actions
from rlrun.spaces.masks import ITEMS
from rlrun.spaces.sets import SetEntry
from rlrun.spaces.spaces import Spaces, View
from rlrun.spaces.structured import leaves_of_actions

OBSERVATIONS = 512

_LONGEST_EPISODE, _LONGEST_WITH_MEMORY, _BATCH = 128, 10_000, 32
_RANDOM_SHARE = 0.3  # of the steps, so that it also meets states that the policy avoids
_TOLERANCE = 1e-4


class _Sample(NamedTuple):
    """One step: the graph's inputs but for its state, and what a player made of it."""

    inputs: dict[str, np.ndarray]
    action: Any
    is_first: bool  # of its episode


def verify(model: onnx.ModelProto, saved: Saved, policy: Policy, recipe: Recipe) -> None:
    """Raises `RunError` unless the model agrees with the `policy` on every observation. That is
    the saved one, or one of its roles. A model that takes noise is held to the policy's samples."""
    model = onnx.load_model_from_string(model.SerializeToString())
    is_sampled = any(each.name == "noise" for each in model.graph.input)
    if not policy.spaces.actions.continuous:  # two choices may be so close that rounding decides
        model.graph.output.append(onnx.ValueInfoProto(name="scores"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]

    # With memory the steps go one by one, and the graph only ever sees its own states.
    samples = list(_play(saved, policy, recipe, is_sampled))
    size = 1 if policy.memory_size else _BATCH
    state: dict[str, np.ndarray] = {}
    for start, stop in [(0, 1), *((at, at + size) for at in range(1, len(samples), size))]:
        some = samples[start:stop]
        batch = {name: np.stack([each.inputs[name] for each in some]) for name in some[0].inputs}
        if policy.memory_size and some[0].is_first:
            state = {"state": np.zeros((1, policy.memory_size), np.float32)}
        results = dict(zip(names, session.run(None, batch | state), strict=True))
        state = {"state": results["next_state"]} if state else {}
        for row, sample in enumerate(some):
            _compare(policy.spaces.actions, sample.action, {n: r[row] for n, r in results.items()})


def _compare(actions: Actions, action: Any, results: dict[str, np.ndarray]) -> None:
    for leaf in leaves_of_actions(actions):
        wanted = np.ravel(functools.reduce(operator.getitem, leaf.path, action))
        found, own = np.ravel(results[output_name(leaf)]), leaf.actions
        if own.continuous:
            rounding = np.finfo(own.dtype).resolution if own.dtype in ("float16", "float32") else 0
            slack = _TOLERANCE * np.maximum(own.bounds[3], abs(wanted)) + rounding
            agrees = (abs(wanted.astype(float) - found) <= slack).all()
        else:
            offsets = np.array([head.start for head in actions.heads[leaf.columns]]) - own.low
            theirs, ours = results["scores"][wanted + offsets], results["scores"][found + offsets]
            agrees = np.allclose(theirs, ours, rtol=_TOLERANCE / 10, atol=_TOLERANCE / 100)
        if not agrees:
            raise RunError(
                f"The export gives the {output_name(leaf)} {found} where the policy gives "
                f"{wanted}, so nothing was written. A network or learner of your own must act by "
                "its traced operations alone."
            )


def _play(saved: Saved, exported: Policy, recipe: Recipe, is_sampled: bool) -> Iterator[_Sample]:
    """A policy with memory plays whole episodes. Any other is restarted often, to see more."""
    policy, rng = saved.policy, stream(saved.config.seed, "export")
    longest = _LONGEST_WITH_MEMORY if policy.memory_size else _LONGEST_EPISODE
    count, actions = 0, exported.spaces.actions
    roles = policy.learner.policies if isinstance(policy.learner, Cast) else {}
    with closing(_RawEnv(recipe, policy.spaces, saved.config.seed)) as env:
        while count < OBSERVATIONS:
            env.reset(int(rng.integers(2**31)))
            if roles and roles[env.given.role] is not exported:
                continue
            player = exported.start()
            memory = np.zeros((1, policy.memory_size), np.float32) if policy.memory_size else None
            for time in range(longest):
                inputs, noise = env.inputs(exported.spaces), None
                if is_sampled:
                    noise = actions.noise(rng.random((1, actions.size)), rng).astype(np.float32)
                    inputs["noise"] = noise[0]
                action = player._act_by(env.raw[-1], inputs.get("mask"), noise)
                yield _Sample(inputs, action, time == 0)
                count += 1
                action = policy.choose(*View.single(env.obs, env.mask), None, memory)[0]
                if rng.random() < _RANDOM_SHARE:
                    action = env.random_action(rng)
                if env.step(action)[2] or (count == OBSERVATIONS and memory is None):
                    break


def _padded(entry: SetEntry, observation: Any) -> dict[str, np.ndarray]:
    """A set's inputs to the graph."""
    inputs = inputs_of(entry)
    arrays = [np.zeros(each.shape, input_type(each)) for each in inputs]
    rows: tuple[np.ndarray, ...] = (np.arange(entry.count(observation)),)
    filled = [(rows, values) for values in [*entry.item_values(observation), True]]
    if entry.form == "graph":
        links, edges = entry.edge_values(observation)
        filled += [(tuple(links.T), values) for values in [True, *edges]]
    for array, (place, values) in zip(arrays, filled, strict=False):
        given = values if values is True else np.reshape(values, array[place].shape)
        np.add.at(array, place, np.asarray(given, array.dtype))
    return {input_name(each): array for each, array in zip(inputs, arrays, strict=True)}


class _RawEnv(CheckedEnv):
    """Also keeps the stack of observations as the env gave them."""

    raw: list[Any]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        super().reset(seed, options)
        self.raw = [self._latest()] * self.spaces.observations.stack

    def _latest(self) -> Any:
        return copy.deepcopy(self.given.own if self.spaces.roles and self.given else self.given)

    def inputs(self, spaces: Spaces) -> dict[str, np.ndarray]:
        """For a policy with these `spaces`, which may be one role's."""
        mask = self.given.mask if self.spaces.roles else self.mask
        is_derived = spaces.mask and spaces.mask.place == ITEMS
        found = {} if mask is None or is_derived else {"mask": mask}
        observations, start = spaces.observations.acting, 0
        for entry in observations.entries:
            if isinstance(entry, SetEntry):
                found |= _padded(entry, self.raw[-1])
                continue
            frames = list(map(entry.part_of, self.raw))
            stacked = np.array([np.reshape(f, entry.shape) for f in frames], input_type(entry))
            if (padding := observations.padding) is not None:
                fill = np.zeros(entry.shape)
                if entry.kind != "image":
                    fill = np.reshape(padding[start : start + entry.width], entry.shape)
                    start += entry.width
                stacked[: max(0, observations.stack - 1 - self.episode.length)] = fill
            found[input_name(entry)] = stacked if len(frames) > 1 else stacked[0]
        return found

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        result = super().step(action)
        self.raw = [*self.raw[1:], self._latest()]
        return result
