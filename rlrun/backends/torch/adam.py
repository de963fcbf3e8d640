"""Adam over torch's fused kernel, without the set-up and per-step costs of `torch.optim.Adam`."""

import math
from typing import Any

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
        grads = self._gradients(loss)
        if self._max_norm is not None:
            norm = math.hypot(*torch.stack(torch._foreach_norm(grads)).tolist()) + 1e-6
            if norm > self._max_norm:
                grads = list(torch._foreach_mul(grads, self._max_norm / norm))
        self._step_by(grads, 1, lr=lr)

    def minimize_unread(self, loss: Tensor, lr: Tensor, only_if: Tensor) -> None:
        """The same with no read on the host, so that a CUDA graph can hold it."""
        grads = self._gradients(loss)
        with torch.no_grad():
            if self._max_norm is not None:
                norm = torch.stack(torch._foreach_norm(grads)).norm() + 1e-6
                grads = list(torch._foreach_mul(grads, (self._max_norm / norm).clamp(max=1)))
            goes = only_if.reshape(()).ne(0).float()
            self._step_by(grads, goes, lr=lr.reshape(()).clone(), found_inf=1 - goes)

    def tensors(self) -> list[Tensor]:
        """Its state."""
        return [*self._means, *self._squares, self._step]

    def _gradients(self, loss: Tensor) -> list[Tensor]:
        # The graph is kept, because another optimizer's loss may share a part of it.
        found = torch.autograd.grad(loss, self._params, retain_graph=True, materialize_grads=True)
        return [(grad.to_dense() if grad.is_sparse else grad).contiguous() for grad in found]

    def _step_by(self, grads: list[Tensor], count: int | Tensor, **named: Any) -> None:
        with torch.no_grad():
            # The fused kernel reads memory in order, whatever the strides say. So it works on a
            # copy of a parameter that is laid out otherwise, such as a channels-last convolution's.
            params = [param.contiguous() for param in self._params]
            torch._fused_adam_(
                params,
                grads,
                self._means,
                self._squares,
                [],
                [self._step.add_(count)] * len(grads),
                beta1=self._beta1,
                beta2=0.999,
                weight_decay=0.0,
                eps=self._eps,
                amsgrad=False,
                maximize=False,
                **named,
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
