"""Batched rollouts of an explicit form, and their gradients."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ren.errors import InputError
from ren.explicit import Explicit
from ren.kernel import sweeps, tables
from ren.kernel.lanes import REGISTER_BYTES
from ren.kernel.tables import Indices

Real = NDArray[np.floating]

_NO_SLOTS = np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class Tape:
    """What one rollout leaves for its backward pass."""

    signals: Real
    values: Real | None
    batch: int


class Program:
    """An explicit form, compiled for rollouts whose cost is proportional to its nonzero weights.

    Parameters
    ----------
    explicit
        The system.
    trainable
        Index arrays (rows, columns) of the entries of `explicit.weights` that each call may
        replace, and that have gradients. They may be zero in `explicit`.
    dtype
        float32 or float64. Inputs are converted to it.
    """

    def __init__(
        self,
        explicit: Explicit,
        trainable: tuple[ArrayLike, ArrayLike] | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if dtype not in (np.float32, np.float64, "float32", "float64", float):
            raise InputError(f"dtype must be numpy's float32 or float64; found {dtype}")
        self.explicit, self.dtype = explicit, np.dtype(dtype)
        self.nu, self.nx, self.ny = explicit.nu, explicit.nx, explicit.ny
        self.trainable = rows, columns = _entries(explicit, trainable)
        self._rows = tables.by_row(explicit, rows, columns, self.dtype)
        self._taped = tables.taped_slots(explicit, columns)
        self._no_tape = np.empty((0, 0, 0, 0), self.dtype)

    def run(
        self, u: ArrayLike, x0: ArrayLike | None = None, values: ArrayLike | None = None
    ) -> tuple[Real, Real]:
        """Return the outputs (time, ny, batch) and the last state (nx, batch).

        `u` has shape (time, nu, batch) and `x0`, zero by default, has shape (nx, batch). `values`
        replaces the trainable weights for this call. Members of the batch never affect each other.
        """
        return self._forward(u, x0, self._values(values), record=False)[:2]

    def record(
        self, u: ArrayLike, x0: ArrayLike | None = None, values: ArrayLike | None = None
    ) -> tuple[Real, Real, Tape]:
        """`run`, also returning the tape that `gradients` needs."""
        values = self._values(values)
        y, x, signals = self._forward(u, x0, values, record=True)
        return y, x, Tape(signals, values, y.shape[2])

    def gradients(
        self, tape: Tape, dy: ArrayLike, dx: ArrayLike, *, inputs: bool = True, apart: bool = False
    ) -> tuple[Real, Real, Real]:
        """Turn gradients for (y, x) into gradients for (values, u, x0).

        Without `inputs`, the gradient for u is skipped, and comes back with no channels. With
        `apart`, that for the values has a second axis, with one entry per member of the batch.
        """
        blocks, steps, recorded, n = tape.signals.shape
        if recorded != len(self._taped) or tape.signals.dtype != self.dtype:
            raise InputError("the tape was recorded by another program")
        batch, padded = tape.batch, blocks * n
        dy = _pad(self._array("dy", dy, (steps, self.ny, batch)), padded, repeat=False)
        dx = _pad(self._array("dx", dx, (self.nx, batch)), padded, repeat=False)[None].copy()
        du = np.empty((steps, self.nu if inputs else 0, padded), self.dtype)
        table, order, layout = self._transposed
        terms, nv = table.with_values(tape.values), self.explicit.nv
        kept = n if apart else min(n, REGISTER_BYTES // self.dtype.itemsize)
        sums = np.zeros((blocks if apart else 1, len(order), kept), self.dtype)
        arrays = (tape.signals, dy, dx, du, sums)
        sweeps.backward(table.nodes, terms, *layout, *arrays, nv, (0,) * n, (0,) * kept)
        ordered = np.hstack(list(sums))[:, :batch] if apart else np.einsum("kl->k", sums[0])
        dvalues = np.empty_like(ordered)
        dvalues[order] = ordered
        return dvalues, _trim(du, batch), _trim(dx[0], batch)

    @cached_property
    def _transposed(self) -> tuple[tables.Table, Indices, tuple[Indices, ...]]:
        rows, columns = self.trainable
        table = tables.by_column(self.explicit, rows, columns, self.dtype)
        order = np.lexsort((rows, columns))
        places = np.searchsorted(self._taped, np.arange(len(table.nodes)))
        starts = np.append(np.searchsorted(columns[order], self._taped), len(order))
        return table, order, (places, starts, self.nx + self.nu + 1 + rows[order])

    def _forward(
        self, u: ArrayLike, x0: ArrayLike | None, values: Real | None, record: bool
    ) -> tuple[Real, Real, Real]:
        u = self._array("u", u)
        if u.ndim != 3 or u.shape[1] != self.nu:
            raise InputError(f"u must have shape (time, {self.nu}, batch); found {u.shape}")
        steps, _, batch = u.shape
        width, padded = _blocking(batch, self.dtype.itemsize)
        # Spare lanes repeat a real one. Left at zero they might diverge, and 0·∞ is not 0.
        x = np.zeros((1, self.nx, padded), self.dtype)
        if x0 is not None:
            x[0] = _pad(self._array("x0", x0, (self.nx, batch)), padded, repeat=True)
        y = np.empty((steps, self.ny, padded), self.dtype)
        taped, signals = _NO_SLOTS, self._no_tape
        if record:
            taped = self._taped
            signals = np.empty((padded // len(width), steps, len(taped), len(width)), self.dtype)
        nodes, terms = self._rows.nodes, self._rows.with_values(values)
        sweeps.forward(nodes, terms, taped, _pad(u, padded, repeat=True), x, y, signals, width)
        return _trim(y, batch), _trim(x[0], batch), signals

    def _values(self, values: ArrayLike | None) -> Real | None:
        if values is None:
            return None
        return self._array("values", values, self.trainable[0].shape).copy()

    def _array(self, name: str, value: ArrayLike, shape: tuple[int, ...] | None = None) -> Real:
        try:
            array = np.asarray(value, self.dtype, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of real numbers: {error}") from None
        if shape is not None and array.shape != shape:
            raise InputError(f"{name} must have shape {shape}; found {array.shape}")
        # numba would compile again for a read-only array.
        return array if array.flags.writeable else array.copy()


def _entries(
    explicit: Explicit, trainable: tuple[ArrayLike, ArrayLike] | None
) -> tuple[Indices, Indices]:
    """Check the indices of the trainable weights."""
    parts = [np.asarray(part) for part in (((), ()) if trainable is None else trainable)]
    if len(parts) != 2 or parts[0].ndim != 1 or parts[0].shape != parts[1].shape:
        raise InputError(
            "trainable must be two index arrays (rows, columns) of equal length; found shapes "
            f"{[part.shape for part in parts]}"
        )
    for part, size in zip(parts, explicit.weights.shape, strict=True):
        if part.size and (part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= size):
            raise InputError(
                f"trainable must be integer indices into weights of shape {explicit.weights.shape}"
                f"; found {part.dtype} from {part.min()} to {part.max()}"
            )
    rows, columns = (part.astype(np.intp) for part in parts)
    if len(np.unique(rows * explicit.weights.shape[1] + columns)) < len(rows):
        raise InputError("trainable names an entry of weights twice")
    if (columns - (explicit.nx + explicit.nu + 1) >= rows).any():
        raise InputError("trainable entries of D11 must lie strictly below its diagonal")
    return rows, columns


@lru_cache(maxsize=256)
def _blocking(batch: int, itemsize: int) -> tuple[sweeps.Width, int]:
    """The cheapest number of lanes in a block, and the batch size rounded up to whole blocks."""
    register = REGISTER_BYTES // itemsize
    # Relative time of one block: wider ones share the cost of reading each weight and its index.
    costs = {1: 1.0, register: 1.1, 2 * register: 1.3, 4 * register: 2.0}
    n = min(costs, key=lambda n: -(-batch // n) * costs[n])
    return (0,) * n, -(-batch // n) * n


def _pad(array: Real, size: int, repeat: bool) -> Real:
    """Lengthen the last axis to `size`, with its last entry or with zeros."""
    batch = array.shape[-1]
    if batch == size:
        return array
    padded = np.empty((*array.shape[:-1], size), array.dtype)
    padded[..., :batch] = array
    padded[..., batch:] = array[..., -1:] if repeat else 0
    return padded


def _trim(array: Real, batch: int) -> Real:
    return array if array.shape[-1] == batch else array[..., :batch].copy()
