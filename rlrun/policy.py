"""The one acting path, shared by training, evaluation and loaded checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from rlrun.core.handles import Handle
from rlrun.core.seeding import stream
from rlrun.core.state import State, flatten, split
from rlrun.errors import ConfigError, Diverged, suggest
from rlrun.spaces.observations import Obs
from rlrun.spaces.raw import (
    capacities_for,
    encode_frame,
    encode_many,
    encode_mask,
    encode_one,
    rows_of,
)
from rlrun.spaces.scalers import scaler_for
from rlrun.spaces.spaces import Spaces, View
from rlrun.usercode.sandbox import is_inside_a_sandbox

_MOST_ROWS = 1024  # at a time, which bounds the memory that a large batch takes
_NORMALIZER = "normalizer."
_MOST_SIZES = 8  # of its sets, for which a policy keeps a twin

Outputs = Sequence[tuple[str, np.ndarray]]
"""Values that acting gives besides the action: each one's name, and its array (N, width)."""


class Learner(ABC):
    """Holds an algorithm's weights on one backend, and acts by them."""

    memory_size = 0  # of a recurrent policy's state
    extra_normals = 0  # columns that it needs in `noise`, after the usual ones
    rows_stand_alone = False  # whether a row's action has the same bits in a batch of any size
    has_users_code = False  # whether acting runs a module that is not rlrun's

    @abstractmethod
    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """Actions (N, size). `noise` has that shape too: uniform for choices, standard normal
        for reals, and None for the greedy action."""

    @abstractmethod
    def weights(self) -> State:
        """What acting needs."""

    @abstractmethod
    def load_weights(self, weights: State) -> None: ...

    def state_dict(self) -> State:
        """What else learning needs."""
        return {}

    def load_state_dict(self, state: State) -> None:  # noqa: B027
        """The inverse of `state_dict`."""

    def sync_targets(self) -> None:  # noqa: B027
        """Makes every target network equal to its source."""

    def updating(self) -> AbstractContextManager[None]:
        """Wraps a whole update."""
        return nullcontext()


