"""A point of the interior-point method: its residuals, and the Newton steps from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from youla.convex.newton import NewtonSystem
from youla.convex.presolve import Reduced
from youla.convex.program import blamed, infeasible, unbounded
from youla.convex.readout import Residuals

# A proximal term on λ. It caps the weights, and keeps λ finite where the constraints leave no
# interior, as u ≤ 0 and u ≥ 0 do. It alters the steps, and not the optimum.
PROXIMAL = 1e-12


class Point(NamedTuple):
    x: np.ndarray
    s: np.ndarray
    lam: np.ndarray


class Step(NamedTuple):
    """A direction, and how much of it, up to all, keeps s and λ positive."""

    x: np.ndarray
    s: np.ndarray
    lam: np.ndarray
    primal_length: float
    dual_length: float


@dataclass(frozen=True, eq=False)
class Iterate:
    """A point, with what it leaves of the optimality conditions."""

    point: Point
    system: NewtonSystem
    objective: float
    gradient: np.ndarray  # Hx + c
    primal: np.ndarray  # Gx + s − h
    dual: np.ndarray  # Hx + c + Gᵀλ
    residuals: Residuals
    weights: np.ndarray  # about λ/s

    @classmethod
    def at(cls, point: Point, problem: Reduced, system: NewtonSystem) -> "Iterate":
        x, s, lam = point
        gradient = system.hessian_times(x) + system.c
        objective = x @ (gradient + system.c) / 2 + problem.constant
        primal = system.G @ x + s - problem.h
        dual = system.project(gradient + system.Gt @ lam)
        gap = s @ lam + abs(lam @ primal) + abs(x @ dual)
        # What screening folded into the cost must not loosen the tolerance.
        slope = max(
            _largest(gradient[: system.eta.start]), _largest(gradient[system.eta] - problem.folded)
        )
        residuals = Residuals(
            primal=_largest(primal / (1 + s)),
            dual=_largest(dual) / max(slope, _largest(lam), 1),
            gap=float(gap / max(abs(objective), 1e-6 * max(len(s), 1))),
        )
        weights = lam / (s + PROXIMAL * lam)
        return cls(point, system, objective, gradient, primal, dual, residuals, weights)

    def direction(self, change: np.ndarray) -> Step:
        """The Newton step that removes both residuals, and alters s∘λ by `change`."""
        return self._step(*self._solve(self.dual, self.primal, change))

    def refined(self, step: Step) -> Step:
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
    ) -> Point:
        """H·dx + Gᵀdλ = −dual,  G·dx + ds = PROXIMAL·dλ − primal,  λ∘ds + s∘dλ = change."""
        system = self.system
        dlam = self.weights * (change / self.point.lam + primal)
        dx = system.solve(-dual - system.Gt @ dlam)
        Gdx = system.G @ dx
        dlam += self.weights * Gdx
        return Point(dx, PROXIMAL * dlam - primal - Gdx, dlam)

    def _step(self, dx: np.ndarray, ds: np.ndarray, dlam: np.ndarray) -> Step:
        primal = -1 / (ds / self.point.s).min(initial=-1)
        dual = -1 / (dlam / self.point.lam).min(initial=-1)
        return Step(dx, ds, dlam, primal, dual)


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0))
