"""The Youla law: the base controller, a reservoir on its innovation, and a readout.

The estimate of the state is kept as two parts. The *copy* is where the base controller would be
without limits and without Q; it follows from the innovation ỹ alone. The *gap* is the response to
whatever else was applied. The law is::

    u = clip(base command of the copy + θ·features(ỹ) − K·gap)

With the base's own K that is the textbook u = −K x̂ + Q(ỹ). With K = 0 nothing is fed back around
the clip, so a stable plant cannot limit-cycle.

To track, a governor's planned input is added, and the gap is measured from its planned state. Q's
output loses its mean, so that only the base acts in a steady state, and that leaves no offset.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.laws.circuit import Circuit
from youla.laws.loop import (
    EXACT,
    actuate,
    close_loop,
    columns_in_loop,
    first_state,
    tapped,
    unlimited,
)
from youla.model.margin import Corner
from youla.model.plant import Plant
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios
from youla.synthesis import target
from youla.synthesis.layers import Layer
from youla.synthesis.lqg import Base, trim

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
    """A law, and where its readout lies: θ in the rows `readout`, and K in the rows `feedback`.

    `features` and `gap` are the columns that they read. The features end in the outputs of `layer`.
    """

    law: Explicit
    readout: Columns
    features: Columns
    feedback: Columns
    gap: Columns
    layer: Layer

    @property
    def theta(self) -> Array:
        return self.law.weights[np.ix_(self.readout, self.features)]

    @property
    def K(self) -> Array:
        return -self.law.weights[np.ix_(self.feedback, self.gap)]

    def with_readout(self, theta: Array) -> "Wired":
        weights = self.law.weights.copy()
        weights[np.ix_(self.readout, self.features)] = theta
        return replace(self, law=replace(self.law, weights=weights))

    def without_limits(self) -> "Wired":
        return replace(self, law=unlimited(self.law))

    def record(
        self, plant: Plant, columns: Columns, scenarios: Scenarios, corner: Corner = EXACT
    ) -> Array:
        """Return the law's signals at `columns`, in closed loop with `plant`."""
        loop = close_loop(plant, self.law, corner)
        taps = np.eye(loop.weights.shape[1])[columns_in_loop(loop, plant, self.law, columns)]
        x0 = first_state(loop, plant, scenarios.x0)
        return Program(tapped(loop, taps)).run(scenarios.inputs, x0)[0]


Reservoir = Callable[[Circuit, Innovation], Array]


def washout(problem: Problem) -> float:
    """Return the rate, a sample, at which Q's mean is taken off; zero unless the law tracks."""
    return 6 / problem.horizon if problem.nr else 0.0


def wire(
    problem: Problem,
    base: Base,
    reservoir: Reservoir | None = None,
    size: int = 0,
    K: Array | None = None,
    *,
    neurons: int = 0,
    governor: Explicit | None = None,
) -> Wired:
    """Build the law with a zero readout.

    `reservoir` adds at most `size` states and neurons, and returns those that are its features. A
    layer of `neurons` reads them. By default K is the base's, or zero for a stable plant with
    limits, and the governor is `target.straight`.
    """
    model, S, E = problem.model, base.disturbance.S, base.disturbance.E
    n, m, nr, rate = model.nx, model.nu, problem.nr, washout(problem)
    if K is None:
        K = base.K * (not (model.stable and (problem.limited | problem.rate_limited).any()))
    room = 2 * (n + m) + len(S) + size + 3 * neurons + model.ny + 2 * m
    if nr:
        governor = governor or target.straight(problem)
        room += governor.nx + governor.nv + n + 7 * m + model.ny + 2 * nr
    circuit = Circuit(model.ny + nr, room, room)
    y, r = np.split(circuit.inputs, [model.ny])
    applied, drift, copy_before, xi_before = (circuit.states(k) for k in (m, n, n, len(S)))

    gap = circuit.neurons(drift + model.B2 @ applied)
    residual = circuit.neurons(y - model.C2 @ (copy_before + gap) - model.D21 @ E @ xi_before)
    copy = circuit.neurons(copy_before + base.L[:n] @ residual)
    xi = circuit.neurons(xi_before + base.L[n:] @ residual)
    command = -base.K @ copy - base.Kd @ xi
    if nr:
        lasting = trim(problem, base) @ np.vstack([xi_before, residual])
        command = command + circuit.smoothed(lasting, rate)
    command = circuit.neurons(command)
    circuit.update(drift, model.A @ gap - model.B2 @ command)
    circuit.update(copy_before, model.A @ copy + model.B1 @ E @ xi + model.B2 @ command)
    circuit.update(xi_before, S @ xi)

    memory = reservoir(circuit, Innovation(residual, copy, xi, command)) if reservoir else gap[:0]
    if governor is None:
        layer = Layer.add(circuit, memory, r, neurons)
        wanted = command - K @ gap
        if problem.rate_limited.any():
            wanted = circuit.neurons(wanted)
        u = actuate(circuit, wanted, applied, problem.room, problem.du_limits)
        readout = feedback = wanted if problem.rate_limited.any() else u
    else:
        plan = target.follow(circuit, problem, governor, r)
        planned, gap = circuit.neurons(plan.u), circuit.neurons(gap - plan.x)
        context = _context(circuit, problem, planned, plan.x) if neurons else r[:0]
        layer = Layer.add(circuit, memory, context, neurons)
        readout = circuit.neurons(0 * command)
        added = readout - circuit.smoothed(readout, rate)
        feedback = circuit.neurons(planned + command + added - K @ gap)
        target.report(circuit, problem, plan, circuit.smoothed(command, rate))
        u = actuate(circuit, feedback, applied, problem.room, problem.du_limits)

    law = circuit.finish(u)
    rows = (circuit.columns(signal) - (law.nx + law.nu + 1) for signal in (readout, feedback))
    features = circuit.columns(np.vstack([memory, layer.outputs]))
    return Wired(
        law, next(rows), features, next(rows), circuit.columns(gap), layer.located(circuit)
    )


def _context(circuit: Circuit, problem: Problem, u: Array, x: Array) -> Array:
    """Return what says how near the plan is to each limit."""
    moves = (u - circuit.delayed(u))[problem.rate_limited] if problem.rate_limited.any() else u[:0]
    outputs = problem.model.C2[problem.y_limited] @ x
    return np.vstack([u, circuit.neurons(np.vstack([moves, outputs]))])
