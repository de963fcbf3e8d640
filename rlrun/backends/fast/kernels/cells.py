"""The instructions for one time step of an LSTM or a GRU, in the rows from `first` to `stop`.

A row of `work` has blocks of `size` numbers, which the constants below name. Each step also writes
the state that its sequence's next row starts from, which lies `stop - first` rows on. `given` and
`recalled` are the products of the input and of that state, with rows of `width` numbers. The gates
are in torch's order.
"""

import numpy as np

from rlrun.backends.fast.kernels.elementwise import tanh_of
from rlrun.backends.fast.runtime.jit import Floats, inlined, vector_instruction

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)

# The blocks of both: the hidden state before the step, and then an LSTM's cell state.
H_BEFORE, C_BEFORE = 0, 1
LSTM_H, LSTM_C, _INPUT, _FORGET, _CANDIDATE, _OUTPUT, _TANH_C, LSTM_BLOCKS = range(2, 10)
GRU_H, _RESET, _UPDATE, _NEW, _RECALLED_NEW, GRU_BLOCKS = range(1, 7)


@inlined
def _gates(work: Floats, at: int, given: Floats, recalled: Floats, start: int, count: int) -> None:
    """The sigmoid of the sum of both products."""
    for j in range(count):
        work[at + j] = _HALF + _HALF * tanh_of(_HALF * (given[start + j] + recalled[start + j]))


@inlined
def _hand_on(work: Floats, to: int, source: int, count: int, ended: np.float32) -> None:
    for j in range(count):
        value = work[source + j]
        work[to + j] = value if ended == _ZERO else _ZERO


@vector_instruction
def lstm_step(
    work: Floats,
    given: Floats,
    recalled: Floats,
    ended: Floats,
    first: int,
    stop: int,
    size: int,
    width: int,
) -> None:
    stride = LSTM_BLOCKS * size
    for row in range(first, stop):
        at, start = row * stride, row * width
        _gates(work, at + _INPUT * size, given, recalled, start, 2 * size)
        _gates(work, at + _OUTPUT * size, given, recalled, start + 3 * size, size)
        for j in range(size):
            total = given[start + 2 * size + j] + recalled[start + 2 * size + j]
            work[at + _CANDIDATE * size + j] = tanh_of(total)
        for j in range(at, at + size):
            kept = work[j + _FORGET * size] * work[j + C_BEFORE * size]
            work[j + LSTM_C * size] = kept + work[j + _INPUT * size] * work[j + _CANDIDATE * size]
        for j in range(at, at + size):
            work[j + _TANH_C * size] = tanh_of(work[j + LSTM_C * size])
        for j in range(at, at + size):
            work[j + LSTM_H * size] = work[j + _OUTPUT * size] * work[j + _TANH_C * size]
        _hand_on(work, at + (stop - first) * stride, at + LSTM_H * size, 2 * size, ended[row])


@vector_instruction
def gru_step(
    work: Floats,
    given: Floats,
    recalled: Floats,
    ended: Floats,
    first: int,
    stop: int,
    size: int,
    width: int,
) -> None:
    stride = GRU_BLOCKS * size
    for row in range(first, stop):
        at, start = row * stride, row * width
        _gates(work, at + _RESET * size, given, recalled, start, 2 * size)
        for j in range(size):
            work[at + _RECALLED_NEW * size + j] = recalled[start + 2 * size + j]
        for j in range(size):
            passed = work[at + _RESET * size + j] * recalled[start + 2 * size + j]
            work[at + _NEW * size + j] = tanh_of(given[start + 2 * size + j] + passed)
        for j in range(at, at + size):
            new = work[j + _NEW * size]
            work[j + GRU_H * size] = new + work[j + _UPDATE * size] * (work[j] - new)
        _hand_on(work, at + (stop - first) * stride, at + GRU_H * size, size, ended[row])


@vector_instruction
def gather_gradient(
    carried: Floats,
    at_output: Floats,
    from_next: Floats,
    ended: Floats,
    first: int,
    stop: int,
    size: int,
    width: int,
    is_last: int,
) -> None:
    """Each row of `carried` gets the whole gradient at the step's h, and then at its c.

    It comes with what the next step has sent back directly. `from_next` is what that has sent
    through its gates, in rows of `width`. Nothing comes back across the end of an episode.
    """
    for row in range(first, stop):
        at, later = (row - first) * 2 * size, (row + stop - first) * width
        if is_last or ended[row] != _ZERO:
            for j in range(2 * size):
                carried[at + j] = _ZERO
        else:
            for j in range(size):
                carried[at + j] += from_next[later + j]
        for j in range(size):
            carried[at + j] += at_output[row * size + j]


