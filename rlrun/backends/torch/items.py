"""The ops on the items of sets. Every slot has a row, so shapes hold still, as a GPU needs."""

from collections.abc import Callable

import torch
from torch import Tensor

_UNHEARD = -1e30


def _to_items(x: Tensor, present: Tensor) -> Tensor:
    return _only_present(x.reshape(present.numel(), -1), present)


def _from_items(x: Tensor, present: Tensor) -> Tensor:
    return _only_present(x, present).reshape(len(present), -1)


def _sum_items(x: Tensor, present: Tensor) -> Tensor:
    return _only_present(x, present).unflatten(0, present.shape).sum(1)


def _repeat_for_items(x: Tensor, present: Tensor) -> Tensor:
    return x[:, None].expand(*present.shape, -1).flatten(0, 1)


def _only_present(x: Tensor, present: Tensor) -> Tensor:
    return torch.where(present.reshape(-1, 1) != 0, x, 0)


def attention(
    detail: tuple[int, bool],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    asking: Tensor,
    answering: Tensor,
    edges: Tensor | None = None,
) -> Tensor:
    (heads, reverse), batch, width = detail, len(asking), key.shape[1]

    def by_head(x: Tensor) -> Tensor:
        return x.reshape(batch, -1, heads, x.shape[1] // heads).transpose(1, 2)

    scores = by_head(query[:, :width]) @ by_head(key).transpose(2, 3)
    is_heard, features = (answering != 0)[:, None, None], None
    if edges is not None:
        pairs = edges.reshape(batch, asking.shape[1], asking.shape[1], -1)
        pairs = pairs if reverse else pairs.transpose(1, 2)  # the query's axis comes first
        is_heard = is_heard & (pairs[:, None, :, :, 0] != 0)
        if query.shape[1] > width:
            features = pairs[..., 1:]
            scores = scores + torch.einsum("bhqe,bqke->bhqk", by_head(query[:, width:]), features)
    weights = torch.where(is_heard, scores, _UNHEARD).softmax(3) * is_heard
    heard = [weights @ by_head(value)]
    if features is not None:
        heard.append(torch.einsum("bhqk,bqke->bhqe", weights, features))
    return torch.cat([each.transpose(1, 2).reshape(len(query), -1) for each in heard], 1)


MOVES: dict[str, Callable[..., Tensor]] = {
    "to_items": _to_items,
    "from_items": _from_items,
    "sum_items": _sum_items,
    "repeat_for_items": _repeat_for_items,
}
