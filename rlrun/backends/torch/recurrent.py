"""An LSTM or a GRU over a batch of sequences, with torch's own cells."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rlrun.nn.networks import Cell


class Recalled(NamedTuple):
    """The value of the op `recurrent`."""

    output: Tensor  # the hidden state after each of the picked rows
    states: list[list[Tensor]]  # at each time, the hidden state and then any cell state

    def state(self) -> Tensor:
        """The state after each row, before any reset."""
        return torch.cat([torch.cat(parts, 1) for parts in self.states])


def make_cell(cell: Cell, inputs: int) -> nn.RNNCellBase:
    return (nn.LSTMCell if cell.kind == "lstm" else nn.GRUCell)(inputs, cell.size)


def recur(
    cell: nn.Module,
    x: Tensor,
    memory: Tensor,
    ended: Tensor | None = None,
    picked: Tensor | None = None,
) -> Recalled:
    """The operands are those of the op `recurrent`."""
    count = len(memory)
    ended = x.new_zeros(len(x), 1) if ended is None else ended
    has_an_end = ended.view(-1, count).any(dim=1).tolist()
    state, states = list(memory.split(cell.hidden_size, 1)), []
    for inputs, goes_on, is_cut in zip(
        x.split(count), (1 - ended).split(count), has_an_end, strict=True
    ):
        state = list(cell(inputs, state)) if len(state) == 2 else [cell(inputs, state[0])]
        states.append(state)
        if is_cut:
            state = [part * goes_on for part in state]
    output = torch.cat([parts[0] for parts in states])
    return Recalled(output if picked is None else output[picked[:, 0].long()], states)
