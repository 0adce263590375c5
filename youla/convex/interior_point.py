"""A primal-dual interior-point method, with Mehrotra's and Gondzio's correctors.

It minimises ½xᵀHx + cᵀx subject to Gx + s = h and s ≥ 0. With multipliers λ ≥ 0, it follows

    Hx + c + Gᵀλ = 0,    Gx + s = h,    s∘λ = μw

towards μ = 0, from a point that need not be feasible. With equal weights w, the many rows that will
end up slack push the path against the few that matter, and the steps shorten as the samples grow.
So part of w goes by leverage, and the slack rows are screened out once they can be told apart.
"""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from youla.convex.iterate import Iterate, Point, Step
from youla.convex.newton import NewtonSystem
from youla.convex.presolve import Reduced, reduce
from youla.convex.program import Program, Solution
from youla.convex.readout import Residuals
from youla.convex.screening import Screen, choose
from youla.errors import Error, SolverError

TOLERANCE = 1e-8
ACCEPTABLE = 1e-6  # the residuals at which a solve that stalls still counts
MAX_ITERATIONS = 200
CENTRING_ROUNDS = 3  # with fewer, the iterations grow faster with the number of samples
CAUTIOUS_AFTER = 50  # iterations; unequal primal and dual steps are faster, but can cycle on a QP

# B is tall with this many rows, in all and for each column. Otherwise w = 1, and all rows stay.
TALL_ROWS, TALL_RATIO = 3000, 20
BY_LEVERAGE = 0.5  # the share of w
FIRST_SCREEN = 0.15  # the residuals at which rows are first screened
NEXT_SCREEN = 0.1  # the factor by which the gap must fall before they are screened again
KEPT = 0.25  # the rows that a screen keeps, for each row of B
WORTHWHILE = 0.7  # the share of B that may remain, if a screen is to save time
REPAIRS = 2  # of a screen that dropped an active row, before the iterations on all rows resume
RETREAT = 0.1  # the share of the way back to where the screen began, from which a repair starts

logger = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    point: Point  # with x = (v, a, η)
    objective: float
    residuals: Residuals


@dataclass
class _Run:
    """What a solve shares with those of its screened programs."""

    iterations: int = 0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))


def solve_structured(program: Program) -> Solution:
    """The optimum of a normalised linear or quadratic program."""
    problem, run = reduce(program), _Run()
    s = np.maximum(problem.h, 0) + 0.3
    start = Point(np.zeros(len(problem.c) + len(problem.q)), s, 1 / s)
    point, objective, residuals = _follow_path(problem, start, FIRST_SCREEN, run)
    theta = problem.theta + problem.T @ point.x[len(problem.c) :]
    return Solution(theta, objective, run.iterations, residuals)


def _follow_path(problem: Reduced, start: Point, screen_at: float, run: _Run) -> _Outcome:
    """Iterate from `start` to the optimum. Screen once the residuals are below `screen_at`."""
    system = NewtonSystem(problem)
    point = start._replace(x=start.x[system.order])
    best, best_at = _Outcome(start, np.inf, Residuals(np.inf, np.inf, np.inf)), 0
    is_tall = min(len(problem.B), len(problem.h)) > max(TALL_ROWS, TALL_RATIO * len(problem.q))
    w, spread = np.ones(len(problem.h)), np.zeros(len(problem.h))

    for iteration in range(MAX_ITERATIONS):
        # Stop at the optimum, or when rounding has ended the progress towards it.
        here = Iterate.at(point, problem, system)
        error, gap = max(here.residuals), here.residuals.gap
        logger.debug("%3d  %.9e  %.1e %.1e %.1e", run.iterations, here.objective, *here.residuals)
        if error < max(best.residuals):
            best, best_at = _outcome(here), iteration
        stalled = max(best.residuals) < ACCEPTABLE and iteration > best_at + 2
        stalled |= (point.s * point.lam).min(initial=1) < 1e-40
        if error < TOLERANCE or stalled or not np.isfinite(sum(here.residuals)):
            break
        here.refuse_if_diverging(problem)

        # One factorisation serves the leverages and all the directions of the step.
        system.factor(here.weights)
        if is_tall and (variances := system.variances(run.rng)).any():
            # Average over iterations, since the estimates are noisy, and leverage reacts to w.
            leverages = here.weights * variances
            w = (w + 1 - BY_LEVERAGE + BY_LEVERAGE * leverages / leverages.mean()) / 2
            spread = (spread + variances / variances.mean()) / 2
            if iteration >= 2 and ACCEPTABLE < error < screen_at:
                screen_at = NEXT_SCREEN * gap
                if found := _screened(problem, here, spread / point.s**2, screen_at, run):
                    return found
        point = _next_point(here, w, equal=iteration > CAUTIOUS_AFTER)
        run.iterations += 1

    if not max(best.residuals) < ACCEPTABLE:
        raise SolverError(
            f"The structured solver stalled after {run.iterations} iterations, with residuals of "
            f'{max(best.residuals):.0e}. Raise the regulariser, or use solver="auto".'
        )
    return best


