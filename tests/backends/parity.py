"""Helpers for comparing the backends with each other, and with independent answers."""

import math
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
from gymnasium.spaces import Box

from rlrun.backends.fast.backend import FastBackend
from rlrun.backends.fast.runtime.tape import Storage, Tape, TapeStep
from rlrun.backends.torch.backend import TorchBackend
from rlrun.core.state import split
from rlrun.spaces.describing import describe_observations
from rlrun.spaces.spaces import Spaces
from rlrun.spaces.structured import describe_actions

BACKENDS = {"torch": TorchBackend("a test"), "fast": FastBackend("a test")}
_FENCE = 32  # floats on each side of an array


def attached(algo, backend, inputs, action_space, **reading):
    """The algorithm with a learner, and with no env or buffer. `inputs` is a width or a space."""
    space = Box(-1, 1, (inputs,)) if isinstance(inputs, int) else inputs
    observations, _ = describe_observations(space, image=not isinstance(inputs, int), **reading)
    spaces = Spaces(observations, describe_actions(action_space))
    algo.learner = BACKENDS[backend].learner(algo, spaces, 0)
    return algo


def run_instruction(instruction, *arguments):
    words = [Storage(a.size, a) if isinstance(a, np.ndarray) else a for a in arguments]
    Tape([TapeStep(instruction, tuple(words))]).run()


@contextmanager
def fenced_memory():
    """Puts NaN around each of the fast backend's arrays. An instruction that reads past an end
    spoils its result, and one that writes there fails here."""
    wholes = []

    def fenced_zeros(*shape):
        wholes.append(whole := np.full(math.prod(shape) + 2 * _FENCE, np.nan, np.float32))
        whole[_FENCE:-_FENCE] = 0
        return whole[_FENCE:-_FENCE].reshape(shape)

    with ExitStack() as stack:
        for module in ("runtime.tape", "compiler.matrix", "compiler.weights", "compiler.lowering"):
            stack.enter_context(
                mock.patch(f"rlrun.backends.fast.{module}.aligned_zeros", fenced_zeros)
            )
        yield
    assert all(
        np.isnan(whole[:_FENCE]).all() and np.isnan(whole[-_FENCE:]).all() for whole in wholes
    )


def assert_same_state(reference, compiled):
    """Weights, targets and Adam's moments, within float32 rounding."""
    expected, found = (
        split({"weights": each.weights(), **each.state_dict()})[1] for each in (reference, compiled)
    )
    assert expected.keys() == found.keys()
    squares = {name.rpartition("/")[2]: v for name, v in expected.items() if "/square/" in name}
    for name, value in expected.items():
        if "optimizer/" in name:
            scale = np.abs(value).max()
            np.testing.assert_allclose(found[name], value, 1e-3, 1e-7 + 1e-4 * scale, err_msg=name)
        else:
            # Adam divides by the gradient's size, so a gradient that is only rounding error
            # moves its weight by an arbitrary amount.
            firm = squares[name.rpartition("/")[2]] > 1e-12
            np.testing.assert_allclose(found[name][firm], value[firm], 1e-4, 2e-5, err_msg=name)
