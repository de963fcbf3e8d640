"""Proximal policy optimisation with a clipped ratio (Schulman et al., 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlrun.algos.base import Metrics, averaged, check_schedule
from rlrun.algos.on_policy import LEARNERS, Clipping, OnPolicyAlgorithm
from rlrun.arguments import Count, Fraction, NonNegative, Positive
from rlrun.envs.masks import USUAL_PLACES
from rlrun.envs.spaces import Spaces
from rlrun.schedules import Schedule, Shape

_KL_MARGIN = 1.5  # an estimate from one minibatch is noisy; Stable-Baselines3 allows the same


@dataclass(kw_only=True)
class PPO(OnPolicyAlgorithm):
    learners = LEARNERS

    batch_size: Count
    n_epochs: Count
    gae_lambda: Fraction
    normalize_advantage: bool
    clip_range: Positive
    clip_range_schedule: Shape
    clip_range_final: NonNegative
    clip_range_vf: Positive | None
    target_kl: Positive | None
    require_mask: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_schedule("algo.clip_range", self.clip_range_schedule, self.clip_range_final)

    def refusal(self, spaces: Spaces) -> str | None:
        if self.require_mask and not spaces.mask:
            return f"it needs an action mask, in {USUAL_PLACES} or where env.mask says"
        return None

    def update(self, before: int, step: int) -> Metrics:
        rollout, lr = self.rollout(self.gae_lambda), self.learning_rate(step)
        rollout = rollout._replace(log_prob=self.log_probs(rollout.rows))
        ratio = Schedule(
            self.clip_range, self.clip_range_final, self.horizon, self.clip_range_schedule
        )
        kl_limit = self.target_kl and _KL_MARGIN * self.target_kl
        clipping = Clipping(ratio(step), self.clip_range_vf, kl_limit)

        results = []
        for picked in self._minibatches(len(rollout.rows)):
            batch = self.batch(rollout, self.normalize_advantage, picked)
            results.append(self.learner.fit(batch, lr, clipping))
            if kl_limit and results[-1]["train/approx_kl"] > kl_limit:
                break
            self.n_updates += 1
        metrics = averaged(results) | {"train/clip_range": clipping.ratio}
        if clipping.value:
            metrics["train/clip_range_vf"] = clipping.value
        return metrics | self.diagnostics(rollout, lr)

    def _minibatches(self, size: int) -> Iterator[np.ndarray]:
        for _ in range(self.n_epochs):
            order = self.rng.permutation(size)
            for start in range(0, size, self.batch_size):
                yield order[start : start + self.batch_size]
