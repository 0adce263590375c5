"""A nonlinear plant, sampled, for simulation; and its linearisation, for design."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.errors import PlantError

# (x, u) -> an array; the last axis of each runs over scenarios.
BatchMap = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class NonlinearPlant:
    """x⁺ = `advance`(x, u + d) and y = `output`(x, u + d), at rest at (`x`, `u`).

    `feedthrough` says whether `output` depends on its second argument.
    `scenarios` is how many runs a validation case can afford.
    """

    advance: BatchMap
    output: BatchMap
    x: Array
    u: Array
    feedthrough: bool
    scenarios: int


def batched(function: Callable[[Array, Array], Any], size: int) -> BatchMap:
    """Apply a user's function to each scenario. One that it cannot evaluate becomes NaN."""

    def apply(x: Array, u: Array) -> Array:
        result = np.full((x.shape[1], size), np.nan)
        for row, state, applied in zip(result, x.T.copy(), u.T.copy(), strict=True):
            try:
                row[:] = np.ravel(function(state, applied))
            except (ArithmeticError, ValueError):
                # The run has left the model's domain, as an empty tank does under a square root.
                continue
        return result.T

    return apply


def runge_kutta(derivative: BatchMap, dt: float, substeps: int) -> BatchMap:
    """Return the map over one sample of held input, by the classical fourth-order method."""
    h = dt / substeps

    def advance(x: Array, u: Array) -> Array:
        for _ in range(substeps):
            k1 = derivative(x, u)
            k2 = derivative(x + h / 2 * k1, u)
            k3 = derivative(x + h / 2 * k2, u)
            k4 = derivative(x + h * k3, u)
            x = x + h / 6 * (k1 + 2 * (k2 + k3) + k4)
        return x

    return advance


def jacobians(function: BatchMap, x: Array, u: Array) -> tuple[Array, Array]:
    """Return the derivatives by x and by u.

    Units are unknown, so central differences are taken over twelve decades of step size, and each
    entry comes from the step at which it changes least.
    """
    point = np.concatenate([x, u])
    estimates = []
    for relative in 10.0 ** np.arange(-1, -13, -1):
        steps = np.diag((point + relative * np.where(point, np.abs(point), 1.0)) - point)
        around = point[:, None] + np.hstack([steps, -steps])
        with np.errstate(all="ignore"):
            above, below = np.hsplit(function(around[: len(x)], around[len(x) :]), 2)
            slope = (above - below) / (2 * np.diag(steps))
            round_off = 1e-16 * (np.abs(above) + np.abs(below)) / np.diag(steps)
        estimates.append((slope, round_off))
    slopes, noise = map(np.array, zip(*estimates, strict=True))
    doubt = np.abs(np.diff(slopes, axis=0)) + noise[1:]
    best = np.nan_to_num(doubt, nan=np.inf).argmin(axis=0)
    result = np.take_along_axis(slopes[1:], best[None], axis=0)[0]
    if not np.isfinite(result).all():
        raise PlantError(
            "the nonlinear plant gives NaN or infinity around its operating point, so it cannot be "
            "linearised; choose an operating_point inside the model's domain"
        )
    return result[:, : len(x)], result[:, len(x) :]
