"""A batch of cart-poles in torch, on any device, under Isaac Lab's conventions.

The dynamics are those of Barto, Sutton and Anderson (1983), with a continuous force.
"""

import gymnasium as gym
import numpy as np
import torch

GRAVITY, POLE_MASS, TOTAL_MASS, HALF_LENGTH, FORCE, SECONDS = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02


class CartPoles:
    max_episode_length = 200
    single_observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
    single_action_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, num_envs, device="cpu"):
        self.num_envs, self.device = num_envs, device
        self.state = torch.zeros(num_envs, 4, device=device)
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long, device=device)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            torch.manual_seed(seed)
        self.state = self._first_states()
        self.episode_length_buf.zero_()
        return self.state, {}

    def step(self, actions):
        _, speed, angle, spin = self.state.T
        cos, sin = angle.cos(), angle.sin()
        lever = POLE_MASS * HALF_LENGTH / TOTAL_MASS
        push = FORCE * actions[:, 0].clamp(-1, 1) / TOTAL_MASS + lever * spin**2 * sin
        turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * 4 / 3 - lever * cos**2)
        state = self.state + SECONDS * torch.stack(
            [speed, push - lever * turn * cos, spin, turn], 1
        )
        self.episode_length_buf += 1
        terminated = (state[:, 0].abs() > 2.4) | (state[:, 2].abs() > 0.21)
        truncated = self.episode_length_buf >= self.max_episode_length
        ended = terminated | truncated
        self.episode_length_buf *= ~ended
        self.state = torch.where(ended[:, None], self._first_states(), state)
        reward = torch.full_like(speed, SECONDS)  # for each second aloft, so 4 at the most
        return self.state, reward, terminated, truncated, {}

    def close(self):
        pass

    def _first_states(self):
        return 0.1 * torch.rand_like(self.state) - 0.05
