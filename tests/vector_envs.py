"""Vector envs for the tests, and a plain env whose every transition is known."""

import os
import socket

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv


class Ladder(gym.Env):
    """Shows (episode, step), and pays 10 * episode + step. Episode k takes 1 + (k + offset) % 4
    steps. An even one terminates in success, and an odd one is truncated."""

    def __init__(self, offset=0, mask=None, image=False):
        self.offset, self.mask, self.image, self.episode = offset, mask, image, -1
        self.action_space = spaces.Discrete(3, start=1)
        parts = {"place": spaces.Box(0, 1000, (2,)), "odd": spaces.Discrete(2)}
        parts |= {"action_mask": spaces.MultiBinary(3)} if mask == "obs" else {}
        parts |= {"screen": spaces.Box(0, 255, (8, 8, 3), np.uint8)} if image else {}
        self.observation_space = spaces.Dict(parts)
        if mask == "method":
            self.action_masks = self.legal

    def legal(self):
        return (np.arange(3) != self.time % 3).astype(np.int8)

    def show(self):
        obs = {"place": np.array([self.episode, self.time], np.float32), "odd": self.episode % 2}
        obs |= {"action_mask": self.legal()} if self.mask == "obs" else {}
        if self.image:
            obs["screen"] = np.full((8, 8, 3), (7 * self.episode + self.time) % 256, np.uint8)
        return obs, {"action_mask": self.legal()} if self.mask == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = 0 if seed is not None else self.episode + 1, 0
        return self.show()

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.mask or self.legal()[action - 1]
        self.time += 1
        is_over = self.time == 1 + (self.episode + self.offset) % 4
        obs, info = self.show()
        terminated = is_over and self.episode % 2 == 0
        info |= {"is_success": terminated} if is_over else {}
        return obs, 10.0 * self.episode + self.time, terminated, is_over and not terminated, info


def ladders(num_envs, mode="NextStep", kind="SyncVectorEnv", **kwargs):
    makers = [lambda offset=offset: Ladder(offset, **kwargs) for offset in range(num_envs)]
    return getattr(gym.vector, kind)(makers, autoreset_mode=AutoresetMode(mode))


class Walkers(VectorEnv):
    """Has no single form. Each copy should step right, and arrives at 5. `fault` spoils it."""

    def __init__(self, num_envs, fault=None, render_mode=None):
        self.num_envs, self.fault, self.render_mode = num_envs, fault, render_mode
        self.single_observation_space = spaces.Box(-20, 20, (1,))
        self.single_action_space = spaces.Discrete(2)
        modes = {"undeclared": None, "lying": "NextStep", "unmasked_reset": "Disabled"}
        self.metadata = {"autoreset_mode": modes.get(fault, "SameStep")}
        if fault in ("socket", "vouched"):
            self.connection = socket.socket()
        if fault == "vouched":
            self.state_dict = lambda: {"place": self.place, "time": self.time}
            self.load_state_dict = lambda state: vars(self).update(state)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 1, (self.num_envs, 1))
        self.time = np.zeros(self.num_envs, int)
        return self.place, {}

    def step(self, actions):
        noise = self.np_random.normal(0, 0.1, self.place.shape)
        if self.fault == "entropy":
            noise += os.urandom(1)[0] / 2550
        self.place = self.place + (2 * actions[:, None] - 1) + noise
        self.time = self.time + 1
        terminated, truncated = self.place[:, 0] >= 5, self.time >= 12
        reward, ended = np.full(self.num_envs, -1.0), terminated | truncated
        info = {} if self.fault == "no_final" else {"final_obs": self.place.copy()}
        if self.fault != "unmasked_reset":
            self.place[ended], self.time[ended] = 0, 0
        obs = self.place.copy()
        if self.fault == "gives_nan" and self.num_envs > 2:
            obs[2] = np.nan
        if self.fault == "gives_inf" and self.num_envs > 1:
            reward[1] = np.inf
        return obs, reward[0] if self.fault == "one_reward" else reward, terminated, truncated, info

    def render(self):
        return [np.random.default_rng(0).integers(255, size=(16, 16, 3), dtype=np.uint8)]

    def close_extras(self):
        if hasattr(self, "connection"):
            self.connection.close()


def pendulums(num_envs):
    return gym.make_vec("Pendulum-v1", num_envs, "sync", max_episode_steps=15)


def always_four(num_envs):
    return ladders(4)


def unseeded_pool(num_envs):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs)


def seeded_pool(num_envs, seed=0):
    import envpool

    return envpool.make_gymnasium("Pendulum-v1", num_envs=num_envs, seed=seed)
