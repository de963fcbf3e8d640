"""The DQN loss and its gradient.

With e = Q(s, a) - y, the Huber loss is e^2 / 2 for |e| < 1 and |e| - 1/2 beyond, so its slope is
clip(e, -1, 1). A dueling head gives Q_a = V + A_a - mean(A), so dQ_a/dV = 1 and
dQ_a/dA_j = [j == a] - 1/n. It ranks actions as A does, so acting needs no V.
"""

import numpy as np

from rlrun.algos.dqn import DQN
from rlrun.backends.fast.adam import Adam, blend
from rlrun.backends.fast.jit import F32, I64, Bool, Boolx2, F32x2, I64x2, kernel
from rlrun.backends.fast.mlp import Mlp, backward, forward, padded
from rlrun.envs.observations import Obs
from rlrun.envs.spaces import Spaces
from rlrun.experience.buffer import Transitions
from rlrun.seeding import stream
from rlrun.state import State


@kernel
def best_action(outputs: F32, n_actions: int, mask: Bool) -> int:
    """An empty mask allows every action."""
    best = -1
    for action in range(n_actions):
        if (len(mask) == 0 or mask[action]) and (best < 0 or outputs[action] > outputs[best]):
            best = action
    return best


@kernel
def _q_value(outputs: F32, n_actions: int, dueling: bool, action: int) -> float:
    if not dueling:
        return float(outputs[action])
    total = 0.0
    for other in range(n_actions):
        total += outputs[other]
    return outputs[n_actions] + outputs[action] - total / n_actions


@kernel
def _gradient(
    params: F32,
    target: F32,
    sizes: I64,
    relu: bool,
    dueling: bool,
    double: bool,
    obs: F32,
    action: I64x2,
    reward: F32,
    discount: F32,
    next_obs: F32,
    next_mask: Boolx2,
    acts: F32x2,
    target_acts: F32x2,
    deltas: F32x2,
    grads: F32,
) -> float:
    """Returns the loss."""
    rows, last, n_actions = len(reward), len(sizes) - 2, sizes[-1] - dueling
    width, delta = padded(sizes[-1]), deltas[last]

    forward(target, sizes, relu, next_obs, rows, target_acts)
    if double:
        forward(params, sizes, relu, next_obs, rows, acts)
    ranking = acts[last] if double else target_acts[last]
    for row in range(rows):  # each row's y waits in the place of its gradient
        chosen = best_action(ranking[row * width :], n_actions, next_mask[row])
        next_value = _q_value(target_acts[last, row * width :], n_actions, dueling, chosen)
        delta[row * width] = reward[row] + discount[row] * next_value

    forward(params, sizes, relu, obs, rows, acts)
    loss = 0.0
    for row in range(rows):
        line, taken = delta[row * width :], action[row, 0]
        error = _q_value(acts[last, row * width :], n_actions, dueling, taken) - line[0]
        loss += 0.5 * error * error if abs(error) < 1 else abs(error) - 0.5
        slope = min(max(error, -1.0), 1.0) / rows
        for column in range(width):
            line[column] = -slope / n_actions if dueling and column < n_actions else 0
        line[taken] += slope
        if dueling:
            line[n_actions] = slope
    backward(params, sizes, relu, obs, rows, acts, deltas, grads)
    return loss / rows


class DQNLearner:
    def __init__(self, algo: DQN, spaces: Spaces, seed: int, device: str) -> None:
        self._algo, self._actions = algo, spaces.actions
        outputs = spaces.actions.counts[0] + algo.dueling
        self.mlp = Mlp("q", [spaces.observations.width, *algo.hidden, outputs], algo.activation)
        self.params = self.mlp.initial(stream(seed, "weights"))
        self._target, self._grads = self.mlp.zeros(), self.mlp.zeros()
        self._target[:] = self.params
        self._optimizer = Adam(self.mlp, max_norm=algo.max_grad_norm)
        self._reserve(1)

    def act(self, obs: Obs, mask: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        mlp, rows = self.mlp, len(obs["vector"])
        if rows > self._rows:
            self._reserve(rows)
        forward(self.params, mlp.sizes, mlp.relu, obs["vector"].ravel(), rows, self._acts)
        outputs = self._acts[-1, : rows * self._width].reshape(rows, -1)
        return self._actions.best(outputs[:, : self._actions.counts[0]], mask)

    def fit(self, batch: Transitions, lr: float) -> float:
        if len(batch.reward) > self._rows:
            self._reserve(len(batch.reward))
        loss = _gradient(
            self.params,
            self._target,
            self.mlp.sizes,
            self.mlp.relu,
            self._algo.dueling,
            self._algo.double,
            batch.obs["vector"].ravel(),
            batch.action,
            batch.reward,
            batch.discount,
            batch.next_obs["vector"].ravel(),
            self._no_masks if batch.next_mask is None else batch.next_mask,
            self._acts,
            self._target_acts,
            self._deltas,
            self._grads,
        )
        self._optimizer.step(self.params, self._grads, lr)
        return loss

    def sync_target(self, tau: float) -> None:
        blend(self._target, self.params, tau)

    def weights(self) -> State:
        return self.mlp.export(self.params)

    def load_weights(self, weights: State) -> None:
        self.mlp.restore(self.params, weights)

    def state_dict(self) -> State:
        return {"target": self.mlp.export(self._target), "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.mlp.restore(self._target, state["target"])
        self._optimizer.load_state_dict(state["optimizer"])

    def _reserve(self, rows: int) -> None:
        self._rows, self._width = rows, padded(self.mlp.sizes[-1])
        self._acts, self._target_acts = self.mlp.activations(rows), self.mlp.activations(rows)
        self._deltas, self._no_masks = self.mlp.deltas(rows), np.zeros((rows, 0), bool)
