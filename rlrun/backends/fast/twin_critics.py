"""What SAC and TD3 share: two critics of (observation, action), and their gradients."""

import numpy as np

from rlrun.backends.fast.adam import Adam, blend
from rlrun.backends.fast.jit import F32, F32x2, kernel, unchecked, vector_kernel
from rlrun.backends.fast.learner import FastLearner
from rlrun.backends.fast.mlp import Mlp, backward, clear_output_gradient, forward, outputs, padded
from rlrun.backends.fast.model import Model
from rlrun.envs.observations import Obs
from rlrun.experience.buffer import Transitions


@unchecked
@kernel
def _regress(q: Mlp, joined: F32, target: F32, weight: float) -> float:
    """The gradient of weight * mean((Q - target)^2). Returns that."""
    rows, loss = len(target), 0.0
    forward(q, joined, rows)
    clear_output_gradient(q, rows)
    for row in range(rows):
        error = q.out[row, 0] - target[row]
        loss += error * error
        q.d_out[row, 0] = 2 * weight * error / rows
    backward(q, joined, rows, True)
    return weight * loss / rows


@vector_kernel
def _add_action_gradient(q: Mlp, joined: F32, d_action: F32x2) -> None:
    """Carries `q.d_out` down to the action, which is the last of the inputs."""
    rows, size = d_action.shape
    backward(q, joined, rows, False)
    columns = padded(q.sizes[1])
    for index in range(size):
        weights = q.params[(q.sizes[0] - size + index) * columns :]
        for row in range(rows):
            delta, total = q.deltas[0, row * columns :], np.float32(0)
            for j in range(columns):
                total += delta[j] * weights[j]
            d_action[row, index] += total


@unchecked
@kernel
def _climb(q1: Mlp, q2: Mlp, use_both: bool, joined: F32, d_action: F32x2) -> float:
    """Minus the mean of Q1, or of the lower Q. Adds its gradient to `d_action`."""
    rows, total = len(d_action), 0.0
    forward(q1, joined, rows)
    clear_output_gradient(q1, rows)
    if use_both:
        forward(q2, joined, rows)
        clear_output_gradient(q2, rows)
    for row in range(rows):
        if use_both and q2.out[row, 0] < q1.out[row, 0]:
            total, q2.d_out[row, 0] = total + q2.out[row, 0], -1 / rows
        else:
            total, q1.d_out[row, 0] = total + q1.out[row, 0], -1 / rows
    _add_action_gradient(q1, joined, d_action)
    if use_both:
        _add_action_gradient(q2, joined, d_action)
    return -total / rows


class TwinCriticLearner(FastLearner):
    def build_networks(self, rng: np.random.Generator, actor_outputs: int) -> None:
        critic = self.sizes(1, more_inputs=self.spaces.actions.size)
        self.network = Model({"actor": self.sizes(actor_outputs)}, self.algo.activation)
        self.critics = Model({"q1": critic, "q2": critic}, self.algo.activation)
        self.network.initialize_uniformly(rng)
        self.critics.initialize_uniformly(rng)
        self.target_critics = self.critics.copy()
        self.actor_optimizer = Adam(self.network, max_norm=self.algo.max_grad_norm)
        self.critic_optimizer = Adam(self.critics, max_norm=self.algo.max_grad_norm)

    def target_value(self, obs: Obs, action: np.ndarray) -> np.ndarray:
        joined, net = _joined(obs, action), self.target_critics.net
        q1, q2 = outputs(net("q1", len(action)), joined), outputs(net("q2", len(action)), joined)
        return np.minimum(q1[:, 0], q2[:, 0])

    def step_critics(
        self, batch: Transitions, next_value: np.ndarray, weight: float, lr: float
    ) -> float:
        target = batch.reward + batch.discount * next_value
        joined = _joined(batch.obs, batch.action).ravel()
        loss = _regress(self.critics.net("q1", len(target)), joined, target, weight)
        loss += _regress(self.critics.net("q2", len(target)), joined, target, weight)
        self.critic_optimizer.step(lr)
        return loss

    def climb(self, obs: Obs, action: np.ndarray, use_both: bool) -> tuple[float, np.ndarray]:
        """Minus the mean value of `action`, and that loss's gradient at it."""
        q1, q2 = self.critics.net("q1", len(action)), self.critics.net("q2", len(action))
        d_action = np.zeros(action.shape, np.float32)
        return _climb(q1, q2, use_both, _joined(obs, action).ravel(), d_action), d_action

    def sync_target(self, tau: float) -> None:
        blend(self.target_critics.params, self.critics.params, tau)


def _joined(obs: Obs, action: np.ndarray) -> np.ndarray:
    return np.concatenate((obs["vector"], action), 1)
