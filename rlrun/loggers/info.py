"""A run's `env.info_keys`: their means for the log, and a warning for one that never appears."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence

from rlrun.core.state import State
from rlrun.envs.episodes import Episode
from rlrun.envs.info import OfferedKeys, mean_of_given

log = logging.getLogger(__name__)

_PATIENCE = 20  # episodes; a key may stand for a rare event


class InfoWatch:
    """A key gets a tag only once the env has given it, so a misspelt sum is never logged as 0."""

    def __init__(self, keys: Iterable[str], stored_keys: Iterable[str]) -> None:
        self.keys, self.stored_keys = list(keys), list(stored_keys)  # the latter are of columns
        self.offered = OfferedKeys()
        self._n_episodes = 0
        self._has_warned = False

    def add(self, offered: Mapping[str, str], n_episodes: int = 1) -> None:
        self.offered.add(offered)
        self._n_episodes += n_episodes
        if self._n_episodes >= _PATIENCE:
            self.warn()

    def warn(self) -> None:
        """Tells of the keys that have not appeared so far, unless that has been done."""
        if self._n_episodes and not self._has_warned:
            self._has_warned = True
            warnings = self.offered.warnings(self.keys, self._n_episodes)
            warnings += self.offered.warnings(
                self.stored_keys, self._n_episodes, "A column's source"
            )
            for warning in warnings:
                log.warning(warning)

    def means(self, episodes: Sequence[Episode]) -> dict[str, float]:
        means = {
            key: mean_of_given(episode.info[key] for episode in episodes)
            for key in filter(self.offered.has, self.keys)
        }
        return {key: mean for key, mean in means.items() if not math.isnan(mean)}

    def state_dict(self) -> State:
        return {"offered": self.offered.faults, "n_episodes": self._n_episodes}

    def load_state_dict(self, state: State) -> None:
        self.offered.faults, self._n_episodes = state["offered"], state["n_episodes"]