class Policy:
    """A trained agent.

    `blueprint` makes a new policy of the same kind, for its own spaces or for those given.
    `epsilon` is the chance of a random action when it samples.
    """

    blueprint: "Callable[..., Policy]"
    epsilon = 0.0
    after_set_weights: Callable[[], None] | None = None  # of the algorithm that trains it

    def __init__(self, spaces: Spaces, learner: Learner, normalize: bool, seed: int = 0) -> None:
        self.spaces = spaces
        self.learner = learner
        self.scaler = scaler_for(spaces.observations) if normalize else None
        self._twins: dict[tuple[int, ...], Policy] = {}
        self.memory_size = learner.memory_size
        self._rng = stream(seed, "application")

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The action for one raw observation, as a member of the env's space.

        With `env.frame_stack=k`, `obs` is the last k observations, oldest first. Without a
        `mask`, one inside the observation is used; otherwise every action counts as legal.
        """
        self._refuse_memory()
        sized = self._sized_for([obs], [mask])
        return sized._act_on(encode_one(sized.spaces, obs, mask), deterministic)

    def act_batch(self, observations: Any, masks: Any = None, deterministic: bool = True) -> Any:
        """An array with the action for each observation, as `act` gives it.

        `observations` is a list, or a batch as a Gymnasium vector env returns it.
        """
        self._refuse_memory()
        if self.spaces.observations.has_sets:
            observations = rows_of(observations)
            if observations and (sized := self._sized_for(observations, masks)) is not self:
                return sized.act_batch(observations, masks, deterministic)
        view, actions = encode_many(self.spaces, observations, masks), self.spaces.actions
        chosen = np.zeros((len(view.arrays()[0]), actions.size), actions.exact_type)
        for start in range(0, len(chosen), _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            obs = {name: part[rows] for name, part in view.obs.items()}
            mask = None if view.mask is None else view.mask[rows]
            chosen[rows] = self._decide(View(obs, mask), deterministic)
        return actions.decode_batch(chosen)

    def start(self) -> "Player":
        """A player for one episode, which keeps the frame stack and any memory."""
        return Player(self)

    def get_weights(self) -> dict[str, np.ndarray]:
        """A copy of each array that acting depends on, the normaliser's among them, by name."""
        state = self.state_dict()
        arrays = flatten(state["weights"]) | flatten(state["normalizer"] or {}, _NORMALIZER)
        return {name: np.array(array) for name, array in arrays.items()}

    def set_weights(self, arrays: Mapping[str, Any]) -> None:
        """The inverse of `get_weights`. If any array does not fit, nothing is changed."""
        given, state = _fitted(arrays, self.get_weights()), self.state_dict()
        state["weights"] = _filled(state["weights"], given)
        state["normalizer"] = self.scaler and _filled(state["normalizer"], given, _NORMALIZER)
        self.load_state_dict(state)
        if self.after_set_weights:
            self.after_set_weights()

    def copy(self) -> "Policy":
        """A frozen copy: it keeps the present weights, however training goes on."""
        twin = self.blueprint()
        twin.set_weights(self.get_weights())
        twin._rng = self._rng.spawn(1)[0]  # or all copies would sample alike
        return twin

    def sized(self, capacities: Mapping[str, int]) -> "Policy":
        """This policy as it is now, for sets with these numbers of slots."""
        if not capacities or capacities == self.spaces.capacities:
            return self
        if (key := tuple(capacities.values())) not in self._twins:
            if len(self._twins) >= _MOST_SIZES:
                self._twins.clear()
            self._twins[key] = self.blueprint(self.spaces.sized(capacities))
        twin = self._twins[key]
        twin.epsilon, twin._rng = self.epsilon, self._rng
        try:
            twin.load_state_dict(self.state_dict())
        except (ValueError, RuntimeError):
            raise ConfigError(
                f"This policy's weights depend on the sizes of its sets, {self.spaces.capacities}, "
                f"so it cannot take {capacities}."
            ) from None
        return twin

    def _sized_for(self, frames: Sequence[Any], masks: Any) -> "Policy":
        if not self.spaces.observations.has_sets:
            return self
        return self.sized(capacities_for(self.spaces, frames, masks))

    @property
    def arms(self) -> list[str]:
        """For a policy trained on a table, the label of each action."""
        if not self.spaces.table:
            raise AttributeError("Only a policy trained with env=table has named arms.")
        return list(self.spaces.table.arms)

    def _refuse_memory(self) -> None:
        if self.memory_size:
            raise ValueError(
                "This policy has memory, so it must see a whole episode. Write:\n"
                "    player = policy.start()  # after each reset\n"
                "    action = player.act(obs)"
            )

    def _act_on(self, view: View, deterministic: bool, memory: np.ndarray | None = None) -> Any:
        return self.spaces.actions.decode(self._decide(view, deterministic, memory)[0])

    def _decide(
        self, view: View, deterministic: bool, memory: np.ndarray | None = None
    ) -> np.ndarray:
        if deterministic:
            return self.choose(*view, None, memory)
        # An env or a callback has global generators of its own, which a checkpoint saves.
        rng: Any = np.random if is_inside_a_sandbox() else self._rng
        actions = self.spaces.actions
        shape = len(view.arrays()[0]), actions.size
        extra = rng.standard_normal((shape[0], self.learner.extra_normals))
        noise = actions.noise(rng.random(shape), rng)
        chosen = self.choose(*view, np.concatenate([noise, extra], axis=1), memory)
        if self.epsilon:
            explore = rng.random(len(chosen)) < self.epsilon
            chosen[explore] = actions.random(rng.random(shape), view.mask)[explore]
        return chosen

    def choose(
        self,
        obs: Obs,
        mask: np.ndarray | None,
        noise: np.ndarray | None,
        memory: np.ndarray | None = None,
        outputs: Outputs = (),
    ) -> np.ndarray:
        """`act`, for a batch that is encoded already. A traced policy also moves any `memory` on
        by this step, and fills any `outputs`."""
        scaled = obs | {"vector": self.scaler(obs["vector"])} if self.scaler else obs
        traced = (memory, outputs) if memory is not None or outputs else ()
        actions = self.learner.act(scaled, mask, noise, *traced)
        if not isinstance(actions, Handle) or isinstance(next(iter(obs.values())), Handle):
            return actions
        # A device's losses are read only now and then, so this may be the first sign of trouble.
        if not np.isfinite(actions := np.asarray(actions)).all():
            raise Diverged("The policy's actions hold NaN or inf. Try a lower algo.lr.")
        return actions

    def state_dict(self) -> State:
        return {
            "spaces": self.spaces.to_dict(),
            "weights": self.learner.weights(),
            "normalizer": self.scaler.state_dict() if self.scaler else None,
        }

    def finite_state(self) -> State:
        """`state_dict`, for a checkpoint, which must not replace a good one with a diverged one."""
        state = self.state_dict()
        for name, array in split(state["weights"])[1].items():
            if not np.isfinite(array).all():
                raise Diverged(f"The weights {name} hold NaN or inf. Try a lower algo.lr.")
        return state

    def load_state_dict(self, state: State) -> None:
        self.learner.load_weights(state["weights"])
        if self.scaler:
            self.scaler.load_state_dict(state["normalizer"])