@vector_instruction
def lstm_gradient(
    out: Floats, carried: Floats, work: Floats, first: int, stop: int, size: int, width: int
) -> None:
    """The gradient at the gates' sums. `carried` is left with what goes back directly."""
    for row in range(first, stop):
        at, start = row * LSTM_BLOCKS * size, row * width
        h = (row - first) * 2 * size
        c = h + size
        for j in range(size):
            gate, squashed = work[at + _OUTPUT * size + j], work[at + _TANH_C * size + j]
            out[start + 3 * size + j] = carried[h + j] * squashed * gate * (_ONE - gate)
        for j in range(size):
            gate, squashed = work[at + _OUTPUT * size + j], work[at + _TANH_C * size + j]
            carried[c + j] += carried[h + j] * gate * (_ONE - squashed * squashed)
        for j in range(size):
            gate, candidate = work[at + _INPUT * size + j], work[at + _CANDIDATE * size + j]
            out[start + j] = carried[c + j] * candidate * gate * (_ONE - gate)
        for j in range(size):
            gate, candidate = work[at + _INPUT * size + j], work[at + _CANDIDATE * size + j]
            out[start + 2 * size + j] = carried[c + j] * gate * (_ONE - candidate * candidate)
        for j in range(size):
            gate, before = work[at + _FORGET * size + j], work[at + C_BEFORE * size + j]
            out[start + size + j] = carried[c + j] * before * gate * (_ONE - gate)
        for j in range(size):
            carried[c + j] *= work[at + _FORGET * size + j]
        for j in range(size):
            carried[h + j] = _ZERO
        for j in range(4 * size, width):
            out[start + j] = _ZERO


@vector_instruction
def gru_gradient(
    at_recalled: Floats,
    at_given: Floats,
    carried: Floats,
    work: Floats,
    first: int,
    stop: int,
    size: int,
    width: int,
) -> None:
    """As `lstm_gradient`. The reset gate makes the gradients at the two products differ."""
    for row in range(first, stop):
        at, start, h = row * GRU_BLOCKS * size, row * width, (row - first) * 2 * size
        for j in range(size):
            gate, new = work[at + _UPDATE * size + j], work[at + _NEW * size + j]
            at_given[start + 2 * size + j] = carried[h + j] * (_ONE - gate) * (_ONE - new * new)
        for j in range(size):
            gate, new = work[at + _UPDATE * size + j], work[at + _NEW * size + j]
            change = work[at + j] - new
            at_given[start + size + j] = carried[h + j] * change * gate * (_ONE - gate)
        for j in range(size):
            gate, recalled = work[at + _RESET * size + j], work[at + _RECALLED_NEW * size + j]
            at_given[start + j] = at_given[start + 2 * size + j] * recalled * gate * (_ONE - gate)
        for j in range(2 * size):
            at_recalled[start + j] = at_given[start + j]
        for j in range(size):
            at_new = at_given[start + 2 * size + j]
            at_recalled[start + 2 * size + j] = at_new * work[at + _RESET * size + j]
        for j in range(size):
            carried[h + j] *= work[at + _UPDATE * size + j]
        for j in range(3 * size, width):
            at_recalled[start + j] = at_given[start + j] = _ZERO


@vector_instruction
def pick_rows(out: Floats, x: Floats, index: Floats, rows: int, width: int) -> None:
    for row in range(rows):
        start = int(index[row]) * width
        for j in range(width):
            out[row * width + j] = x[start + j]


@vector_instruction
def add_to_rows(out: Floats, x: Floats, index: Floats, size: int, rows: int, width: int) -> None:
    """The gradient of `pick_rows`: `size` zeros, with each row of `x` added at its index."""
    for i in range(size):
        out[i] = _ZERO
    for row in range(rows):
        start = int(index[row]) * width
        for j in range(width):
            out[start + j] += x[row * width + j]
