"""Adam over torch's fused kernel, without the set-up and per-step costs of `torch.optim.Adam`."""

import math

import torch
from torch import Tensor, nn

from rlrun.core.state import State


class Adam:
    """Trains the parameters of `module`, for a `TorchLearner`."""

    def __init__(
        self,
        module: nn.Module,
        eps: float = 1e-8,
        max_norm: float | None = None,
        beta1: float = 0.9,
    ) -> None:
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._names, self._params = list(trained), list[Tensor](trained.values())
        self._means = [p.new_zeros(p.shape) for p in self._params]
        self._squares = [p.new_zeros(p.shape) for p in self._params]
        self._step = torch.zeros((), device=self._params[0].device)
        self._eps, self._max_norm, self._beta1 = eps, max_norm, beta1

    def minimize(self, loss: Tensor, lr: float) -> None:
        """One step down the gradient of `loss`, clipped to the global norm `max_norm`."""
        # The graph is kept, because another optimizer's loss may share a part of it.
        found = torch.autograd.grad(loss, self._params, retain_graph=True, materialize_grads=True)
        # The fused kernel reads memory in order, whatever the strides say. So it works on a copy
        # of a parameter that is laid out otherwise, such as a channels-last convolution's.
        grads = [(grad.to_dense() if grad.is_sparse else grad).contiguous() for grad in found]
        if self._max_norm is not None:
            norm = math.hypot(*torch.stack(torch._foreach_norm(grads)).tolist()) + 1e-6
            if norm > self._max_norm:
                grads = list(torch._foreach_mul(grads, self._max_norm / norm))
        with torch.no_grad():
            params = [param.contiguous() for param in self._params]
            torch._fused_adam_(
                params,
                grads,
                self._means,
                self._squares,
                [],
                [self._step.add_(1)] * len(grads),
                lr=lr,
                beta1=self._beta1,
                beta2=0.999,
                weight_decay=0.0,
                eps=self._eps,
                amsgrad=False,
                maximize=False,
            )
            for param, updated in zip(self._params, params, strict=True):
                if updated is not param:
                    param.copy_(updated)

    def state_dict(self) -> State:
        def named(tensors: list[Tensor]) -> State:
            return {n: t.cpu().numpy().copy() for n, t in zip(self._names, tensors, strict=True)}

        step = int(self._step.item())
        return {"step": step, "mean": named(self._means), "square": named(self._squares)}

    def load_state_dict(self, state: State) -> None:
        self._step.fill_(state["step"])
        for index, name in enumerate(self._names):
            self._means[index].copy_(torch.tensor(state["mean"][name]))
            self._squares[index].copy_(torch.tensor(state["square"][name]))
