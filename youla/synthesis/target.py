"""The reachable steady state that is nearest to a reference, as a fixed circuit of clips.

It is Seidel's algorithm without branches. Given the nearest point under some limits, clip it to the
next limit; the nearest point under all of them has that clipped value, which leaves a problem of
one dimension less.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit
from youla.model.problem import Problem

# An input that must stabilise the plant may use this share of its room to hold a set-point.
HOLDING = 0.75
# An output that rested on its limit would be past it half of the time.
INSET = 0.005
_MOST_NEURONS = 160

Limits = list[tuple[Array, float, float]]  # a row over p, and its range


class Plan(NamedTuple):
    """The signals that a governor hands to the feedback: what the model does, and where it heads.

    `target` is in the coordinates p of `Steady`.
    """

    u: Array
    x: Array
    target: Array

    @classmethod
    def of(cls, problem: Problem, outputs: Array) -> "Plan":
        return cls(*np.split(outputs, np.cumsum([problem.model.nu, problem.model.nx])))


def nearest(problem: Problem) -> Explicit:
    """Return the map from a reference to the p of the nearest steady state within the limits."""
    steady = problem.steady
    share = 1.0 if problem.plant.stable else HOLDING
    limits = _limits(problem, steady.u, share * np.array(problem.room), problem.scales.u)
    limits += _output_limits(problem)
    size = len(steady.aim)
    counts = np.cumsum([comb(len(limits), depth) for depth in range(1, size + 1)])
    depth = max(1, int((counts <= _MOST_NEURONS).sum()))
    circuit = Circuit(problem.nr, 0, int(counts[depth - 1]))
    free = steady.aim @ circuit.inputs
    return circuit.finish(_project(circuit, free, limits, np.eye(size), depth))


def straight(problem: Problem) -> Explicit:
    """Return the governor that plans nothing: it jumps to the nearest steady state."""
    inner = nearest(problem)
    circuit = Circuit(problem.nr, 0, inner.nv + inner.ny)
    p = circuit.neurons(circuit.embed(inner, circuit.inputs))
    return circuit.finish(np.vstack(Plan(problem.steady.u @ p, problem.steady.x @ p, p)))


def follow(circuit: Circuit, problem: Problem, governor: Explicit, r: Array) -> Plan:
    """Append `governor` to a law, and return its plan.

    The governor only knows the model's limits. With one input to a stable plant, what it cuts off
    for that input's sake is passed on, so that the real limit decides, under the real load and
    gain. That could break a limit on an output that is not tracked, and with several inputs the
    clip would not find the nearest steady state.
    """
    plan, steady = Plan.of(problem, circuit.embed(governor, r)), problem.steady
    others = np.delete(problem.y_limited, problem.tracked)
    if problem.model.nu > 1 or not problem.plant.stable or others.any():
        return plan
    rest = _project(circuit, steady.aim @ r, _output_limits(problem), np.eye(1), 1) - plan.target
    return Plan(plan.u + steady.u @ rest, plan.x + steady.x @ rest, plan.target + rest)


def report(circuit: Circuit, problem: Problem, plan: Plan, load: Array) -> None:
    """Add the neurons behind `Controller.unreachable`. `load` is the input that a load takes."""
    steady = problem.steady
    circuit.neurons(steady.y[problem.tracked] @ plan.target)
    circuit.neurons(steady.u @ plan.target + load)


def _limits(problem: Problem, rows: Array, room: Array, natural: Array) -> Limits:
    # A limit that no steady state comes near, as on a cart-pole's force, only adds round-off.
    size = np.linalg.norm(problem.steady.aim * problem.reference_size)
    kept = np.isfinite(room).any(axis=0) & (np.linalg.norm(rows, axis=1) * size > 1e-9 * natural)
    return list(zip(rows[kept], *room[:, kept], strict=True))


def _output_limits(problem: Problem) -> Limits:
    room = (1 - INSET) * np.array(problem.y_room)
    return _limits(problem, problem.steady.y, room, problem.scales.y)


def _project(circuit: Circuit, p: Array, limits: Limits, free: Array, depth: int) -> Array:
    """Return the point within `limits` nearest to `p`, moving only in the range of `free`.

    Where more than `depth` limits would have to be met at once, the rest are met in turn.
    """
    best = p
    for k, (row, low, high) in enumerate(limits):
        along = free @ row
        if (length := row @ along) <= 1e-12 * (row @ row):
            continue
        level = circuit.neurons(row[None] @ best, low, high)
        start = p if depth > 1 else best
        best = start + np.outer(along / length, level - row @ start)
        if depth > 1:
            left = free - np.outer(along, along) / length
            best = _project(circuit, best, limits[:k], left, depth - 1)
    return best
