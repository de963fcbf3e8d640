"""The learner of a traced algorithm: it holds the weights and runs the graphs. Each backend has
a subclass, and none of them knows an algorithm."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from rlrun.errors import ConfigError, suggest
from rlrun.nn.distributions import Distribution, SquashedGaussian, choices_of
from rlrun.nn.graph import WEIGHT_READERS, Graph, Tensor, ancestors, as_tensor
from rlrun.nn.mistakes import at_the_users_line
from rlrun.nn.networks import (
    POLICY_NETWORK,
    Mlp,
    Network,
    Observation,
    Optimizer,
    Target,
    cells_of,
    state_after,
    state_key,
    uses_batch_statistics,
)
from rlrun.nn.sets import SetEncoder
from rlrun.nn.staleness import StalenessCheck
from rlrun.nn.tracing import Builder, flatten, trace
from rlrun.policy import Learner, Outputs
from rlrun.spaces.observations import Obs, Observations
from rlrun.spaces.sets import context_of
from rlrun.spaces.spaces import Spaces
from rlrun.usercode.targets import Spec, is_ours

ACTOR = "actor"  # the part whose memory, if it has any, is kept between the steps of an episode
LOG_PROB = "log_prob"  # the output of a policy that its distribution gives

_MOST_PROGRAMS = 64  # each has scratch memory, so a caller with ever new shapes must not keep all


class TracedAlgorithm(Protocol):
    """What a learner asks of its algorithm."""

    network: Spec | None  # the user's own encoder
    entity_width: int
    attention_layers: int

    def build(self, spaces: Spaces) -> None: ...

    def policy(self, obs: Observation, mask: Tensor | None) -> Distribution: ...

    def policy_outputs(
        self, obs: Observation, mask: Tensor | None, action: Tensor
    ) -> dict[str, Tensor]: ...


class Program(Protocol):
    """A graph that a backend has made ready to run."""

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The value of each output: an array of shape (batch, width) for a batch, a number for
        one number, and an array of shape (width,) for any other single row."""


ProgramT = TypeVar("ProgramT", bound=Program)


@dataclass(slots=True)
class _Compiled(Generic[ProgramT]):
    graph: Graph
    program: ProgramT
    build_result: Builder
    staleness: StalenessCheck | None  # None for rlrun's own algorithms


class ProgramCache(dict[Hashable, _Compiled[ProgramT]]):
    """Programs by signature. It is no part of a run's state, since any can be traced again."""

    def __init__(self) -> None:
        self.changed_networks: set[str] = set()  # by any program so far


