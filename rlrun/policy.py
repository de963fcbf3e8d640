"""The one acting path, shared by training, evaluation and loaded checkpoints."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from rlrun.core.state import State, split
from rlrun.envs.batch import View
from rlrun.envs.masks import check_mask
from rlrun.envs.normalization import ObservationScaler
from rlrun.envs.observations import Obs, stack_frames
from rlrun.envs.spaces import Spaces
from rlrun.errors import RunError
from rlrun.isolation.targets import is_ours


class Learner(Protocol):
    """Holds an algorithm's weights on one backend, and acts by them."""

    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """Actions (N, size). `noise` has that shape too: uniform for choices, standard normal
        for reals, and None for the greedy action. A learner with an `extra_normals` attribute
        gets that many more columns."""

    def weights(self) -> State:
        """What acting needs."""

    def load_weights(self, weights: State) -> None: ...

    def state_dict(self) -> State:
        """What else learning needs."""

    def load_state_dict(self, state: State) -> None: ...


class Policy:
    """A trained agent. `act` is its public face."""

    def __init__(self, spaces: Spaces, learner: Learner, normalize: bool) -> None:
        self.spaces = spaces
        self.learner = learner
        real_valued = spaces.observations.real_valued()
        self.scaler = ObservationScaler(real_valued) if normalize and real_valued.any() else None

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The greedy action, as a member of the env's space, for one raw observation.

        With `env.frame_stack=k`, `obs` is the last k observations, oldest first. Without a
        `mask`, one inside the observation is used; otherwise every action counts as legal.
        """
        return self.spaces.actions.decode(self.choose(*self._view(obs, mask), None)[0])

    @property
    def arms(self) -> list[str]:
        """For a policy trained on a table, the label of each action."""
        if not self.spaces.table:
            raise AttributeError("Only a policy trained with env=table has named arms.")
        return list(self.spaces.table.arms)

    @property
    def has_users_code(self) -> bool:
        """Whether acting runs a learner or a network that is not rlrun's."""
        network = getattr(getattr(self.learner, "algo", None), "network", None)
        return bool(network) or not is_ours(type(self.learner))

    def _view(self, obs: Any, mask: Any) -> View:
        """A raw observation and mask as a batch of one."""
        observations, source, table = self.spaces.observations, self.spaces.mask, self.spaces.table
        frames = [obs] if observations.stack == 1 else list(obs)
        if len(frames) != observations.stack:
            raise ValueError(f"This policy takes its last {observations.stack} observations.")
        if mask is None and source and source.place == "obs" and isinstance(frames[-1], Mapping):
            mask = frames[-1].get(source.name)
        try:
            frames = [table.encode(f) if table and hasattr(f, "items") else f for f in frames]
            encoded = stack_frames([observations.encode(frame) for frame in frames])
            legal = None if mask is None else check_mask(mask, self.spaces.actions)
        except RunError as error:
            raise ValueError(f"Cannot use this observation: {error}.") from None
        return View.single(encoded, legal)

    def choose(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """`act`, for a batch that is encoded already."""
        obs = obs | {"vector": self.scaler(obs["vector"])} if self.scaler else obs
        return self.learner.act(obs, mask, noise)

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
                raise RunError(f"The weights {name} hold NaN or inf. Try a lower algo.lr.")
        return state

    def load_state_dict(self, state: State) -> None:
        self.learner.load_weights(state["weights"])
        if self.scaler:
            self.scaler.load_state_dict(state["normalizer"])
