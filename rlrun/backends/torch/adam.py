"""Adam over torch's fused kernel, without the set-up and per-step costs of `torch.optim.Adam`."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from rlrun.state import State


class Adam:
    def __init__(self, module: nn.Module, eps: float = 1e-8, max_norm: float | None = None) -> None:
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._names, self._params = list(trained), list[Tensor](trained.values())
        self._means = [torch.zeros_like(p) for p in self._params]
        self._squares = [torch.zeros_like(p) for p in self._params]
        self._steps = [torch.zeros((), device=p.device) for p in self._params]
        self._eps, self._max_norm = eps, max_norm

    def minimize(self, loss: Tensor, lr: float) -> None:
        """One step down the gradient of `loss`, clipped to the global norm `max_norm`."""
        found = torch.autograd.grad(loss, self._params, materialize_grads=True)
        # The fused kernel reads memory in order, whatever the strides say.
        grads = [grad.contiguous() for grad in found]
        with torch.no_grad():
            if self._max_norm is not None:
                norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
                scale = (self._max_norm / (norm + 1e-6)).clamp_(max=1.0)
                grads = list(torch._foreach_mul(grads, scale))
            adam(
                self._params,
                grads,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=lr,
                weight_decay=0.0,
                eps=self._eps,
                maximize=False,
            )

    def state_dict(self) -> State:
        def named(tensors: list[Tensor]) -> State:
            return {n: t.cpu().numpy().copy() for n, t in zip(self._names, tensors, strict=True)}

        step = int(self._steps[0].item())
        return {"step": step, "mean": named(self._means), "square": named(self._squares)}

    def load_state_dict(self, state: State) -> None:
        for index, name in enumerate(self._names):
            self._means[index].copy_(torch.tensor(state["mean"][name]))
            self._squares[index].copy_(torch.tensor(state["square"][name]))
            self._steps[index].fill_(state["step"])
