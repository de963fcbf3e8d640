"""The base of the algorithms that train networks."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, get_args

from rlrun.algos.base.algorithm import Algorithm
from rlrun.backend import Backend
from rlrun.core.arguments import Fraction, NonNegative, Positive, Range
from rlrun.core.schedules import Schedule, Shape, check_ends
from rlrun.errors import ConfigError, suggest
from rlrun.experience.buffer.columns import empty_outputs
from rlrun.nn import Distribution, Greedy, Tensor
from rlrun.nn.graph import current_graph
from rlrun.nn.learner import GraphLearner
from rlrun.nn.networks import POLICY_NETWORK, Activation, Mlp, Observation
from rlrun.nn.sets import HEAD_SIZE, items_in
from rlrun.spaces.sets import context_of, sets_of
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.targets import Spec, is_ours

log = logging.getLogger(__name__)

Widths = list[Annotated[int, Range(1, 65_536)]]

# Up to three networks, each with a target, a gradient and two Adam moments, in float32.
_BYTES_PER_WEIGHT = 3 * 5 * 4
_CNN_FEATURES = 512


@dataclass(kw_only=True)
class DeepAlgorithm(Algorithm[GraphLearner[Any]]):
    """Declares its networks in `build`, acts by `policy`, and learns in methods marked @traced."""

    changeable: ClassVar[Sequence[str]] = ("lr", "lr_schedule", "lr_final", "max_grad_norm")

    _critic_inputs = 0  # the width of the entries of `env.critic_only`

    lr: Positive = 3e-4
    lr_schedule: Shape = "constant"
    lr_final: NonNegative = 0.0
    gamma: Fraction = 0.99
    hidden: Widths
    activation: Activation = "relu"
    layer_norm: bool = False
    network: Spec | None = None
    entity_width: Annotated[int, Range(HEAD_SIZE, 1024)] = 64  # the features of a set's item
    attention_layers: Annotated[int, Range(0, 16)] = 1
    max_grad_norm: Positive | None = None

    def __post_init__(self) -> None:
        check_schedule("algo.lr", self.lr_schedule, self.lr_final)
        if self.entity_width % HEAD_SIZE:
            raise ConfigError(f"algo.entity_width must be a multiple of {HEAD_SIZE}.")

    @property
    def is_traced(self) -> bool:
        return not self.learners

    def make_learner(self, backend: Backend, spaces: Spaces, seed: int) -> GraphLearner[Any]:
        if width := spaces.observations.width - spaces.observations.acting.width:
            self._critic_inputs = width
        if self.is_traced:
            return backend.learner(self, spaces, seed)
        return super().make_learner(backend, spaces, seed)

    def build(self, spaces: Spaces) -> None:
        """Sets an attribute for each `Network`, `Target` and `Optimizer`. The network in
        `self.model` is the one that acts, and is saved as the policy."""
        raise ConfigError(f"{type(self).__name__} needs a `build` method, or else `learners`.")

    def policy(self, obs: Observation, mask: Tensor | None) -> Distribution:
        """The distribution of actions for a batch of observations. It is traced."""
        raise ConfigError(f"{type(self).__name__} needs a `policy` method, or else `learners`.")

    def policy_outputs(
        self, obs: Observation, mask: Tensor | None, action: Tensor
    ) -> dict[str, Tensor]:
        """What a column with the source `policy.NAME` may keep from acting. It is traced.

        `log_prob` comes from the distribution, and need not be among them.
        """
        return {}

    def mlp(
        self,
        outputs: int,
        extra_inputs: int = 0,
        hidden: list[int] | None = None,
        output_gain: float | None = None,
        sees: Literal["acting", "all"] = "acting",
        scores_choices: bool = False,
        inputs: int | None = None,
    ) -> Mlp:
        """A part for a `Network`, with this algorithm's `hidden`, `activation` and `layer_norm`.

        It maps an observation, and `extra_inputs` more columns such as an action, to `outputs`
        columns. With an `output_gain`, its weights start orthogonal. A critic `sees` all, which
        takes in the entries of `env.critic_only`. If its first outputs are one for each choice of
        the action, it `scores_choices`, and with `env.picks` each then comes from its item. With
        `inputs`, it maps a tensor of that width, such as a set's items, and no observation.
        """
        widths = tuple(self.hidden if hidden is None else hidden)
        mlp = Mlp(outputs, widths, self.activation, self.layer_norm, extra_inputs, output_gain)
        mlp = replace(mlp, scores_choices=scores_choices, inputs=inputs)
        return replace(mlp, critic_inputs=self._critic_inputs) if sees == "all" else mlp

    def items(self, obs: Observation, name: str) -> Tensor:
        """The items of the observation's set `name`, for a traced method."""
        whole = getattr(self, POLICY_NETWORK).layout
        layout = whole if obs["vector"].width == whole.width else whole.acting
        sets = {place.entry.name: place for place in sets_of(layout)}
        if name not in sets:
            raise ConfigError(f"The observation has no set {name}. {suggest(name, sets)}")
        return items_in(obs["vector"], sets[name])

    def weight_count(self, spaces: Spaces, features: int | None = None) -> int:
        """Roughly how many weights its largest MLP has."""
        inputs = features or context_of(spaces.observations).width or _CNN_FEATURES
        actions = spaces.actions
        outputs = sum(actions.counts) + actions.size - actions.n_choices
        return sum(map(math.prod, itertools.pairwise([inputs, *self._widest()[1], outputs])))

    def bytes_of_networks(self, spaces: Spaces) -> int:
        return self.weight_count(spaces) * _BYTES_PER_WEIGHT

    def bytes_needed(self, spaces: Spaces) -> dict[str, int]:
        key, widths = self._widest()
        per_row = sum(map(math.prod, spaces.observations.shapes.values())) + sum(widths)
        slots = sum(spaces.capacities.values())
        per_row += (
            slots * (1 + self.attention_layers) * self.entity_width * (3 + slots // HEAD_SIZE)
        )
        return {
            f"algo.{key}": self.bytes_of_networks(spaces),
            # A batch, and its activations and their gradients.
            "algo.batch_size": 4 * 4 * per_row * (getattr(self, "batch_size", None) or 1),
        }

    def _schedule(self, start: float, final: float, shape: Shape) -> Schedule:
        """For a rate that learning needs. It spans the horizon, and revives in an extended run."""
        last_step = self.horizon + self.buffer.n_envs - 1  # a run ends on a whole vector step
        return Schedule(start, final, self.horizon, shape, extended_at=last_step + 1)

    def learning_warning(self, step: int) -> str | None:
        if self.learners or is_ours(type(self)):
            return super().learning_warning(step)
        unchanged = self.learner.unchanged_networks()
        if not self.n_updates and POLICY_NETWORK not in unchanged:
            return f"{type(self).__name__}.update does not count its steps in self.n_updates."
        if self.n_updates and unchanged:
            return (
                f"self.{unchanged[0]} never changed in {self.n_updates:,} updates. A Network needs "
                "its optimizer's `minimize`, and a Target its `polyak_update`."
            )
        return super().learning_warning(step)

    def _prepare(self, seed: int) -> None:
        # An adaptive rate is PPO's own, which applies it to a constant one.
        shape = self.lr_schedule if self.lr_schedule in get_args(Shape) else "constant"
        self.learning_rate = self._schedule(self.lr, self.lr_final, shape)
        if not self.is_traced:
            return
        outputs = empty_outputs(self.buffer.from_policy.values(), rows=2)
        _, distribution = self.learner.trace_policy(False, outputs=outputs)
        if type(distribution) is Greedy and not self.epsilon_greedy:
            log.warning(
                f"{type(self).__name__} always takes its best action, so it does not explore. "
                "Set `epsilon_greedy = True` in the class, or return a Categorical from `policy`."
            )

    def __setattr__(self, name: str, value: Any) -> None:
        """A graph holds the settings as they were when it was traced, so a new one traces again."""
        if current_graph.get(None):
            raise ConfigError(
                f"A traced method cannot set self.{name}, because its Python code does not run "
                "on every call. Set it in `update`."
            )
        if name in self.__dataclass_fields__:
            learner = vars(self).get("learner")
            if isinstance(learner, GraphLearner) and value != getattr(self, name):
                learner.forget_programs()
        object.__setattr__(self, name, value)

    def _widest(self) -> tuple[str, list[int]]:
        """The key that asks for the most units, and its widths."""
        critic = getattr(self, "critic_hidden", None) or []
        return max(
            ("hidden", self.hidden), ("critic_hidden", critic), key=lambda pair: sum(pair[1])
        )


def check_schedule(key: str, shape: Shape, final: float) -> None:
    """Refuses a final value that the schedule of the setting `key` cannot reach."""
    check_ends(shape, {f"{key}_final": final})
    if final and shape == "constant":
        raise ConfigError(f"{key}_final needs a schedule. Add {key}_schedule=linear.")
