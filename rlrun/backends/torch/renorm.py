"""Batch renormalisation (Ioffe, 2017)."""

import torch
from torch import Tensor, nn

from rlrun.nn.networks import (
    RENORM_BLOCKS,
    RENORM_EPS,
    RENORM_MOST_SCALE,
    RENORM_MOST_SHIFT,
    BatchRenorm,
)


class Renorm(nn.Module):
    """The running statistics are parameters that get no gradient, as on the fast backend, so
    that the two backends' checkpoints have the same entries."""

    weight: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor
    steps: Tensor

    def __init__(self, width: int, spec: BatchRenorm) -> None:
        super().__init__()
        self._spec = spec
        for name, initial in RENORM_BLOCKS.items():
            setattr(
                self, name, nn.Parameter(torch.full([1 if name == "steps" else width], initial))
            )

    def forward(self, x: Tensor, training: bool) -> Tensor:
        running_mean = self.mean.detach().clone()
        running_std = (self.variance.detach() + RENORM_EPS).sqrt()
        if not training:
            return (x - running_mean) / running_std * self.weight + self.bias
        mean = x.mean(0)
        centred = x - mean
        variance = centred.square().sum(0) / max(len(x) - 1, 1)
        std = (variance + RENORM_EPS).sqrt()
        normal = centred / std
        with torch.no_grad():
            is_warm = self.steps > self._spec.warmup
            scale = (std / running_std).clamp(1 / RENORM_MOST_SCALE, RENORM_MOST_SCALE)
            shift = (mean - running_mean) / running_std
            shift = shift.clamp(-RENORM_MOST_SHIFT, RENORM_MOST_SHIFT) * is_warm
            scale = scale.masked_fill(~is_warm, 1)
            self.mean.lerp_(mean, self._spec.momentum)
            self.variance.lerp_(variance, self._spec.momentum)
            self.steps += 1
        normal = normal * scale + shift
        return normal * self.weight + self.bias
