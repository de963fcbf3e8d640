"""Checks an exported file against the policy, on observations from the real env."""

import copy
import functools
import operator
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from rlrun.assemble.loading import Saved
from rlrun.core.seeding import stream
from rlrun.envs.batch import View
from rlrun.envs.checked import CheckedEnv
from rlrun.envs.observations import Obs
from rlrun.envs.recipe import Recipe
from rlrun.errors import RunError
from rlrun.export.spaces import input_name, input_type

OBSERVATIONS = 512

_LONGEST_EPISODE, _BATCH = 128, 32
_RANDOM_SHARE = 0.3  # of the steps, so that it also meets states that the policy avoids
_TOLERANCE = 1e-4


def verify(path: Path, saved: Saved, recipe: Recipe) -> None:
    """Raises `RunError` unless the two agree on every observation."""
    model, actions = onnx.load_model_from_string(path.read_bytes()), saved.policy.spaces.actions
    if not actions.continuous:  # two choices may be so close that rounding decides
        model.graph.output.append(onnx.ValueInfoProto(name="scores"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    samples = list(_play(saved, recipe))
    for start, stop in [(0, 1), *((at, at + _BATCH) for at in range(1, len(samples), _BATCH))]:
        inputs, expected = zip(*samples[start:stop], strict=True)
        batch = {name: np.stack([each[name] for each in inputs]) for name in inputs[0]}
        results = session.run(None, batch)
        for wanted, found, *scores in zip(expected, *results, strict=True):
            if not _agree(saved, np.ravel(wanted), np.ravel(found), *scores):
                raise RunError(
                    f"The export gives the action {found} where the policy gives {wanted}, so "
                    "nothing was written. A network or learner of your own must act by its "
                    "traced operations alone."
                )


def _agree(saved: Saved, wanted: np.ndarray, found: np.ndarray, scores: Any = None) -> bool:
    actions = saved.policy.spaces.actions
    if actions.continuous:
        rounding = 0 if actions.dtype == "float64" else _resolution(actions.dtype)
        slack = _TOLERANCE * np.maximum(actions.bounds[3], abs(wanted)) + rounding
        return bool((abs(wanted.astype(float) - found) <= slack).all())
    offsets = np.array([head.start for head in actions.heads]) - actions.low
    theirs, ours = scores[wanted + offsets], scores[found + offsets]
    return bool(np.allclose(theirs, ours, rtol=_TOLERANCE / 10, atol=_TOLERANCE / 100))


def _resolution(dtype: str) -> float:
    return float(np.finfo(dtype).resolution) if dtype.startswith("float") else 0.0


def _play(saved: Saved, recipe: Recipe) -> Iterator[tuple[dict[str, np.ndarray], Any]]:
    """The graph's inputs, and the action that `policy.act` gives for the same raw observation."""
    policy, rng = saved.policy, stream(saved.config.seed, "export")
    observations = policy.spaces.observations
    with closing(_RawEnv(recipe, policy.spaces, saved.config.seed)) as env:
        ended = True
        for count in range(OBSERVATIONS):
            if ended or count % _LONGEST_EPISODE == 0:
                env.reset(int(rng.integers(2**31)))
            yield (
                env.inputs(),
                policy.act(env.raw if observations.stack > 1 else env.raw[0], env.mask),
            )
            if rng.random() < _RANDOM_SHARE:
                action = env.random_action(rng)
            else:
                action = policy.choose(*View.single(env.obs, env.mask), None)[0]
            ended = env.step(action)[2]


class _RawEnv(CheckedEnv):
    """Also keeps the stack of observations as the env gave them."""

    raw: list[Any]

    def reset(self, seed: int | None = None) -> None:
        self.raw = []
        self._encode = self._record
        super().reset(seed)

    def inputs(self) -> dict[str, np.ndarray]:
        found = {} if self.mask is None else {"mask": self.mask}
        for entry in self.spaces.observations.entries:
            frames = [functools.reduce(operator.getitem, entry.path, raw) for raw in self.raw]
            stacked = np.array([np.reshape(f, entry.shape) for f in frames], input_type(entry))
            found[input_name(entry)] = stacked if len(frames) > 1 else stacked[0]
        return found

    def _record(self, observation: Any) -> Obs:
        latest, observations = copy.deepcopy(observation), self.spaces.observations
        self.raw = [*self.raw[1:], latest] if self.raw else [latest] * observations.stack
        return observations.encode(observation)
