"""Layers of clipping neurons whose output is exactly zero when what they read is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit


class Layer(NamedTuple):
    """σ(W·read + V·context + b) − σ(V·context + b), as signals of a circuit or as its columns.

    The context moves the kinks, and nothing else. Without one, the second terms are constants, so
    there are no `twins`, and whoever reads the `outputs` takes those constants off.
    """

    read: Array
    context: Array
    cells: Array
    twins: Array
    outputs: Array

    @classmethod
    def add(cls, circuit: Circuit, read: Array, context: Array, count: int) -> "Layer":
        """Append `count` neurons with zero weights. They take three times that room."""
        blank = np.zeros((count, read.shape[1]))
        cells = circuit.neurons(blank, -1, 1)
        if not len(context):
            return cls(read, context, cells, cells[:0], cells)
        twins = circuit.neurons(blank, -1, 1)
        return cls(read, context, cells, twins, circuit.neurons(cells - twins))

    def located(self, circuit: Circuit) -> "Layer":
        return Layer(*map(circuit.columns, self))

    def entries(self, law: Explicit) -> list[tuple[Array, Array]]:
        """Return the places of `values` in the weights of `law`."""
        one = law.nx + law.nu
        return [
            block(self.cells - one - 1, [*self.read, *self.context, one]),
            block(self.twins - one - 1, [*self.context, one]),
        ]

    def values(self, hidden: Tensor, shift: Tensor) -> Tensor:
        """`hidden` is W, and `shift` is [V, b]."""
        own = torch.cat([hidden, shift], dim=1).ravel()
        return torch.cat([own, shift.ravel()]) if len(self.twins) else own

    def at_rest(self, law: Explicit) -> Explicit:
        """Return the law with these neurons moved to rest at exactly zero."""
        one = law.nx + law.nu
        rows = np.concatenate([self.cells, self.twins]) - one - 1
        weights, low, high = law.weights.copy(), law.low.copy(), law.high.copy()
        rest = np.clip(weights[rows, one], -1, 1)
        for array in (weights[:, one], low, high):
            array[rows] -= rest
        return replace(law, weights=weights, low=low, high=high)


def block(rows: Array, columns: Array | list[int]) -> tuple[Array, Array]:
    """Return the entries of a block of weights, row by row."""
    return np.repeat(rows, len(columns)), np.tile(np.array(columns, dtype=np.intp), len(rows))


def joined(blocks: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, columns = map(np.concatenate, zip(*blocks, strict=True))
    return rows, columns


def with_values(law: Explicit, entries: tuple[Array, Array], values: Array) -> Explicit:
    weights = law.weights.copy()
    weights[entries] = values
    return replace(law, weights=weights)