class GraphLearner(Learner, Generic[ProgramT]):
    """Has the algorithm declare its networks, and compiles each traced method on its first call."""

    def __init__(self, algo: TracedAlgorithm, spaces: Spaces) -> None:
        self.algo = algo
        self.spaces = spaces
        self.has_users_code = bool(algo.network)
        acting = spaces.observations.acting
        # What the backend's encoder takes. The built-in network for sets is made of ops.
        self.encoded = acting if algo.network else context_of(acting)
        self._compiled: ProgramCache[ProgramT] = ProgramCache()
        with at_the_users_line(algo.build):
            algo.build(spaces)
            declared = vars(algo).items()
            self.networks = {n: part for n, part in declared if isinstance(part, Network)}
            self.optimizers = {n: part for n, part in declared if isinstance(part, Optimizer)}
            self._name_parts()
        cell = cells_of(self.networks[POLICY_NETWORK]).get(ACTOR)
        self.memory_size = cell.state_size if cell else 0
        for greedy in (True, False):
            self.trace_policy(greedy)  # so that a mistake in it shows before training

    @abstractmethod
    def compile(self, graph: Graph) -> ProgramT: ...

    def call(
        self, method: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        """Runs a traced method of the algorithm on arrays and numbers."""
        inputs: list[Any] = []
        signature: list[Hashable] = [method]
        flatten([*arguments, named] if named else arguments, inputs, signature)
        compiled = self._compiled.get(key := tuple(signature))
        if compiled is None:
            traced = trace(functools.partial(method, self.algo), arguments, named)
            compiled = self._keep(key, method, *traced)
        elif compiled.staleness and compiled.staleness.is_due():
            trace(functools.partial(method, self.algo), arguments, named, compiled.graph)
        return compiled.build_result(iter(compiled.program.run(inputs)))

    def act(
        self,
        obs: Obs,
        mask: np.ndarray | None,
        noise: np.ndarray | None,
        memory: np.ndarray | None = None,
        outputs: Outputs = (),
    ) -> np.ndarray:
        """Actions of shape (N, size) for a batch of observations. No noise means the mode. Any
        `memory` is overwritten with the state after this step, and any `outputs` are filled."""
        inputs = [obs[name] for name in self.spaces.observations.shapes]
        program = self.policy_program(len(inputs[0]), mask is not None, noise is None, outputs)
        inputs += [each for each in (mask, memory, noise) if each is not None]
        actions, *others = program.run(inputs)
        # Before anything is read, so that a device gets it all as one job.
        actions = actions if self.spaces.actions.has_reals else actions.astype(np.int64)
        for place, (_, array) in enumerate(outputs):
            array[...] = others[place]
        if memory is not None:
            memory[...] = others[-1]
        return actions

    def policy_program(
        self, rows: int, masked: bool, greedy: bool, outputs: Outputs = ()
    ) -> ProgramT:
        """Its inputs are the parts of the observation, any mask, any memory, and noise unless it
        is greedy. It gives the actions, the `outputs`, and then any memory."""
        compiled = self._compiled.get(key := (rows, masked, greedy, len(outputs)))
        if compiled is None:
            graph, _ = self.trace_policy(greedy, masked, rows, outputs)
            compiled = self._keep(key, self.algo.policy, graph, next)
        elif compiled.staleness and compiled.staleness.is_due():
            self.trace_policy(greedy, masked, rows, outputs, compiled.graph)
        return compiled.program

    def trace_policy(
        self,
        greedy: bool,
        masked: bool | None = None,
        rows: int = 2,
        outputs: Outputs = (),
        earlier: Graph | None = None,
        layout: Observations | None = None,
    ) -> tuple[Graph, Distribution]:
        """The graph that gives actions, and the distribution that they come from. It is
        `masked` by default if the env has masks. Its inputs may have the `acting` layout."""
        actions, shapes = self.spaces.actions, (layout or self.spaces.observations).shapes
        masked = bool(self.spaces.mask) if masked is None else masked
        example = (
            {name: np.empty((rows, *shape), bool) for name, shape in shapes.items()},
            np.empty((rows, sum(actions.counts))) if masked else None,
            np.empty((rows, self.memory_size)) if self.memory_size else None,
            None if greedy else np.empty((rows, actions.size)),
        )
        found: list[Distribution] = []

        def choose(
            obs: Observation, mask: Tensor | None, memory: Tensor | None, noise: Tensor | None
        ) -> list[Tensor]:
            if memory is not None:
                obs = {**obs, state_key(ACTOR): memory}
            found.append(distribution := self.algo.policy(obs, mask))
            if not isinstance(distribution, Distribution):
                raise ConfigError("`policy` must return a distribution, such as Greedy(q, mask).")
            action = distribution.mode() if noise is None else distribution.sample(noise)
            self._check_action(distribution, action, rows, mask)
            named = {}
            if any(name != LOG_PROB for name, _ in outputs):
                named = self.algo.policy_outputs(obs, mask, action)
            if noise is not None and any(name == LOG_PROB for name, _ in outputs):
                named = {LOG_PROB: _log_prob(distribution, action, noise)} | named
            results = [action, *(_fitting(named, *each, rows) for each in outputs)]
            if memory is None:
                return results
            return [*results, state_after(self.networks[POLICY_NETWORK], ACTOR, obs)]

        graph, _ = trace(choose, example, {}, earlier, blamed=self.algo.policy)
        return graph, found[0]

    def sync_targets(self) -> None:
        self.call(_copy_to_targets, (), {})

    def unchanged_networks(self) -> list[str]:
        """The networks and targets whose weights no traced method has changed in this process."""
        return [name for name in self.networks if name not in self._compiled.changed_networks]

    def forget_programs(self) -> None:
        """Has every method traced again, because a setting that it may have read has changed."""
        self._compiled.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A program is tied to these very weights, so a copy of the learner makes its own."""
        return vars(self) | {"_compiled": ProgramCache()}

    def _keep(
        self, signature: Hashable, method: Callable[..., Any], graph: Graph, build_result: Builder
    ) -> _Compiled[ProgramT]:
        """Compiles a method's graph, for all later calls with this signature."""
        if len(self._compiled) >= _MOST_PROGRAMS:
            self.forget_programs()
        self._compiled.changed_networks.update(+graph.versions)
        staleness = None if is_ours(type(self.algo)) else StalenessCheck(self.algo, method)
        compiled = _Compiled(graph, self.compile(graph), build_result, staleness)
        self._compiled[signature] = compiled
        return compiled

    @property
    def has_critics(self) -> bool:
        """Whether any network sees the entries of `env.critic_only`."""
        parts = (part for network in self.networks.values() for part in network.parts.values())
        return any(map(self._is_a_critic, parts))

    @staticmethod
    def _is_a_critic(part: object) -> bool:
        return isinstance(part, Mlp) and part.critic_inputs > 0

    def _name_parts(self) -> None:
        if type(self.networks.get(POLICY_NETWORK)) is not Network:
            raise ConfigError(f"`build` must set self.{POLICY_NETWORK} to the Network that acts.")
        parts: dict[str, Network | Optimizer] = self.networks | self.optimizers
        for name, part in parts.items():
            if part.name:
                raise ConfigError(f"self.{name} and self.{part.name} are one object. Drop one.")
            part.name = name
        layout, sets = self.spaces.observations, None
        if layout.has_sets and not self.algo.network:
            sets = SetEncoder(layout.acting, self.algo.entity_width, self.algo.attention_layers)
        for network in self.networks.values():
            network._fit(layout, sets)
        needed = [each.network for each in self.optimizers.values()]
        needed += [each.source for each in self.networks.values() if isinstance(each, Target)]
        if not all(network.name for network in needed):
            raise ConfigError("Keep each Network in an attribute of its own, so that it is saved.")

    def _check_action(
        self, distribution: Distribution, action: Tensor, rows: int, mask: Tensor | None
    ) -> None:
        actions, sources = self.spaces.actions, ancestors([action])
        counts = choices.counts if (choices := choices_of(distribution)) else []
        if counts != actions.counts or (action.rows, action.width) != (rows, actions.size):
            raise ConfigError(
                f"`policy` gives {_describe(counts, action.width)} for {action.shape[0]} of "
                f"{rows} observations, and the env takes {_describe(actions.counts, actions.size)}."
            )
        if mask is not None and mask not in sources:
            raise ConfigError("The env has action masks. Pass `mask` on to the distribution.")
        has_item_scores = self.algo.network or any(node.op == "from_items" for node in sources)
        if self.spaces.picked and not has_item_scores:
            raise ConfigError(
                "With env.picks, `policy` must score each item. Make its part with "
                "self.mlp(..., scores_choices=True)."
            )
        if any(node.op == "mean" for node in sources):
            raise ConfigError("`policy` must treat each observation alone, and ops.mean does not.")
        if any(node.op == "rows" or uses_batch_statistics(node) for node in sources):
            raise ConfigError("`policy` must treat each observation alone, whatever its batch.")
        for node in sources:
            if node.op in WEIGHT_READERS and node.detail[0] != POLICY_NETWORK:
                raise ConfigError(
                    f"`policy` uses self.{node.detail[0]}, but only self.{POLICY_NETWORK} is saved "
                    "with the policy. Make what it needs a part of that network."
                )
            if node.op == "mlp" and self._is_a_critic(
                self.networks[POLICY_NETWORK].parts.get(node.detail[1])
            ):
                raise ConfigError(f"`policy` uses {node.detail[1]}, which sees env.critic_only.")


def _log_prob(distribution: Distribution, action: Tensor, noise: Tensor) -> Tensor:
    if isinstance(distribution, SquashedGaussian):
        return distribution.log_prob_of_sample(noise)
    if not hasattr(distribution, "log_prob"):
        raise ConfigError(
            f"A column asks for log_prob, and a {type(distribution).__name__} has none."
        )
    return distribution.log_prob(action)


def _fitting(named: dict[str, Tensor], name: str, array: np.ndarray, rows: int) -> Tensor:
    if name not in named:
        raise ConfigError(
            f"A column's source is policy.{name}, which `policy_outputs` does not return. "
            + suggest(name, sorted({*named, LOG_PROB}))
        )
    if (shape := as_tensor(named[name]).shape) != (rows, array.shape[1]):
        raise ConfigError(
            f"policy.{name} has shape {shape} for {rows} observations, and its column takes "
            f"{array.shape[1]} numbers for each. Change the column's shape."
        )
    return named[name]


def _describe(counts: list[int], size: int) -> str:
    parts = [f"choices with counts={counts}"] if counts else []
    return " and ".join(parts + [f"{size - len(counts)} real numbers"] * (size > len(counts)))


def _copy_to_targets(algo: TracedAlgorithm) -> None:
    for part in vars(algo).values():
        if isinstance(part, Target):
            part.polyak_update(1.0)
