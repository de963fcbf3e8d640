"""The DQN loss and its gradient.

With e = Q(s, a) - y, the Huber loss is e^2 / 2 for |e| < 1 and |e| - 1/2 beyond, so its slope is
clip(e, -1, 1). A dueling head gives Q_a = V + A_a - mean(A), so dQ_a/dV = 1 and
dQ_a/dA_j = [j == a] - 1/n. It ranks actions as A does, so acting needs no V.
"""

import numpy as np

from rlrun.algos.dqn import DQN
from rlrun.backends.fast.acting import BEST, best_choice
from rlrun.backends.fast.adam import Adam, blend
from rlrun.backends.fast.jit import F32, Boolx2, I64x2, kernel, unchecked
from rlrun.backends.fast.learner import FastLearner, or_empty
from rlrun.backends.fast.mlp import Mlp, backward, clear_output_gradient, forward
from rlrun.backends.fast.model import Model
from rlrun.experience.buffer import Transitions


@kernel
def _q_value(out: F32, n_actions: int, dueling: bool, action: int) -> float:
    if not dueling:
        return float(out[action])
    total = 0.0
    for other in range(n_actions):
        total += out[other]
    return out[n_actions] + out[action] - total / n_actions


@unchecked
@kernel
def _gradient(
    online: Mlp,
    target: Mlp,
    dueling: bool,
    double: bool,
    obs: F32,
    action: I64x2,
    reward: F32,
    discount: F32,
    next_obs: F32,
    next_mask: Boolx2,
) -> float:
    """Returns the loss."""
    rows, n_actions = len(reward), online.sizes[-1] - dueling
    forward(target, next_obs, rows)
    if double:
        forward(online, next_obs, rows)
    ranking, y = online.out if double else target.out, target.deltas[0]  # it needs no gradient
    for row in range(rows):
        chosen = best_choice(ranking[row], 0, n_actions, next_mask[row])
        y[row] = reward[row] + discount[row] * _q_value(target.out[row], n_actions, dueling, chosen)

    forward(online, obs, rows)
    clear_output_gradient(online, rows)
    loss = 0.0
    for row in range(rows):
        error = _q_value(online.out[row], n_actions, dueling, action[row, 0]) - y[row]
        loss += 0.5 * error * error if abs(error) < 1 else abs(error) - 0.5
        slope = min(max(error, -1.0), 1.0) / rows
        if dueling:
            for other in range(n_actions):
                online.d_out[row, other] = -slope / n_actions
            online.d_out[row, n_actions] = slope
        online.d_out[row, action[row, 0]] += slope
    backward(online, obs, rows, True)
    return loss / rows


class DQNLearner(FastLearner):
    algo: DQN
    acting_mlp = "q"

    def build(self, rng: np.random.Generator) -> None:
        outputs = self.spaces.actions.counts[0] + self.algo.dueling
        self.network = Model({"q": self.sizes(outputs)}, self.algo.activation)
        self.network.initialize_uniformly(rng)
        self.target, self.rule = self.network.copy(), self.output_rule(BEST)
        self.optimizer = Adam(self.network, max_norm=self.algo.max_grad_norm)

    def fit(self, batch: Transitions, lr: float) -> float:
        rows = len(batch.reward)
        loss = _gradient(
            self.network.net("q", rows),
            self.target.net("q", rows),
            self.algo.dueling,
            self.algo.double,
            batch.obs["vector"].ravel(),
            batch.action,
            batch.reward,
            batch.discount,
            batch.next_obs["vector"].ravel(),
            or_empty(batch.next_mask, rows, bool),
        )
        self.optimizer.step(lr)
        return loss

    def sync_target(self, tau: float) -> None:
        blend(self.target.params, self.network.params, tau)
