"""The MPC's optimisation, as a dense QP in which only the bounds change.

Over a horizon of N samples it minimises

    (1 − blend)·(the user's norms) + blend·(LQG's quadratic stand-in for them)
    + effort·(u's distance from its steady value)² + (LQG's cost-to-go at sample N)
    + price·(how far each y lies past its limits)

within the limits on the input's size and rate. For a quadratic cost the stand-in is exact, and
`blend` has no effect. To track, all of that is measured from a steady state, which the same QP
chooses: the one within the limits that is nearest to the reference, under the estimated load.

Inputs are written as LQG's plus c, so predictions decay even if the plant is unstable. As LQG is
optimal, the stand-in, effort and cost-to-go then sum to Σ cᵀΓc, plus a term that c cannot change.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.baselines.prediction import Prediction, predict, shifts
from youla.model.problem import Problem
from youla.synthesis.lqg import Base
from youla.synthesis.target import HOLDING

ABSENT = 1e30  # DAQP's infinity
# DAQP needs some curvature in the bounds on |·|. This much changes the cost by as large a share.
_CURVATURE = 1e-4
# Moving the target costs as much as that error would over this many horizons.
_LASTING = 1e3
# The share of its excess that a target keeps past a limit on u, and on y. They give a little so
# that the QP has a solution under any load.
_GIVE = 1e-8, 1e-5


@dataclass(frozen=True)
class Tuning:
    """The MPC's knobs beyond LQG's gains, which must be those for this `effort`.

    `strictness` multiplies the problem's prices, and the output limits are moved inwards by the
    share `inset` of their room, though never into the range that the references ask for. Every
    input after the first leaves the share `reserve` of its limits to feedback: a plan that uses
    them all takes an unstable plant to the edge of what it can recover from.
    """

    horizon: int
    effort: float
    blend: float = 1.0
    strictness: float = 1.0
    inset: float = 0.0
    reserve: float = 0.0

    @property
    def lasting(self) -> float:
        """The weight on moving the target. Effort makes c dearer, so it must do so for this too."""
        return _LASTING * self.horizon * (1 + self.effort)


@dataclass(frozen=True, eq=False)
class Programme:
    """min ½|v|² + fᵀv subject to `low` ≤ A v + Φ s ≤ `high`; then u = `first` v + `free` s.

    A row whose `give` is not zero is soft: an excess t costs `price`·t + t²/(2·`give`).
    Where f is zero and v = 0 is feasible, there is nothing to solve.
    """

    f: Array
    A: Array
    Phi: Array
    low: Array
    high: Array
    price: Array
    give: Array
    first: Array
    free: Array


class _Rows(NamedTuple):
    """Limits on signals, in the terms of `Programme`."""

    signals: Array
    low: Array
    high: Array
    price: Array
    give: Array


def cost_unit(problem: Problem) -> float:
    """Return the user's cost for which the stand-in is 1, matched at a tenth of natural size."""
    z, u = (0.1 * size[None, :, None] for size in (problem.scales.z, problem.scales.u))
    return float(problem.norms.per_scenario(z, u)[0] / 0.1**2)


def condense(problem: Problem, base: Base, tuning: Tuning) -> Programme:
    """Build the QP, for a cost that has no weight on du."""
    horizon, size = tuning.horizon, np.append(problem.scales.z, problem.scales.u)
    nc = horizon * problem.model.nu
    nv = nc + shifts(problem)
    ahead = predict(problem, base, horizon)
    signals = np.concatenate([ahead.z, ahead.u], axis=1)
    if problem.nr:
        signals = signals - np.vstack([ahead.z_end, ahead.u_end])
    change = _whitening(problem, base, tuning, signals)
    limits = _limits(problem, ahead, tuning, change)

    reachable = np.abs(signals[:, :, :nc]).max(axis=2) > 1e-9 * size
    share = (1 - tuning.blend) / cost_unit(problem)
    rows, bounds, prices = [limits.signals], [np.zeros((len(limits.signals), 0))], []
    for term in problem.norms.terms:
        w = np.append(term.z, term.u)
        if term.kind != "l2" and share and (counted := reachable & (w > 0)).any():
            typical = 0.1 * w @ size
            rows.append((signals * w[:, None])[counted] @ change / typical)
            count = len(rows[-1])
            bounds.append(np.eye(count) if term.kind == "l1" else np.ones((count, 1)))
            # The other terms are means over a scenario, where here they are sums.
            price = share * typical * (1 if term.kind == "l1" else problem.horizon)
            prices += [price] * bounds[-1].shape[1]
    # Each bound t has the rows signal − t ≤ 0 and −signal − t ≤ 0.
    root = np.sqrt(_CURVATURE * np.array(prices))
    on_t = -scipy.linalg.block_diag(*bounds) / root
    on_signals, own = np.vstack(rows), len(limits.signals)
    zeros = np.zeros(2 * (len(on_signals) - own))
    on_v, Phi = np.hsplit(np.vstack([on_signals, -on_signals[own:]]), [nv])
    first, free = np.hsplit(ahead.u[0] @ change, [nv])
    return Programme(
        f=np.concatenate([np.zeros(nv), prices / root]),
        A=np.hstack([on_v, np.vstack([on_t, on_t[own:]])]),
        Phi=Phi,
        low=np.maximum(np.append(limits.low, zeros - ABSENT), -ABSENT),
        high=np.minimum(np.append(limits.high, zeros), ABSENT),
        price=np.append(limits.price, zeros),
        give=np.append(limits.give, zeros),
        first=np.pad(first, ((0, 0), (0, len(prices)))),
        free=free,
    )