def _screened(
    problem: Reduced, here: Iterate, risk: np.ndarray, screen_at: float, run: _Run
) -> _Outcome | None:
    """The optimum, found on the rows most at risk of being active and checked on all, or None."""
    start, count = _outcome(here).point, int(KEPT * min(len(problem.B), len(risk)))
    keep, restart = choose(problem, start, risk, count), start
    for _ in range(1 + REPAIRS):
        screen = Screen(problem, keep)
        if screen.linked > WORTHWHILE * len(problem.B):
            break
        logger.debug("Keeping %d of %d rows of B.", screen.linked, len(problem.B))
        try:
            inner = _follow_path(screen.problem(), screen.restrict(restart), screen_at, run)
        except Error:
            break  # a relaxation can be unbounded, so only the whole program gives verdicts
        x, s, lam = screen.lift(inner.point)
        if s.min() > -TOLERANCE:
            point = Point(x[here.system.order], np.maximum(s, 1e-30), lam)
            found = _outcome(Iterate.at(point, problem, here.system))
            return found if max(found.residuals) < ACCEPTABLE else None
        logger.debug("That breaks %d rows.", np.count_nonzero(s < -TOLERANCE))
        # Bring back the broken rows, and those that came much closer to breaking.
        keep |= s < 0.2 * start.s
        # Resume a little way back towards the start, where the point is interior again.
        mended = x, np.maximum(s, 0), lam
        restart = Point(*(b + RETREAT * (a - b) for a, b in zip(start, mended, strict=True)))
    return None


def _next_point(here: Iterate, w: np.ndarray, equal: bool) -> Point:
    """One step along the path with weights w, whose mean is 1."""
    point = here.point

    # Predict: how far would μ fall on the way straight to the optimum?
    products = point.s * point.lam
    step = here.direction(-products)
    mu = products.sum() / max(len(products), 1)
    reached = _products(point, step, step.primal_length, step.dual_length)
    target = w * (mu * min((reached.mean() / mu) ** 3, 0.2) if mu else 0.0)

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
    fraction = 1 - max(np.clip(max(here.residuals), 1e-3, 0.04), 0.2 * (1 - shortest))
    return _advance(point, step, fraction, equal)


def _outcome(here: Iterate) -> _Outcome:
    x = np.empty_like(here.point.x)
    x[here.system.order] = here.point.x
    return _Outcome(here.point._replace(x=x), here.objective, here.residuals)


def _products(point: Point, step: Step, primal: float, dual: float) -> np.ndarray:
    """s∘λ after moving by these lengths."""
    return (point.s + primal * step.s) * (point.lam + dual * step.lam)


def _advance(point: Point, step: Step, fraction: float, equal: bool) -> Point:
    """Move this fraction of the way to the boundary."""
    primal, dual = fraction * step.primal_length, fraction * step.dual_length
    if equal:
        primal = dual = min(primal, dual)
    return Point(point.x + primal * step.x, point.s + primal * step.s, point.lam + dual * step.lam)