class Player:
    """Plays one episode. It takes each observation as the env gives it, and remembers the rest."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._stack: Obs | None = None
        size = policy.memory_size
        self._memory = np.zeros((1, size), np.float32) if size else None

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The action for the episode's next observation."""
        policy = self._policy._sized_for([obs], [mask])
        frame, legal = encode_frame(policy.spaces, obs), encode_mask(policy.spaces, obs, mask)
        view = View.single(self._stacked(frame), legal)
        return policy._act_on(view, deterministic, self._memory)

    def _act_by(self, obs: Any, mask: Any, noise: np.ndarray | None) -> Any:
        """As `act`, with the noise given, or None for the greedy action."""
        policy, spaces = self._policy, self._policy.spaces
        view = View.single(self._stacked(encode_frame(spaces, obs)), encode_mask(spaces, obs, mask))
        return spaces.actions.decode(policy.choose(*view, noise, self._memory)[0])

    def _stacked(self, frame: Obs) -> Obs:
        """Takes in the episode's next observation, encoded."""
        observations = self._policy.spaces.observations
        if self._stack is None:
            self._stack = observations.first_stack(frame)
        else:
            self._stack = observations.next_stack(self._stack, frame)
        return self._stack

    def state_dict(self) -> State:
        """What it remembers of the episode."""
        return {"stack": self._stack, "memory": self._memory}

    def load_state_dict(self, state: State) -> None:
        self._stack = state["stack"]
        self._memory = None if state["memory"] is None else np.array(state["memory"])


def _fitted(given: Mapping[str, Any], own: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Copies of the `given` arrays in the types of `own`, if they have its names and shapes."""
    if not isinstance(given, Mapping):
        raise ValueError("set_weights takes a dict of arrays by name, as get_weights returns it.")
    for name in given.keys() - own.keys():
        raise ValueError(f"This policy has no weights {name!r}. {suggest(str(name), own)}")
    if missing := [name for name in own if name not in given]:
        raise ValueError(
            f"These weights are missing: {', '.join(missing)}. To change only some, pass "
            "policy.get_weights() | those."
        )
    arrays = {name: np.asarray(given[name]).astype(array.dtype) for name, array in own.items()}
    for name, array in arrays.items():
        if array.shape != own[name].shape:
            raise ValueError(f"{name} must have shape {own[name].shape}, not {array.shape}.")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or inf.")
        if name.startswith(_NORMALIZER) and name.endswith(".variance") and (array < 0).any():
            raise ValueError(
                f"{name} cannot be negative. Leave the normaliser's arrays as they are."
            )
    return arrays


def _filled(tree: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """`tree`, with the array of its dotted name in place of each leaf."""
    if isinstance(tree, dict):
        return {key: _filled(node, arrays, f"{prefix}{key}.") for key, node in tree.items()}
    array = arrays[prefix.removesuffix(".")]
    return array if isinstance(tree, np.ndarray) else array.tolist()
