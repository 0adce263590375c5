"""A primal-dual interior-point method, with Mehrotra's predictor and corrector.

It minimises ½xᵀHx + cᵀx subject to Gx + s = h and s ≥ 0. With multipliers λ ≥ 0, it follows

    Hx + c + Gᵀλ = 0,    Gx + s = h,    s∘λ = μ

towards μ = 0, from a point that need not be feasible.
"""

import logging
from typing import NamedTuple

import numpy as np

from youla.convex.newton import NewtonSystem
from youla.convex.presolve import Reduced, reduce
from youla.convex.program import Program, Solution, blamed, infeasible, unbounded
from youla.convex.readout import Residuals
from youla.errors import SolverError

TOLERANCE = 1e-8
ACCEPTABLE = 1e-7  # the residuals at which a solve that stalls still counts
MAX_ITERATIONS = 150
PATIENCE = 25  # iterations without a new best point

logger = logging.getLogger(__name__)


class _Point(NamedTuple):
    """An iterate, or a step."""

    x: np.ndarray
    s: np.ndarray
    lam: np.ndarray

    def moved(self, step: "_Point", length: float = 1.0) -> "_Point":
        return _Point(*(mine + length * its for mine, its in zip(self, step, strict=True)))


def solve_structured(program: Program) -> Solution:
    """The optimum of a normalised linear or quadratic program."""
    problem = reduce(program)
    system = NewtonSystem(problem)
    h, m = problem.h, max(len(problem.h), 1)
    s = np.maximum(h, 0) + 1
    point = _Point(np.zeros(len(system.c)), s, 1 / s)
    best = None

    for iteration in range(MAX_ITERATIONS):
        x, s, lam = point
        Hx = system.hessian_times(x)
        primal = system.G @ x + s - h
        gradient = Hx + system.c
        dual = system.project(gradient + system.Gt @ lam)
        objective = x @ (Hx / 2 + system.c) + problem.constant
        residuals = Residuals(
            primal=_largest(primal) / max(_largest(x), 1),
            dual=_largest(dual) / max(_largest(gradient), _largest(lam), 1),
            gap=float(s @ lam + abs(lam @ primal) + abs(x @ dual)) / max(abs(objective), 1e-6 * m),
        )
        logger.debug("%3d  objective %.9e  %.1e %.1e %.1e", iteration, objective, *residuals)
        if best is None or max(residuals) < max(best.residuals):
            theta = problem.theta + problem.T @ x[system.eta]
            best = Solution(theta, objective, iteration, residuals)
        if max(residuals) < TOLERANCE or not np.isfinite(objective):
            break
        if max(best.residuals) < ACCEPTABLE and iteration > best.iterations + 2:
            break
        _refuse_if_diverging(problem, system, point, gradient, dual)

        try:
            system.factor(lam / s)
        except FloatingPointError:
            break
        mu = s @ lam / m

        predictor = _direction(system, point, primal, dual, -s * lam)
        length = _longest(point, predictor)
        length = min(length, 1)
        reached = (s + length * predictor.s) @ (lam + length * predictor.lam) / m
        target = mu * (reached / mu) ** 3 if mu else 0.0

        step = _direction(
            system, point, primal, dual, target - s * lam - predictor.s * predictor.lam
        )
        if max(residuals) < 1e-3:
            error = system.project(dual + system.hessian_times(step.x) + system.Gt @ step.lam)
            step = step.moved(_direction(system, point, 0 * s, error, 0 * s))
        point = point.moved(step, min(1, 0.99 * _longest(point, step)))

    assert best is not None
    if not max(best.residuals) < ACCEPTABLE:
        raise SolverError(
            f"The structured solver stalled after {iteration} iterations, with residuals of "
            f'{max(best.residuals):.0e}. Raise the regulariser, or use solver="auto".'
        )
    return best


def _direction(
    system: NewtonSystem, point: _Point, primal: np.ndarray, dual: np.ndarray, change: np.ndarray
) -> _Point:
    """The Newton step that removes both residuals, and alters s∘λ by `change`."""
    _, s, lam = point
    dx = system.solve(-dual - system.Gt @ ((change + lam * primal) / s))
    ds = -primal - system.G @ dx
    return _Point(dx, ds, (change - lam * ds) / s)


def _longest(point: _Point, step: _Point) -> float:
    """How far along the step s and λ stay positive."""
    return 1 / -min((step.s / point.s).min(initial=-1e-9), (step.lam / point.lam).min(initial=0))


def _refuse_if_diverging(
    problem: Reduced, system: NewtonSystem, point: _Point, gradient: np.ndarray, dual: np.ndarray
) -> None:
    """Raise if λ has become a proof that nothing is feasible, or x a ray of falling cost."""
    x, _, lam = point
    if _largest(dual) + _largest(gradient) < -1e-7 * problem.h @ lam:
        raise infeasible(np.union1d(blamed(problem.owner, lam), problem.equalities))
    if _largest(x) > 1e8 and (fall := -system.c @ x) > 0:
        size = _largest(x)
        if (system.G @ x).max(initial=0) < 1e-8 * size and x @ (gradient - system.c) < 1e-8 * fall:
            raise unbounded()


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0))
