"""What a policy must know about an env, in a form that a checkpoint can hold."""

from dataclasses import asdict, dataclass

from rlrun.core.state import State
from rlrun.envs.actions import Actions
from rlrun.envs.masks import MaskSource
from rlrun.envs.observations import Entry, Observations
from rlrun.envs.table.encoding import TableEncoding


@dataclass(frozen=True)
class Spaces:
    """An env's observations and actions, and any mask or table encoding."""

    observations: Observations
    actions: Actions
    mask: MaskSource | None = None
    table: TableEncoding | None = None

    def to_dict(self) -> State:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: State) -> "Spaces":
        entries = [Entry(**entry) for entry in saved["observations"]["entries"]]
        return cls(
            Observations(**saved["observations"] | {"entries": entries}),
            Actions(**saved["actions"]),
            MaskSource(**saved["mask"]) if saved["mask"] else None,
            TableEncoding(**saved["table"]) if saved["table"] else None,
        )
