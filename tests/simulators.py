"""Stand-ins for batched simulators: one task, under each package's conventions.

An episode shows its age and a target, which a policy should copy. Copy n ends after 3 + n % 3
steps, by the time limit if n is even. The simulators reuse their tensors, as the real ones do.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode

SHOWN = gym.spaces.Box(-np.inf, np.inf, (2,))
UNBOUNDED = gym.spaces.Box(-np.inf, np.inf, (1,))


class _Task:
    made = 0  # in this process

    def __init__(self, num_envs, choices=0, nan=None, device="cpu", is_sole=False):
        if is_sole and _Task.made:
            raise RuntimeError("Simulation context already exists")
        _Task.made += 1
        self.num_envs, self.device, self._nan, self._n_steps = num_envs, device, nan, 0
        self.single_action_space = gym.spaces.Discrete(choices) if choices else UNBOUNDED
        self.bonus = 0.0
        self._rows = torch.arange(num_envs, device=device)
        self._state = torch.zeros(num_envs, 2, device=device)
        self._reward = torch.zeros(num_envs, device=device)

    def _start(self, seed):
        if seed is not None:
            torch.manual_seed(seed)
        self._restart(self._rows >= 0)

    def _restart(self, rows):
        new = torch.rand_like(self._state) * self._state.new_tensor(
            [0, 2]
        ) - self._state.new_tensor([0, 1])
        self._state.copy_(torch.where(rows[:, None], new, self._state))

    def _advance(self, actions):
        assert isinstance(actions, torch.Tensor) and actions.device == self._state.device
        self._n_steps += 1
        if actions.is_floating_point():
            assert actions.shape == (self.num_envs, 1) and actions.dtype == torch.float32
            self._reward.copy_(self.bonus - (actions[:, 0] - self._state[:, 1]) ** 2)
        else:
            self._reward.copy_(actions == (self._state[:, 1] > 0))
        self._state[:, 0] += 1
        if self._nan and self._n_steps == 9 and self.num_envs > 5:
            (self._reward if self._nan == "reward" else self._state[:, 1])[5] = torch.nan
        is_over = self._state[:, 0] >= 3 + self._rows % 3
        return is_over & (self._rows % 2 == 1), is_over & (self._rows % 2 == 0)

    def close(self):
        pass


class Plain(_Task, gym.vector.VectorEnv):
    """Gymnasium's own convention, with tensors."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    single_observation_space = SHOWN

    def reset(self, *, seed=None, options=None):
        self._start(seed)
        return self._state, {}

    def step(self, actions):
        terminated, truncated = self._advance(actions)
        info = {"final_obs": self._state.clone(), "cost": self._rows * 1.0, "name": "text"}
        self._restart(terminated | truncated)
        return self._state, self._reward, terminated, truncated, info


class Late(Plain):
    """It resets on the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        self._is_over = self._rows < 0
        return super().reset(seed=seed)

    def step(self, actions):
        terminated, truncated = (flags & ~self._is_over for flags in self._advance(actions))
        self._reward[self._is_over] = 0
        self._restart(self._is_over)
        self._is_over = terminated | truncated
        return self._state, self._reward, terminated, truncated, {}


class Masked(Plain):
    """Of its three choices, each copy must never take one."""

    def __init__(self, num_envs):
        super().__init__(num_envs, choices=3)

    def action_masks(self):
        return torch.arange(3) != self._rows[:, None] % 3

    def step(self, actions):
        assert self.action_masks()[self._rows, actions].all()
        return super().step(actions)


class Isaac(_Task, gym.Env):
    """A `gym.Env`, of which a process can have one. Its `extras` are never cleared."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    max_episode_length = 5
    single_observation_space = gym.spaces.Dict(policy=SHOWN, critic=SHOWN)

    def __init__(self, num_envs, is_finite_horizon=False, is_sole=True, **others):
        super().__init__(num_envs, is_sole=is_sole, **others)
        self.cfg = SimpleNamespace(compute_final_obs=False, is_finite_horizon=is_finite_horizon)
        self.extras, self.common_step_counter = {"log": {}}, 0

    def reset(self, seed=None, options=None):
        self._start(seed)
        return {"policy": self._state, "critic": self._state}, self.extras

    def step(self, actions):
        terminated, truncated = self._advance(actions)
        self.common_step_counter += 1
        if (terminated | truncated).any() and self.cfg.compute_final_obs:
            self.extras["final_obs"] = {
                "policy": self._state.clone(),
                "critic": self._state.clone(),
            }
        self._restart(terminated | truncated)
        seen = {"policy": self._state, "critic": self._state}
        return seen, self._reward, terminated, truncated, self.extras


