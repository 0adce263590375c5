"""A primal-dual interior-point method, with Mehrotra's and Gondzio's correctors.

It minimises ½xᵀHx + cᵀx subject to Gx + s = h and s ≥ 0. With multipliers λ ≥ 0, it follows

    Hx + c + Gᵀλ = 0,    Gx + s = h,    s∘λ = μ

towards μ = 0, from a point that need not be feasible.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from youla.convex.newton import NewtonSystem
from youla.convex.presolve import Reduced, reduce
from youla.convex.program import Program, Solution, blamed, infeasible, unbounded
from youla.convex.readout import Residuals
from youla.errors import SolverError

TOLERANCE = 1e-8
ACCEPTABLE = 1e-6  # the residuals at which a solve that stalls still counts
MAX_ITERATIONS = 200
CENTRING_ROUNDS = 3  # with fewer, the iterations grow faster with the number of samples
CAUTIOUS_AFTER = 50  # iterations; unequal primal and dual steps are faster, but can cycle on a QP
# A proximal term on λ. It caps the weights, and keeps λ finite where the constraints leave no
# interior, as u ≤ 0 and u ≥ 0 do. It alters the steps, and not the optimum.
PROXIMAL = 1e-12

logger = logging.getLogger(__name__)


class _Point(NamedTuple):
    x: np.ndarray
    s: np.ndarray
    lam: np.ndarray


class _Step(NamedTuple):
    """A direction, and how much of it, up to all, keeps s and λ positive."""

    x: np.ndarray
    s: np.ndarray
    lam: np.ndarray
    primal_length: float
    dual_length: float


def solve_structured(program: Program) -> Solution:
    """The optimum of a normalised linear or quadratic program."""
    problem = reduce(program)
    system = NewtonSystem(problem)
    s = np.maximum(problem.h, 0) + 0.3
    point = _Point(np.zeros(len(system.c)), s, 1 / s)
    best = Solution(problem.theta, np.inf, 0, Residuals(np.inf, np.inf, np.inf))

    for iteration in range(MAX_ITERATIONS):
        # Stop at the optimum, or when rounding has ended the progress towards it.
        here = _Iterate.at(point, problem, system)
        error = max(here.residuals)
        logger.debug("%3d  %.9e  %.1e %.1e %.1e", iteration, here.objective, *here.residuals)
        if error < max(best.residuals):
            theta = problem.theta + problem.T @ point.x[system.eta]
            best = Solution(theta, here.objective, iteration, here.residuals)
        stalled = max(best.residuals) < ACCEPTABLE and iteration > best.iterations + 2
        stalled |= (point.s * point.lam).min(initial=1) < 1e-40
        if error < TOLERANCE or stalled or not np.isfinite(sum(here.residuals)):
            break
        here.refuse_if_diverging(problem)

        # One factorisation serves all the directions below.
        system.factor(here.weights)

        # Predict: how far would μ fall on the way straight to the optimum?
        products = point.s * point.lam
        step = here.direction(-products)
        mu = products.sum() / max(len(products), 1)
        reached = _products(point, step, step.primal_length, step.dual_length)
        target = mu * min((reached.mean() / mu) ** 3, 0.2) if mu else 0.0

        # Correct for the curvature of s∘λ, unless the prediction was too short to measure it.
        trust = min(1, 3 * np.sqrt(step.primal_length * step.dual_length))
        change = target - products - trust * step.s * step.lam
        step = here.direction(change)

        # Centre the pairs that block a longer step.
        for _ in range(CENTRING_ROUNDS):
            lengths = np.array([step.primal_length, step.dual_length])
            if lengths.min() > 0.8:
                break
            reached = _products(point, step, *np.minimum(1.5 * lengths + 0.2, 1))
            change += np.maximum(np.clip(reached, target / 10, target * 10) - reached, -target * 10)
            centred = here.direction(change)
            if centred.primal_length + centred.dual_length < 1.01 * lengths.sum():
                break
            step = centred

        # Late on, the weights are far apart, and rounding can hold the dual residual back.
        if mu < 1e-4 and here.residuals.dual > min(mu, here.residuals.gap) / 30:
            step = here.refined(step)

        # Stop short of the boundary: the further, the shorter the step and the larger the error.
        shortest = min(step.primal_length, step.dual_length)
        fraction = 1 - max(np.clip(error, 1e-3, 0.04), 0.2 * (1 - shortest))
        point = _advance(point, step, fraction, equal=iteration > CAUTIOUS_AFTER)

    if not max(best.residuals) < ACCEPTABLE:
        raise SolverError(
            f"The structured solver stalled after {iteration} iterations, with residuals of "
            f'{max(best.residuals):.0e}. Raise the regulariser, or use solver="auto".'
        )
    return best


@dataclass(frozen=True, eq=False)
class _Iterate:
    """A point, with what it leaves of the optimality conditions."""

    point: _Point
    system: NewtonSystem
    objective: float
    gradient: np.ndarray  # Hx + c
    primal: np.ndarray  # Gx + s − h
    dual: np.ndarray  # Hx + c + Gᵀλ
    residuals: Residuals
    weights: np.ndarray  # about λ/s

    @classmethod
    def at(cls, point: _Point, problem: Reduced, system: NewtonSystem) -> "_Iterate":
        x, s, lam = point
        gradient = system.hessian_times(x) + system.c
        objective = x @ (gradient + system.c) / 2 + problem.constant
        primal = system.G @ x + s - problem.h
        dual = system.project(gradient + system.Gt @ lam)
        gap = s @ lam + abs(lam @ primal) + abs(x @ dual)
        residuals = Residuals(
            primal=_largest(primal / (1 + s)),
            dual=_largest(dual) / max(_largest(gradient), _largest(lam), 1),
            gap=float(gap / max(abs(objective), 1e-6 * max(len(s), 1))),
        )
        weights = lam / (s + PROXIMAL * lam)
        return cls(point, system, objective, gradient, primal, dual, residuals, weights)

    def direction(self, change: np.ndarray) -> _Step:
        """The Newton step that removes both residuals, and alters s∘λ by `change`."""
        return self._step(*self._solve(self.dual, self.primal, change))

    def refined(self, step: _Step) -> _Step:
        """One round of iterative refinement. Only the dual equation is not met by construction."""
        missed = self.dual + self.system.hessian_times(step.x) + self.system.Gt @ step.lam
        dx, ds, dlam = self._solve(missed, 0.0, 0.0)
        return self._step(step.x + dx, step.s + ds, step.lam + dlam)

    def refuse_if_diverging(self, problem: Reduced) -> None:
        """Raise if λ has become a proof that nothing is feasible, or x a ray of falling cost."""
        (x, _, lam), system = self.point, self.system
        if (margin := -problem.h @ lam) > 100 * len(lam):
            # Farkas: every feasible point has ‖x‖₁ ≥ margin/‖Gᵀλ‖∞, in units where 1 is typical.
            # Once λ is huge, rounding stops that bound from growing, and less must do.
            far = np.clip(1e14 / lam.max(), 1e4, 1e7)
            if margin > far * _largest(system.project(system.Gt @ lam)):
                culprits = blamed(problem.owner, system.G, lam)
                raise infeasible(np.union1d(culprits, problem.equalities))
        if (size := _largest(x)) > 1e8 and (fall := -system.c @ x) > 0:
            curvature = x @ (self.gradient - system.c)
            if (system.G @ x).max(initial=0) < 1e-8 * size and curvature < 1e-8 * fall:
                raise unbounded()

    def _solve(
        self, dual: np.ndarray, primal: np.ndarray | float, change: np.ndarray | float
    ) -> _Point:
        """H·dx + Gᵀdλ = −dual,  G·dx + ds = PROXIMAL·dλ − primal,  λ∘ds + s∘dλ = change."""
        system = self.system
        dlam = self.weights * (change / self.point.lam + primal)
        dx = system.solve(-dual - system.Gt @ dlam)
        Gdx = system.G @ dx
        dlam += self.weights * Gdx
        return _Point(dx, PROXIMAL * dlam - primal - Gdx, dlam)

    def _step(self, dx: np.ndarray, ds: np.ndarray, dlam: np.ndarray) -> _Step:
        primal = -1 / (ds / self.point.s).min(initial=-1)
        dual = -1 / (dlam / self.point.lam).min(initial=-1)
        return _Step(dx, ds, dlam, primal, dual)


def _products(point: _Point, step: _Step, primal: float, dual: float) -> np.ndarray:
    """s∘λ after moving by these lengths."""
    return (point.s + primal * step.s) * (point.lam + dual * step.lam)


def _advance(point: _Point, step: _Step, fraction: float, equal: bool) -> _Point:
    """Move this fraction of the way to the boundary."""
    primal, dual = fraction * step.primal_length, fraction * step.dual_length
    if equal:
        primal = dual = min(primal, dual)
    return _Point(point.x + primal * step.x, point.s + primal * step.s, point.lam + dual * step.lam)


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0))
