"""The explicit form: affine maps and pointwise functions, as plain data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ren.errors import InputError

Array = NDArray[Any]


def _block(row: str, column: str) -> property:
    def view(self: "Explicit") -> Array:
        return self.weights[self.rows[row], self.columns[column]]

    return property(view, doc=f"The block of `weights` that maps {column} to {row}.")


@dataclass(frozen=True, eq=False)
class Explicit:
    """A recurrent equilibrium network in explicit form.

    One step computes, from the state x and the input u::

        v  = C1 x + D12 u + bv + D11 w,    w = σ(v)
        x⁺ = A  x + B2  u + bx + B1  w
        y  = C2 x + D22 u + by + D21 w

    `weights` holds the twelve blocks in that arrangement: rows [v; x⁺; y], columns [x, u, 1, w].
    D11 is strictly lower triangular, so the neurons are evaluated in order.

    Neuron i is tanh where `tanh[i]`, and otherwise clips to [`low[i]`, `high[i]`]. That covers
    ReLU (0, ∞), an actuator's saturation, and a plain linear node (−∞, ∞).
    """

    weights: Array
    nx: int
    low: Array
    high: Array
    tanh: NDArray[np.bool_]

    def __post_init__(self) -> None:
        for name, kind in (("weights", float), ("low", float), ("high", float), ("tanh", bool)):
            frozen = np.array(getattr(self, name), dtype=kind)
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)
        if self.low.ndim != 1 or not self.low.shape == self.high.shape == self.tanh.shape:
            raise InputError(
                "low, high and tanh need one entry per neuron; found shapes "
                f"{self.low.shape}, {self.high.shape} and {self.tanh.shape}"
            )
        if self.weights.ndim != 2 or min(self.nx, self.nu, self.ny) < 0:
            raise InputError(
                f"weights of shape {self.weights.shape} cannot hold {self.nx} states and "
                f"{self.nv} neurons"
            )
        if not np.isfinite(self.weights).all():
            raise InputError("weights must be finite; found NaN or infinity")
        if not ((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)).all():
            raise InputError("each neuron needs low <= high, with a finite value between them")
        if np.triu(self.D11).any():
            raise InputError("D11 must be strictly lower triangular")

    @property
    def nv(self) -> int:
        return len(self.low)

    @property
    def nu(self) -> int:
        return self.weights.shape[1] - self.nx - 1 - self.nv

    @property
    def ny(self) -> int:
        return self.weights.shape[0] - self.nv - self.nx

    @property
    def rows(self) -> dict[str, slice]:
        """Where v, x⁺ and y lie among the rows of `weights`."""
        nv, nx = self.nv, self.nx
        return {"v": slice(0, nv), "x": slice(nv, nv + nx), "y": slice(nv + nx, None)}

    @property
    def columns(self) -> dict[str, slice | int]:
        """Where x, u, the constant and w lie among the columns of `weights`."""
        nx, one = self.nx, self.nx + self.nu
        return {"x": slice(0, nx), "u": slice(nx, one), "1": one, "w": slice(one + 1, None)}

    C1, D12, bv, D11 = (_block("v", column) for column in "xu1w")
    A, B2, bx, B1 = (_block("x", column) for column in "xu1w")
    C2, D22, by, D21 = (_block("y", column) for column in "xu1w")

    def at_rest(self) -> "Explicit":
        """The same system in deviations from its equilibrium under u = 0.

        From x = 0, zero input then gives zero output: exactly if all neurons clip, and to
        round-off if some are tanh, since those keep their resting value. Raises `ren.Error` if the
        system does not settle.
        """
        from ren.equilibrium import equilibrium

        v, w = equilibrium(self)
        clips, kept = ~self.tanh, np.where(self.tanh, w, 0.0)
        weights = self.weights.copy()
        bias = weights[:, self.columns["1"]]
        bias[:] = 0.0 - self.weights[:, self.columns["w"]] @ kept
        # A clip that rests beyond a limit keeps its distance from that limit.
        bias[self.rows["v"]] += v - w * clips
        return replace(self, weights=weights, low=self.low - w * clips, high=self.high - w * clips)
