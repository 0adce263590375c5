"""The built-in costs: weighted norms of z, of u, and of the moves of u."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import per_channel, sizes

Kind = Literal["l1", "l2", "peak"]


@dataclass(frozen=True, eq=False)
class Term:
    """One norm of the weighted signals. `du` weighs u(t) − u(t − 1).

    `u` weighs the input's distance from `steady`, which is the input that holds the reference.
    """

    kind: Kind
    z: Array
    u: Array
    du: Array

    def weighted(self, z: Any, u: Any, steady: Any = None) -> list[tuple[Array, Any]]:
        """Pair the weights with their signals, which are cvxpy expressions."""
        pairs = [(self.z, z), (self.u, u if steady is None else u - steady)]
        if self.du.any():
            pairs.append((self.du, u[1:] - u[:-1]))
        return [(weights, signal) for weights, signal in pairs if weights.any()]


@dataclass(frozen=True, eq=False)
class Cost:
    """A sum of terms. Two costs add with `+`."""

    terms: tuple[Term, ...]

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.terms + other.terms) if isinstance(other, Cost) else NotImplemented

    def __str__(self) -> str:
        return " + ".join(term.kind for term in self.terms)

    def sized(self, nz: int, nu: int) -> "Cost":
        """Return the cost with one weight per channel."""
        terms = tuple(
            Term(
                term.kind,
                per_channel(term.z, nz, "the cost's weight on z"),
                per_channel(term.u, nu, "the cost's weight on u"),
                per_channel(term.du, nu, "the cost's weight on du"),
            )
            for term in self.terms
        )
        return Cost(terms)

    def per_scenario(self, z: Array, u: Array, steady: Array | None = None) -> Array:
        """Return the cost of each scenario of (time, channel, scenario) arrays."""
        return self._evaluate(z, u, steady, None)

    def with_slopes(self, z: Array, u: Array, steady: Array | None = None) -> tuple[Array, Array]:
        """Return each scenario's cost, and its derivative by [z; u]."""
        slopes = np.zeros((len(z), z.shape[1] + u.shape[1], z.shape[2]), z.dtype)
        return self._evaluate(z, u, steady, slopes), slopes

    def _evaluate(self, z: Array, u: Array, steady: Array | None, slopes: Array | None) -> Array:
        nz, total = z.shape[1], np.zeros(z.shape[2])
        away = u if steady is None else u - steady
        for term in self.terms:
            parts = [z, away, np.diff(u, axis=0, prepend=u[:1])][: 2 + term.du.any()]
            weights = np.concatenate([term.z, term.u, term.du][: len(parts)]).astype(z.dtype)[
                :, None
            ]
            signal = weights * np.concatenate(parts, axis=1)
            if term.kind == "l1":
                slope = np.sign(signal) / len(z)
            elif term.kind == "l2":
                slope = signal / len(z)
            else:
                largest = np.abs(signal) == np.abs(signal).max(axis=(0, 1))
                slope = np.sign(signal) * largest / largest.sum(axis=(0, 1))
            total += np.einsum("tcs,tcs->s", slope, signal)
            if slopes is not None:
                slope *= weights * (2 if term.kind == "l2" else 1)
                slopes += slope[:, : slopes.shape[1]]
                if term.du.any():
                    slopes[:, nz:] -= np.diff(slope[:, slopes.shape[1] :], axis=0, append=0)
        return total


def _cost(kind: Kind, z: Any, u: Any, du: Any) -> Cost:
    term = Term(
        kind, *(sizes(w, f"the weight on {n}") for n, w in (("z", z), ("u", u), ("du", du)))
    )
    if not (term.z.any() or term.u.any() or term.du.any()):
        raise InputError(f"every weight of the {kind} cost is zero; at least one must be positive")
    return Cost((term,))


def l1(z: Any = 1.0, u: Any = 0.0, du: Any = 0.0) -> Cost:
    """The mean over time of Σ|weight · signal|. Each weight is a number, or one per channel."""
    return _cost("l1", z, u, du)


def l2(z: Any = 1.0, u: Any = 0.0, du: Any = 0.0) -> Cost:
    """The mean over time of Σ(weight · signal)². Each weight is a number, or one per channel."""
    return _cost("l2", z, u, du)


def peak(z: Any = 1.0, u: Any = 0.0, du: Any = 0.0) -> Cost:
    """The largest |weight · signal| of a scenario. Each weight is a number, or one per channel."""
    return _cost("peak", z, u, du)


NAMED = {"l1": l1, "l2": l2, "peak": peak}
