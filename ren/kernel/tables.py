"""The explicit form as the sparse tables that the compiled sweeps walk.

Every signal of one step has a *slot* in the sequence [x, u, 1, w, x⁺, y]. Column j of `weights`
reads slot j, and row i writes slot `nx + nu + 1 + i`. Adjoints use the same slots.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ren.explicit import Explicit

LINEAR, CLIP, TANH = range(3)

Indices = NDArray[np.intp]


class Table(NamedTuple):
    """A compressed sparse matrix, with what follows each sum.

    `nodes[k]` sums `terms[start:stop]`, each a `weight` times the signal in `slot`, and then
    applies its `kind` of activation. `trainable` says which terms hold the trainable weights.
    """

    nodes: NDArray[np.void]
    terms: NDArray[np.void]
    trainable: Indices

    def with_values(self, values: NDArray[np.floating] | None) -> NDArray[np.void]:
        """`terms`, with the trainable weights replaced."""
        if values is None:
            return self.terms
        # As bytes, since numpy copies records one field at a time.
        terms = self.terms.view(np.uint8).copy().view(self.terms.dtype)
        terms["weight"][self.trainable] = values
        return terms


def kinds(explicit: Explicit) -> Indices:
    """LINEAR, CLIP or TANH for each neuron."""
    bounded = np.isfinite(explicit.low) | np.isfinite(explicit.high)
    return np.where(explicit.tanh, TANH, np.where(bounded, CLIP, LINEAR))


def by_row(explicit: Explicit, rows: Indices, columns: Indices, dtype: DTypeLike) -> Table:
    """One node for each of [v, x⁺, y], for the forward sweep."""
    table = _compress(explicit.weights, rows, columns, dtype)
    _describe(table.nodes[explicit.rows["v"]], explicit)
    return table


def by_column(explicit: Explicit, rows: Indices, columns: Indices, dtype: DTypeLike) -> Table:
    """One node for each of [x, u, 1, w], for the backward sweep."""
    # Reversed, so that each sum ends with the adjoint that was computed last.
    last = len(explicit.weights) - 1
    table = _compress(explicit.weights[::-1].T, columns, last - rows, dtype)
    table.terms["slot"] = explicit.nx + explicit.nu + 1 + last - table.terms["slot"]
    _describe(table.nodes[explicit.columns["w"]], explicit)
    return table


def taped_slots(explicit: Explicit, columns: Indices) -> Indices:
    """What the backward sweep reads: nonlinear neurons, and trainable weights' inputs."""
    nonlinear = explicit.nx + explicit.nu + 1 + np.flatnonzero(kinds(explicit) != LINEAR)
    return np.union1d(nonlinear, columns)


def _compress(matrix: NDArray, rows: Indices, columns: Indices, dtype: DTypeLike) -> Table:
    pattern = matrix != 0
    pattern[rows, columns] = True
    terms = np.zeros(pattern.sum(), np.dtype([("slot", "u4"), ("weight", dtype)], align=True))
    terms["slot"], terms["weight"] = np.nonzero(pattern)[1], matrix[pattern]
    fields = [("start", "u4"), ("stop", "u4"), ("kind", "u4"), ("low", dtype), ("high", dtype)]
    nodes = np.zeros(len(matrix), np.dtype(fields, align=True))
    nodes["stop"] = pattern.sum(axis=1).cumsum()
    nodes["start"][1:] = nodes["stop"][:-1]
    trainable = np.searchsorted(np.flatnonzero(pattern), rows * matrix.shape[1] + columns)
    return Table(nodes, terms, trainable)


def _describe(neurons: NDArray[np.void], explicit: Explicit) -> None:
    neurons["kind"], neurons["low"], neurons["high"] = kinds(explicit), explicit.low, explicit.high
