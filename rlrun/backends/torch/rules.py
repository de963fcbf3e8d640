"""Each op in torch. Autograd finds the gradients, and so checks those of the fast backend."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_HIGHEST_UNIFORM = 1 - 2**-53  # rounding to float32 may have made it 1


def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index.long())


def _sample(weights: Tensor, uniform: Tensor) -> Tensor:
    """Inverts each row's distribution at its `uniform`. NumPy is quicker on so few numbers."""
    running = weights.detach().cpu().numpy().cumsum(axis=1, dtype=np.float64)
    level = np.minimum(uniform.cpu().numpy(), _HIGHEST_UNIFORM, dtype=np.float64) * running[:, -1:]
    picked = (running <= level).sum(axis=1, keepdims=True, dtype=np.float32)
    return torch.from_numpy(picked).to(weights.device)


VALUES: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "greater": lambda a, b: torch.gt(a, b).float(),
    "minimum": torch.minimum,
    "maximum": torch.maximum,
    # clamp's own gradient fails if `x` has to be broadcast.
    "clip": lambda *operands: torch.clamp(*torch.broadcast_tensors(*operands)),
    "where": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "tanh": torch.tanh,
    "softplus": functional.softplus,
    "huber": lambda x: functional.smooth_l1_loss(x, torch.zeros_like(x), reduction="none"),
    "stop_gradient": Tensor.detach,
    "sum": lambda x: x.sum(1, keepdim=True),
    "mean": lambda x: x.mean((0, 1), keepdim=True),
    "argmax": lambda x: x.argmax(1, keepdim=True).float(),
    "take": _take,
    "sample": _sample,
    "log_softmax": lambda x: x.log_softmax(1),
    "concat": lambda *parts: torch.cat(parts, 1),
}
