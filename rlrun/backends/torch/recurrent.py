"""An LSTM or a GRU over a batch of sequences, with torch's own cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlrun.nn.networks import CELL_BLOCKS, Cell

_MOST_PADDING = 4  # times the real steps; beyond that, stepping the cell is quicker


class Recalled(NamedTuple):
    """The value of the op `recurrent`."""

    output: Tensor  # the hidden state after each of the picked rows
    states: Callable[[], list[list[Tensor]]]  # at each time, the hidden state and any cell state

    def state(self) -> Tensor:
        """The state after each row, before any reset."""
        return torch.cat([torch.cat(parts, 1) for parts in self.states()])


def make_cell(cell: Cell, inputs: int) -> nn.RNNCellBase:
    return (nn.LSTMCell if cell.kind == "lstm" else nn.GRUCell)(inputs, cell.size)


def recur(
    cell: nn.RNNCellBase,
    x: Tensor,
    memory: Tensor,
    ended: Tensor | None = None,
    picked: Tensor | None = None,
    may_read: bool = True,
) -> Recalled:
    """The operands are those of the op `recurrent`. If it `may_read` them, it can save work."""
    ends = x.new_zeros(len(x), 1) if ended is None else ended
    output = None
    if isinstance(cell, nn.LSTMCell) and torch.is_grad_enabled() and may_read:
        output = _in_one_call(cell, x, memory, ends)
    states = None if output is not None else _step_by_step(cell, x, memory, ends, may_read)
    if output is None:
        output = torch.cat([parts[0] for parts in states or ()])
    return Recalled(
        output if picked is None else output[picked[:, 0].long()],
        lambda: states or _step_by_step(cell, x, memory, ends, may_read),
    )


def _step_by_step(
    cell: nn.RNNCellBase, x: Tensor, memory: Tensor, ended: Tensor, may_read: bool
) -> list[list[Tensor]]:
    count = len(memory)
    by_time = ended.view(-1, count)
    has_an_end = by_time.any(dim=1).tolist() if may_read else [True] * len(by_time)
    state, states = list(memory.split(cell.hidden_size, 1)), []
    for inputs, goes_on, is_cut in zip(
        x.split(count), (1 - ended).split(count), has_an_end, strict=True
    ):
        state = list(cell(inputs, state)) if len(state) == 2 else [cell(inputs, state[0])]
        states.append(state)
        if is_cut:
            state = [part * goes_on for part in state]
    return states


def _in_one_call(cell: nn.LSTMCell, x: Tensor, memory: Tensor, ended: Tensor) -> Tensor | None:
    """torch's fused LSTM cannot reset a state. So each episode that starts within a sequence
    becomes a padded sequence of its own. None if that would be mostly padding."""
    count = len(memory)
    starts = np.roll(ended.numpy().reshape(-1, count) != 0, 1, axis=0)
    starts[0] = True
    times = np.arange(len(starts))[:, None]
    began = np.maximum.accumulate(starts * times)
    piece = np.take_along_axis(starts.cumsum().reshape(starts.shape) - 1, began, axis=0)
    n_pieces, longest = int(starts.sum()), int((times - began).max()) + 1
    if n_pieces * longest > _MOST_PADDING * len(x):
        return None
    places = torch.from_numpy(((times - began) * n_pieces + piece).ravel())
    padded = x.new_zeros(longest * n_pieces, x.shape[1]).index_copy(0, places, x)
    first = torch.cat([memory, memory.new_zeros(n_pieces - count, memory.shape[1])])[None]
    output, *_ = torch.lstm(
        padded.view(longest, n_pieces, -1),
        [part.contiguous() for part in first.split(cell.hidden_size, 2)],
        [getattr(cell, block) for block in CELL_BLOCKS],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=True,
        bidirectional=False,
        batch_first=False,
    )
    return output.flatten(0, 1).index_select(0, places)
