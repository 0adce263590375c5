"""The model inside LQG and MPC: the plant, with the delay that they allow for."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ren.explicit import Array
from youla.model.costs import Cost, Term
from youla.model.plant import Plant
from youla.model.problem import Problem
from youla.model.steady import Steady


@dataclass(frozen=True, eq=False)
class _Restated(Problem):
    """A problem in other states, which aims for the same steady states as the `original`."""

    original: Problem

    @cached_property
    def prices(self) -> Array:
        return self.original.prices

    @cached_property
    def steady(self) -> Steady:
        model, steady, size = self.model, self.original.steady, self.scales.y[:, None]
        balance = np.vstack([np.eye(model.nx) - model.A, model.C2 / size])
        inverse = np.linalg.pinv(balance)
        x = inverse @ np.vstack([model.B2 @ steady.u, steady.y / size])
        xd = inverse @ np.vstack([model.B2 @ steady.ud + model.B1, (steady.yd - model.D21) / size])
        return replace(steady, x=x, xd=xd, z=model.C1 @ x + model.D12 @ steady.u)


def internal_model(problem: Problem, delay: float) -> Problem:
    """Return the problem with its inputs `delay` samples late, and their moves as channels of z.

    A fraction of a sample splits each input between two samples. With the moves in z, the cost has
    no weight on du, and a Riccati equation can minimise it exactly.
    """
    plant, scales, terms = problem.plant, problem.scales, problem.norms.terms
    n, m = plant.nx, plant.nu
    moves = m * any(term.du.any() for term in terms)
    kept = m * max(int(np.ceil(delay)), bool(moves))
    if not kept:
        return problem
    # Signals are rows over [x, past inputs, u].
    x, past, u = np.split(np.eye(n + kept + m), [n, n + kept])
    line = np.vstack([u, past])
    shares = np.maximum(1 - np.abs(np.arange(kept // m + 1) - delay), 0)
    acting = np.kron(shares, np.eye(m)) @ line
    following = np.vstack([plant.A @ x + plant.B2 @ acting, line[:kept]])
    z = np.vstack([plant.C1 @ x + plant.D12 @ acting, (u - past[:m])[:moves]])
    longer = Plant(
        A=following[:, :-m],
        B1=np.pad(plant.B1, ((0, kept), (0, 0))),
        B2=following[:, -m:],
        C1=z[:, :-m],
        C2=plant.C2 @ x[:, :-m],
        D11=np.pad(plant.D11, ((0, moves), (0, 0))),
        D12=z[:, -m:],
        D21=plant.D21,
        B0=np.pad(plant.B0, ((0, kept), (0, 0))),
        dt=plant.dt,
    )
    norms = Cost(tuple(Term(t.kind, np.append(t.z, t.du[:moves]), t.u, 0 * t.du) for t in terms))
    sizes = replace(scales, z=np.append(scales.z, scales.u[:moves]))
    same = {field.name: getattr(problem, field.name) for field in fields(problem)}
    return replace(_Restated(**same, original=problem), plant=longer, norms=norms, scales=sizes)
