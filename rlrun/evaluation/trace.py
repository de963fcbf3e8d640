"""What is kept of some episodes, to tell them apart and to see how they were played."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from rlrun.envs.local.checked import CheckedEnv
from rlrun.spaces.observations import Obs

_MOST_CHOICES = 100_000


@dataclass
class Trace:
    """`fingerprints` has a checksum of all that each episode showed, and `rewards` has every
    step's. `choices` are the policy's actions, wherever more than one was legal."""

    fingerprints: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    choices: list[np.ndarray] = field(default_factory=list)
    has_levels: bool = True  # False if the env is known to vary, however alike its episodes look

    def begin(self) -> None:
        self.fingerprints.append(0)

    def extend(self, other: "Trace") -> None:
        self.fingerprints += other.fingerprints
        self.rewards += other.rewards
        self.choices += other.choices[: _MOST_CHOICES - len(self.choices)]

    def add_view(self, obs: Obs) -> None:
        for part in obs.values():
            self.fingerprints[-1] = zlib.crc32(part.tobytes(), self.fingerprints[-1])

    def add_choice(self, action: np.ndarray, env: CheckedEnv) -> None:
        actions = env.spaces.actions
        is_free = env.mask is None or np.count_nonzero(env.mask) > actions.n_choices
        if (is_free or actions.has_reals) and len(self.choices) < _MOST_CHOICES:
            self.choices.append(action.copy())
