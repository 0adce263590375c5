"""The Youla law: the base controller, a reservoir on its innovation, and a readout.

The estimate of the state is kept as two parts. The *copy* is where the base controller would be
without limits and without Q; it follows from the innovation ỹ alone. The *gap* is the response to
whatever else was applied. The law is::

    u = clip(base command of the copy + θ·features(ỹ) − K·gap)

With the base's own K that is the textbook u = −K x̂ + Q(ỹ). With K = 0 nothing is fed back around
the clip, so a stable plant cannot limit-cycle.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.laws.circuit import Circuit
from youla.laws.loop import close_loop, columns_in_loop, tapped, unlimited
from youla.model.plant import Plant
from youla.model.problem import Problem
from youla.synthesis.lqg import Base

Columns = NDArray[np.intp]


@dataclass(frozen=True)
class Innovation:
    """The signals that a reservoir may read. The control has no effect on any of them."""

    residual: Array
    copy: Array
    disturbance: Array
    command: Array


@dataclass(frozen=True, eq=False)
class Wired:
    """A law, and the columns of its weights at which the readout finds its inputs."""

    law: Explicit
    features: Columns
    gap: Columns

    @property
    def outputs(self) -> Columns:
        """The rows of the law's weights that feed the input limits."""
        return np.arange(self.law.nv - self.law.ny, self.law.nv)

    @property
    def theta(self) -> Array:
        return self.law.weights[np.ix_(self.outputs, self.features)]

    @property
    def K(self) -> Array:
        return -self.law.weights[np.ix_(self.outputs, self.gap)]

    def with_readout(self, theta: Array) -> "Wired":
        weights = self.law.weights.copy()
        weights[np.ix_(self.outputs, self.features)] = theta
        return replace(self, law=replace(self.law, weights=weights))

    def without_limits(self) -> "Wired":
        return replace(self, law=unlimited(self.law))

    def record(self, plant: Plant, columns: Columns, d: Array, noise: Array) -> Array:
        """Return the law's signals at `columns`, in closed loop with `plant`."""
        loop = close_loop(plant, self.law)
        taps = np.eye(loop.weights.shape[1])[columns_in_loop(loop, plant, self.law, columns)]
        return Program(tapped(loop, taps)).run(np.concatenate([d, noise], axis=1))[0]


Reservoir = Callable[[Circuit, Innovation], Array]


def wire(
    problem: Problem,
    base: Base,
    reservoir: Reservoir | None = None,
    size: int = 0,
    K: Array | None = None,
) -> Wired:
    """Build the law with a zero readout.

    `reservoir` adds at most `size` states and neurons, and returns those that are its features.
    By default K is the base's, or zero where the proof includes the limits.
    """
    model, S, E = problem.model, base.disturbance.S, base.disturbance.E
    n, m = model.nx, model.nu
    if K is None:
        K = base.K * (not problem.saturating)
    room = 2 * (n + m) + len(S) + size
    circuit = Circuit(model.ny, room, room + model.ny)
    applied, drift, copy_before, xi_before = (circuit.states(k) for k in (m, n, n, len(S)))
    gap = circuit.neurons(drift + model.B2 @ applied)
    expected = model.C2 @ (copy_before + gap) + model.D21 @ E @ xi_before
    residual = circuit.neurons(circuit.inputs - expected)
    copy = circuit.neurons(copy_before + base.L[:n] @ residual)
    xi = circuit.neurons(xi_before + base.L[n:] @ residual)
    command = circuit.neurons(-base.K @ copy - base.Kd @ xi)
    features = reservoir(circuit, Innovation(residual, copy, xi, command)) if reservoir else gap[:0]
    u = circuit.neurons(command - K @ gap, *problem.room)
    circuit.update(applied, u)
    circuit.update(drift, model.A @ gap - model.B2 @ command)
    circuit.update(copy_before, model.A @ copy + model.B1 @ E @ xi + model.B2 @ command)
    circuit.update(xi_before, S @ xi)
    return Wired(circuit.finish(u), circuit.columns(features), circuit.columns(gap))
