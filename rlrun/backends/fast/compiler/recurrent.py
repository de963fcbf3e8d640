"""An LSTM or a GRU over a batch of sequences, forwards and back through time, as steps on a tape.

Only the product with the hidden state has to wait for the step before. The products with the
inputs, and the gradients of all weights, are each one product over the whole batch.
"""

from rlrun.backends.fast.compiler.layers import WeightGradients
from rlrun.backends.fast.compiler.matrix import IndexedMatrix, Matrix
from rlrun.backends.fast.compiler.weights import Weights
from rlrun.backends.fast.kernels import cells, tiles
from rlrun.nn.networks import CELL_BLOCKS, Cell


class Recurrence:
    """Records the forward pass as it is made. The operands are those of the op `recurrent`."""

    def __init__(
        self,
        cell: Cell,
        weights: Weights,
        layer: str,
        x: Matrix,
        memory: Matrix,
        ended: Matrix | None = None,
        picked: Matrix | None = None,
    ) -> None:
        self._writer = writer = x.writer
        ended = ended or writer.constant(0, x.rows, 1)
        self._cell, self._layer = cell, layer
        self._x, self._ended, self._picked = x, ended, picked
        self._times = [(first, first + memory.rows) for first in range(0, x.rows, memory.rows)]
        self._input_weight, self._hidden_weight, input_bias, hidden_bias = (
            writer.wrap(weights.stored(f"{layer}.{name}")) for name in CELL_BLOCKS
        )
        is_lstm = cell.kind == "lstm"
        step, blocks = (
            (cells.lstm_step, cells.LSTM_BLOCKS) if is_lstm else (cells.gru_step, cells.GRU_BLOCKS)
        )
        self._state_start = cell.size * (cells.LSTM_H if is_lstm else cells.GRU_H)

        # The last step also hands on its state, so there are rows for one more.
        self._work = writer.empty(x.rows + memory.rows, blocks * cell.size)
        self._first_rows(memory.rows).fill(memory, 0, memory.width)
        self._hidden_before = IndexedMatrix(
            self._work,
            writer.multiples(self._work.width, x.rows),
            writer.multiples(1, cell.size),
        )
        given = x.product(self._input_weight, input_bias)
        recalled = writer.empty(x.rows, given.width)
        for rows in self._times:
            self._hidden_before.product_into(recalled, rows, self._hidden_weight, hidden_bias)
            writer.emit(step, self._work, given, recalled, ended, *rows, cell.size, given.width)

    def state(self) -> Matrix:
        """The state after each row, before any reset."""
        return self._state_columns(self._cell.state_size)

    def output(self) -> Matrix:
        """The hidden state after each of the picked rows."""
        hidden = self._state_columns(self._cell.size)
        if not self._picked:
            return hidden
        out = self._writer.empty(self._picked.rows, hidden.width)
        self._writer.emit(cells.pick_rows, out, hidden, self._picked, out.rows, out.width)
        return out

    def backward(self, grad: Matrix, found: WeightGradients) -> Matrix:
        """From the gradient at `output` to that at the input, with the weights' in `found`."""
        writer, x, size = self._writer, self._x, self._cell.size
        if self._picked:
            whole = writer.empty(x.rows, size)
            sizes = x.rows * size, grad.rows, size
            writer.emit(cells.add_to_rows, whole, grad, self._picked, *sizes)
            grad = whole
        at_given, at_recalled = self._through_time(grad)
        found[f"{self._layer}.weight_ih"] = x.transposed_product(at_given)
        found[f"{self._layer}.weight_hh"] = self._hidden_before.transposed().product(at_recalled)
        found[f"{self._layer}.bias_ih"] = at_given.sum_to(1, at_given.width).copy()
        found[f"{self._layer}.bias_hh"] = at_recalled.sum_to(1, at_given.width).copy()
        return at_given.product(self._input_weight.transposed()).columns(0, x.width)

    def _through_time(self, at_output: Matrix) -> tuple[Matrix, Matrix]:
        """The gradients at the products with the input and with the hidden state."""
        writer, size, width = self._writer, self._cell.size, self._hidden_weight.width
        at_recalled = writer.empty(at_output.rows, width)
        gradient, results = cells.lstm_gradient, [at_recalled]
        if self._cell.kind == "gru":
            gradient = cells.gru_gradient
            results.append(writer.empty(at_output.rows, width))
        carried = writer.empty(self._times[0][1], 2 * size)
        sent_back = writer.empty(at_output.rows, tiles.padded(size))
        transposed, gates = self._hidden_weight.transposed(), at_recalled.indexed()
        for rows in reversed(self._times):
            sizes = *rows, size, sent_back.width, rows == self._times[-1]
            writer.emit(cells.gather_gradient, carried, at_output, sent_back, self._ended, *sizes)
            writer.emit(gradient, *results, carried, self._work, *rows, size, width)
            if rows != self._times[0]:
                gates.product_into(sent_back, rows, transposed)
        return results[-1], at_recalled

    def _first_rows(self, count: int) -> Matrix:
        return Matrix(self._writer, count, self._work.width, self._work.storage)

    def _state_columns(self, count: int) -> Matrix:
        start = self._state_start
        return self._first_rows(self._x.rows).columns(start, start + count)
