"""Algorithms that stored runs name. They keep to what the release's docs showed."""

from rlrun.algos.dqn import DQN


class Counting(DQN):
    calls = 0

    def update(self, before, step):
        self.calls += 1
        return super().update(before, step) | {"train/calls": self.calls}