def _whitening(problem: Problem, base: Base, tuning: Tuning, signals: Array) -> Array:
    """Return the map from [v; s] to [c; shift; s] under which the quadratic cost is ½|v|²."""
    horizon, blend, stand_in = tuning.horizon, tuning.blend, np.hstack(problem.quadratic_weights)
    Gamma = _curvature(problem, base, stand_in, tuning.effort)
    lasting = tuning.lasting * np.eye(shifts(problem))
    H = 2 * scipy.linalg.block_diag(np.kron(np.eye(horizon), Gamma), lasting)
    nv, flat = len(H), signals.reshape(-1, signals.shape[2])
    own = sum(np.append(t.z, t.u) ** 2 for t in problem.norms.terms if t.kind == "l2")
    squares = (1 - blend) * (own / cost_unit(problem) - stand_in**2)
    # The quadratic part is ½ cᵀHc + cᵀF s, with the shift counted among the c.
    more, F = np.hsplit(2 * (flat[:, :nv].T * np.tile(squares, horizon)) @ flat, [nv])
    R = scipy.linalg.cholesky(H + more)
    change = np.eye(flat.shape[1])
    change[:nv] = scipy.linalg.solve_triangular(
        R, np.hstack([np.eye(nv), -scipy.linalg.solve_triangular(R, F, trans="T")])
    )
    return change


def _limits(problem: Problem, ahead: Prediction, tuning: Tuning, change: Array) -> _Rows:
    """Return the limits on the plan, and on its target, that v has an effect on."""
    nv, size = tuning.horizon * problem.model.nu + shifts(problem), problem.scales.u
    room, y_room = np.array(problem.room), _backed_off(problem, tuning.inset)
    y_size = np.maximum(np.where(np.isfinite(y_room), np.abs(y_room), 0).max(0), problem.scales.y)

    def rows(signals: Array, ends: Array, unit: Array, price: Array | float = 0.0) -> _Rows:
        limited = np.isfinite(ends).any(axis=0)
        scaled = (signals / unit[:, None])[:, limited].reshape(-1, len(change)) @ change
        moved = np.abs(scaled[:, :nv]).max(axis=1) > 1e-12
        low, high, charge = (
            np.tile(each[limited], len(signals))[moved] for each in (*ends / unit, price * unit)
        )
        # The square adds half the price for an excess as large as the whole room.
        give = np.divide(1, charge, out=np.zeros_like(charge), where=charge > 0)
        return _Rows(scaled[moved], low, high, charge, give)

    def target(signal: Array, ends: Array, unit: Array, give: float) -> _Rows:
        # In their natural unit these rows are so short that DAQP would take them for zero.
        found = rows(signal[None], ends, unit / np.sqrt(tuning.lasting))
        return found._replace(give=give * (found.signals[:, :nv] ** 2).sum(axis=1))

    groups = [
        rows(signal[part], share * ends, size)
        for signal, ends in ((ahead.u, room), (ahead.moves, np.array(problem.du_limits)))
        for part, share in ((np.s_[:1], 1), (np.s_[1:], 1 - tuning.reserve))
    ]
    prices = tuning.strictness * problem.prices / cost_unit(problem)
    groups.append(rows(ahead.y, y_room, y_size, prices))
    if problem.nr:
        held = room if problem.plant.stable else min(HOLDING, 1 - tuning.reserve) * room
        groups.append(target(ahead.u_end, held, size, _GIVE[0]))
        groups.append(target(ahead.y_end, y_room, y_size, _GIVE[1]))
    return _Rows(*map(np.concatenate, zip(*groups, strict=True)))


def _backed_off(problem: Problem, inset: float) -> Array:
    """Return the output limits that the MPC plans for, as deviations from rest."""
    room, asked = np.abs(problem.y_room), 0.0
    if problem.nr:
        asked = np.abs(problem.steady.y @ problem.steady.aim) @ problem.reference_size
    return np.array([[-1], [1]]) * np.maximum((1 - inset) * room, np.minimum(room, asked))


def _curvature(problem: Problem, base: Base, stand_in: Array, effort: float) -> Array:
    """Return Γ: what one departure from the LQ law costs over all time, in units of u's size."""
    model, size = problem.model, problem.scales.u
    on_z, on_u = np.split(stand_in, [model.nz])
    C = np.pad(on_z[:, None] * model.C1, ((0, model.nu), (0, 0)))
    D = np.vstack([on_z[:, None] * model.D12, np.diag(np.sqrt(on_u**2 + effort / size**2))])
    closed, seen = model.A - model.B2 @ base.K, C - D @ base.K
    P = scipy.linalg.solve_discrete_lyapunov(closed.T, seen.T @ seen, method="bilinear")
    return (D.T @ D + model.B2.T @ P @ model.B2) * np.outer(size, size)
