"""The MPC's optimisation, as a dense QP in which only the bounds change.

Over a horizon of N samples, from the estimate s = [x; ξ], it minimises

    (1 − blend)·(the user's norms) + blend·(LQG's quadratic stand-in for them)
    + effort·(u's distance from its steady value)² + (LQG's cost-to-go at sample N)

within the input limits. For a quadratic cost the stand-in is exact, and `blend` has no effect.

Inputs are written u = −K x − Kd ξ + c, so predictions decay even if the plant is unstable. As K is
optimal, the stand-in, effort and cost-to-go then sum to Σ cᵀΓc, plus a term that c cannot change.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.model.problem import Problem
from youla.synthesis.lqg import Base

ABSENT = 1e30  # DAQP's infinity
# DAQP needs some curvature in the bounds on |·|. This much changes the cost by as large a share.
_CURVATURE = 1e-4


@dataclass(frozen=True, eq=False)
class Programme:
    """min ½|v|² + fᵀv subject to `low` ≤ A v + Φ s ≤ `high`; then u = `first` v + `free` s.

    Where f is zero and v = 0 is feasible, there is nothing to solve.
    """

    f: Array
    A: Array
    Phi: Array
    low: Array
    high: Array
    first: Array
    free: Array


def dynamics(problem: Problem, base: Base) -> tuple[Array, Array, Array]:
    """Return A, B and C of s⁺ = A s + B u and y = C s."""
    model, S, E = problem.model, base.disturbance.S, base.disturbance.E
    A = np.block([[model.A, model.B1 @ E], [np.zeros((len(S), model.nx)), S]])
    return A, np.pad(model.B2, ((0, len(S)), (0, 0))), np.hstack([model.C2, model.D21 @ E])


def cost_unit(problem: Problem) -> float:
    """Return the user's cost for which the stand-in is 1, matched at a tenth of natural size."""
    z, u = (0.1 * size[None, :, None] for size in (problem.scales.z, problem.scales.u))
    return float(problem.norms.per_scenario(z, u)[0] / 0.1**2)


def condense(problem: Problem, base: Base, effort: float, blend: float, horizon: int) -> Programme:
    """Build the QP. `base` is the LQG for this `effort`, and the cost has no weight on du."""
    nz, m, size = problem.model.nz, problem.model.nu, problem.scales.u
    nc = horizon * m
    signals = _predictions(problem, base, horizon)
    stand_in = np.concatenate(problem.quadratic_weights)
    share = (1 - blend) / cost_unit(problem)
    terms = [(term.kind, np.append(term.z, term.u)) for term in problem.norms.terms]

    # The quadratic part, ½ cᵀHc + cᵀF s.
    Gamma = _curvature(problem, base, stand_in, effort)
    squares = sum(share * w**2 for kind, w in terms if kind == "l2") - (1 - blend) * stand_in**2
    flat = signals.reshape(horizon * (nz + m), -1)
    H, F = np.hsplit(2 * (flat[:, :nc].T * np.tile(squares, horizon)) @ flat, [nc])
    H = H + 2 * np.kron(np.eye(horizon), Gamma)
    # With c = R⁻¹v − H⁻¹F s, it is ½|v|².
    R = scipy.linalg.cholesky(H)
    change = np.eye(flat.shape[1])
    change[:nc] = scipy.linalg.solve_triangular(
        R, np.hstack([np.eye(nc), -scipy.linalg.solve_triangular(R, F, trans="T")])
    )
    reachable = np.abs(signals[:, :, :nc]).max(axis=2)
    reachable = reachable > 1e-9 * np.append(problem.scales.z, size)
    signals = signals @ change

    limited = np.flatnonzero(problem.limited)
    inputs = (signals[:, nz:] / size[:, None])[:, limited].reshape(-1, len(change))
    low, high = (np.tile((end / size)[limited], horizon) for end in problem.room)
    rows, bounds, prices = [inputs], [np.zeros((len(inputs), 0))], []
    for kind, w in terms:
        if kind != "l2" and share and (counted := reachable & (w > 0)).any():
            typical = 0.1 * w @ np.append(problem.scales.z, size)
            rows.append((signals * w[:, None])[counted] / typical)
            count = len(rows[-1])
            bounds.append(np.eye(count) if kind == "l1" else np.ones((count, 1)))
            # The other terms are means over a scenario, where here they are sums.
            price = share * typical * (1 if kind == "l1" else problem.horizon)
            prices += [price] * bounds[-1].shape[1]
    # Each bound t has the rows signal − t ≤ 0 and −signal − t ≤ 0.
    root = np.sqrt(_CURVATURE * np.array(prices))
    on_t = -scipy.linalg.block_diag(*bounds) / root
    on_signals = np.vstack(rows)
    extra = len(on_signals) - len(inputs)
    on_v, Phi = np.hsplit(np.vstack([on_signals, -on_signals[len(inputs) :]]), [nc])
    first, free = np.hsplit(signals[0, nz:], [nc])
    return Programme(
        f=np.concatenate([np.zeros(nc), prices / root]),
        A=np.hstack([on_v, np.vstack([on_t, on_t[len(inputs) :]])]),
        Phi=Phi,
        low=np.maximum(np.append(low, np.full(2 * extra, -ABSENT)), -ABSENT),
        high=np.minimum(np.append(high, np.zeros(2 * extra)), ABSENT),
        first=np.pad(first, ((0, 0), (0, len(prices)))),
        free=free,
    )


def _predictions(problem: Problem, base: Base, horizon: int) -> Array:
    """Return [z; u] at each sample, as rows over [c / u's natural size; s]."""
    model, size = problem.model, problem.scales.u
    A, B, _ = dynamics(problem, base)
    gain, C = np.hstack([base.K, base.Kd]), np.hstack([model.C1, model.D11 @ base.disturbance.E])
    moves, s = np.split(np.eye(horizon * model.nu + len(A)), [horizon * model.nu])
    signals = []
    for c in np.split(moves, horizon):
        u = size[:, None] * c - gain @ s
        signals.append(np.vstack([C @ s + model.D12 @ u, u]))
        s = A @ s + B @ u
    return np.array(signals)


def _curvature(problem: Problem, base: Base, stand_in: Array, effort: float) -> Array:
    """Return Γ: what one departure from the LQ law costs over all time, in units of u's size."""
    model, size = problem.model, problem.scales.u
    on_z, on_u = np.split(stand_in, [model.nz])
    C = np.pad(on_z[:, None] * model.C1, ((0, model.nu), (0, 0)))
    D = np.vstack([on_z[:, None] * model.D12, np.diag(np.sqrt(on_u**2 + effort / size**2))])
    closed, seen = model.A - model.B2 @ base.K, C - D @ base.K
    P = scipy.linalg.solve_discrete_lyapunov(closed.T, seen.T @ seen, method="bilinear")
    return (D.T @ D + model.B2.T @ P @ model.B2) * np.outer(size, size)
