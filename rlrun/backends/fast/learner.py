"""The learner of any traced algorithm on the fast backend."""

from rlrun.backends.fast.compiler.lowering import FastProgram
from rlrun.backends.fast.compiler.weights import AdamState, Weights
from rlrun.core.seeding import stream
from rlrun.core.state import State
from rlrun.nn.graph import Graph
from rlrun.nn.learner import GraphLearner, TracedAlgorithm
from rlrun.nn.networks import POLICY_NETWORK, Target
from rlrun.spaces.spaces import Spaces


class FastLearner(GraphLearner[FastProgram]):
    """Its state has the names and shapes of the torch learner's, so checkpoints interchange."""

    rows_stand_alone = True

    def __init__(self, algo: TracedAlgorithm, spaces: Spaces, seed: int) -> None:
        super().__init__(algo, spaces)
        self._weights: dict[str, Weights] = {}
        rng = stream(seed, "weights")
        for name, network in self.networks.items():
            self._weights[name] = weights = Weights(network, self.encoded)
            if isinstance(network, Target):
                weights.values[:] = self._weights[network.source.name].values
            else:
                weights.initialize(rng)
        self.network = self._weights[POLICY_NETWORK]
        self._adam = {
            name: AdamState(self._weights[optimizer.network.name])
            for name, optimizer in self.optimizers.items()
        }

    def compile(self, graph: Graph) -> FastProgram:
        optimizers = {name: (each, self._adam[name]) for name, each in self.optimizers.items()}
        return FastProgram(graph, self._weights, optimizers)

    def weights(self) -> State:
        return self.network.export()

    def load_weights(self, weights: State) -> None:
        self.network.restore(weights)

    def state_dict(self) -> State:
        return {name: part.export() for name, part in self._learning_parts().items()}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._learning_parts().items():
            part.restore(state[name])

    def _learning_parts(self) -> dict[str, Weights | AdamState]:
        parts: dict[str, Weights | AdamState] = {**self._weights, **self._adam}
        return {name: part for name, part in parts.items() if name != POLICY_NETWORK}