@dataclass
class _Box:
    shape: tuple
    dtype: str = "float32"
    low: float = -np.inf
    high: float = np.inf


@dataclass
class _Dict:
    spaces: dict = field(default_factory=dict)


class Mjlab(_Task):
    """No Gymnasium class at all. It loses an episode's last observation."""

    is_vector_env = True
    metadata = {"render_modes": [None, "rgb_array"]}  # noqa: RUF012
    max_episode_length = 5

    def __init__(self, num_envs, render_mode=None, **others):
        super().__init__(num_envs, **others)
        self.single_observation_space = _Dict({"actor": _Box((2,)), "critic": _Box((2,))})
        self.single_action_space = _Box((1,))
        self.unwrapped, self.cfg = self, SimpleNamespace(auto_reset=True, is_finite_horizon=False)

    def reset(self, *, seed=None, env_ids=None, options=None):
        self._start(seed)
        return {"actor": self._state, "critic": self._state}, {"log": {}}

    def step(self, actions):
        terminated, truncated = self._advance(actions)
        self._restart(terminated | truncated)
        seen = {"actor": self._state, "critic": self._state}
        return seen, self._reward, terminated, truncated, {"log": {"speed": torch.tensor(2.0)}}

    def render(self):
        return np.arange(32 * 32 * 3, dtype=np.uint8).reshape(32, 32, 3)


class Clocked(Mjlab):
    """Its episodes last 50 steps, by a clock that a trainer may set."""

    max_episode_length = 50

    def reset(self, *, seed=None, env_ids=None, options=None):
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)
        return super().reset(seed=seed)

    def step(self, actions):
        seen, reward, *_ = super().step(actions)
        self.episode_length_buf += 1
        truncated = self.episode_length_buf >= 50
        self.episode_length_buf[truncated] = 0
        return seen, reward, truncated & False, truncated, {}


class ManiSkill(Plain):
    """What tells of an ended episode comes as a whole batch, and only in a step that ends one."""

    def step(self, actions):
        terminated, truncated = self._advance(actions)
        info = {"success": terminated, "elapsed_steps": self._state[:, 0].clone()}
        if (ended := terminated | truncated).any():
            info = {"final_observation": self._state.clone(), "final_info": info}
            self._restart(ended)
            info |= {"success": ended & False, "elapsed_steps": self._state[:, 0].clone()}
            info |= dict.fromkeys(["_final_info", "_final_observation", "_elapsed_steps"], ended)
        return self._state, self._reward, terminated, truncated, info


class Foreign:
    """An array that offers DLPack and the array API's namespace, as JAX's do."""

    def __init__(self, tensor):
        self.tensor, self.shape = tensor.clone(), tuple(tensor.shape)
        self.__dlpack__, self.__dlpack_device__ = self.tensor.__dlpack__, tensor.__dlpack_device__

    def __array__(self, dtype=None, copy=None):
        return self.tensor.numpy()

    def __getitem__(self, key):
        return Foreign(self.tensor[key])

    def __array_namespace__(self):
        def convert(array):
            return Foreign(torch.from_dlpack(array))

        return SimpleNamespace(from_dlpack=convert, asarray=convert)


class Jax(Plain):
    def reset(self, *, seed=None, options=None):
        return Foreign(super().reset(seed=seed)[0]), {}

    def step(self, actions):
        *arrays, info = super().step(actions.tensor)
        return *map(Foreign, arrays), {"final_observation": Foreign(info["final_obs"])}


class Camera(Plain):
    """It shows its age as an image too."""

    single_observation_space = gym.spaces.Dict(
        state=SHOWN, rgb=gym.spaces.Box(0, 255, (8, 10, 3), np.uint8)
    )

    def _shown(self, state):
        pattern = torch.arange(240).reshape(8, 10, 3)
        return {"state": state, "rgb": (state[:, 0, None, None, None] + pattern).to(torch.uint8)}

    def reset(self, *, seed=None, options=None):
        return self._shown(super().reset(seed=seed)[0]), {}

    def step(self, actions):
        state, *columns, info = super().step(actions)
        return self._shown(state), *columns, {"final_obs": self._shown(info["final_obs"])}


def copy_the_target(obs, mask):
    return (obs if isinstance(obs, np.ndarray) else obs.get("policy", obs.get("actor")))[1:]
