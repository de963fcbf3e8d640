"""Counts the gradient steps that DQN needs on a chain with one rare reward, for each sampler.

The chain is the Blind Cliffwalk of Schaul et al. (2016). All actions are random, so both samplers
learn from the same transitions. As there, the values are a table with no target network, and a
run has learned once their mean squared error is below 0.001.
"""

import statistics
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np

import rlrun

LENGTH, SEEDS, RANDOM_STEPS, MOST_UPDATES = 10, range(10), 20_000, 100_000
RIGHT = np.random.default_rng(0).integers(2, size=LENGTH)  # the action that leads on
GAMMA = 1 - 1 / LENGTH
TRUE_VALUES = (np.arange(2)[:, None] == RIGHT) * GAMMA ** np.arange(LENGTH)[::-1]


class Cliffwalk(gym.Env[int, int]):
    """A wrong action ends the episode. Only the last right one is rewarded."""

    observation_space = gym.spaces.Discrete(LENGTH)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        goes_on = action == RIGHT[self.place]
        self.place += int(goes_on)
        has_arrived = self.place == LENGTH
        return self.place % LENGTH, float(has_arrived), has_arrived or not goes_on, False, {}


def updates_to_learn(replay: str, seed: int, root: str) -> int:
    config = rlrun.Config("dqn").training(
        replay=replay,
        gamma=GAMMA,
        hidden=[],
        lr=0.003,
        learning_starts=RANDOM_STEPS,
        train_freq=1,
        target_update_interval=1,
    )
    config = config.set(preset="none", seed=seed, root=root, logger="none", log_every=50)
    callbacks = {"eval": None, "epsilon": {"schedule": "constant"}}
    with config.set(total_steps=10**6, callbacks=callbacks).build(Cliffwalk) as trainer:
        trainer.learn(RANDOM_STEPS)
        while trainer.step - RANDOM_STEPS < MOST_UPDATES:
            trainer.learn(100)
            weights = trainer.policy.get_weights()
            values = weights["q.0.weight"] + weights["q.0.bias"][:, None]
            if np.mean((values - TRUE_VALUES) ** 2) < 1e-3:
                break
        return trainer.step - RANDOM_STEPS


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        for replay in ("uniform", "prioritized"):
            counts = sorted(updates_to_learn(replay, seed, root) for seed in SEEDS)
            print(f"{replay}: median {statistics.median(counts):,.0f} of {counts}", flush=True)


if __name__ == "__main__":
    main()
