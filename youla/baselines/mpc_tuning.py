"""Choosing the MPC's observer, detuning and horizon."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.baselines.baseline import Baseline, unable
from youla.baselines.condensing import Tuning
from youla.baselines.family import BOX, GRID, MOVES, Family
from youla.baselines.lqg import Tuned, tuned_observers
from youla.baselines.mpc import Mpc, MpcController
from youla.baselines.objective import Objective
from youla.baselines.search import best_of, pattern_search

MPC = "MPC"
TOLERANCE = 0.005  # of the converged cost
_HORIZONS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80)
_MOST_MOVES = 160  # horizon × inputs
# LQG's knobs are followed by the logarithms of the blend, the strictness and the inset. With a
# blend of 1 the cost is LQG's quadratic one.
_BOX = np.append(BOX[0], [-4.0, -1.0, -4.0]), np.append(BOX[1], [0.0, 2.0, -0.25])
_USUAL = np.array([0.0, 0.0, -2.0])


def tune_mpc(objective: Objective, observers: list[Tuned] | None = None) -> Baseline:
    """Tune the MPC. The tuned `observers` are a start: it is their law while nothing saturates."""
    observers = tuned_observers(objective) if observers is None else observers
    if not observers:
        return unable(MPC)
    search = _Search(objective.linearised())
    starts = [
        Tuned(found.family, np.append(found.knobs, _USUAL), found.cost) for found in observers
    ]
    # Knobs that are tuned at a short horizon would make up for its shortness.
    problem = objective.problem
    if problem.nr or problem.rate_limited.any() or problem.y_limited.any():
        # LQG's knobs say little here. To plan a whole stop takes more time than to ride a clip.
        horizon = max(10, min(40, _MOST_MOVES // (4 * problem.plant.nu)))
    else:
        horizon = max(search.horizon(starts[0]), 16 if problem.limited.any() else 1)
    explored = [search.explore(start, horizon) for start in starts[:3]]
    least = min(found.cost for found in explored)
    near = [
        search.refine(found, horizon, (1.0,)) for found in explored if found.cost <= 1.3 * least
    ]
    # Only the last adjustments run on the nonlinear plant, which is slow. The observer's own knobs
    # have been adjusted there, so they get another chance.
    search = _Search(objective)
    best = min(
        [*near, starts[0]], key=lambda found: search.cost(found.family, horizon, found.knobs)
    )
    if search.cost(best.family, horizon, best.knobs) == np.inf:
        return unable(MPC)
    best = search.refine(best, search.horizon(best), (0.5, 0.25))
    law = _build(best.family, best.knobs, search.horizon(best, thorough=True))
    settings = {"horizon": law.horizon, **best.family.settings(best.knobs)}
    if not search.quadratic:
        settings["blend"] = float(10 ** best.knobs[3])
    if problem.y_limited.any():
        settings |= dict(zip(("strictness", "inset"), (10 ** best.knobs[4:]).tolist(), strict=True))
    return Baseline(MPC, law, MpcController(law), settings)


class _Search:
    """The stages of the search, on one objective."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.quadratic = all(term.kind == "l2" for term in objective.problem.norms.terms)
        self.soft = bool(objective.problem.y_limited.any())

    def cost(self, family: Family, horizon: int, knobs: Array, enough: float = np.inf) -> float:
        objective, linear = self.objective, family.law(knobs)
        if linear is None or not objective.stabilises(linear):
            return np.inf
        try:
            law = _build(family, knobs, horizon)
        except np.linalg.LinAlgError:
            return np.inf
        found = objective.cost(law, enough)
        return found if found >= enough or not knobs[3] or objective.settles(law) else np.inf

    def explore(self, start: Tuned, horizon: int) -> Tuned:
        """Look far from LQG's knobs, which were detuned to survive the clip that MPC plans for."""
        trial = partial(self.cost, start.family, horizon)
        efforts = (np.append(effort, start.knobs[1:]) for effort in range(-10, 4, 2))
        fierce = (np.append(knobs, _USUAL) for knobs in GRID if knobs[0] < 0 and not knobs[2])
        knobs, cost = best_of(trial, [start.knobs, *efforts, *fierce])
        if not self.quadratic:
            knobs, cost = best_of(trial, _along(knobs, 3, (0, -0.25, -1, -3)))
        if self.soft:
            knobs, cost = best_of(trial, _along(knobs, 5, (-2, -1.5, -1, -0.5)))
        return Tuned(start.family, knobs, cost)

    def refine(self, start: Tuned, horizon: int, strides: tuple[float, ...]) -> Tuned:
        trial = partial(self.cost, start.family, horizon)
        own = np.diag([1.0, 1.0, 0.5])[[not self.quadratic, self.soft, self.soft]]
        moves = scipy.linalg.block_diag(MOVES, own)
        return Tuned(start.family, *pattern_search(trial, start.knobs, moves, _BOX, strides))

    def horizon(self, tuned: Tuned, thorough: bool = False) -> int:
        cost = partial(self.cost, tuned.family, knobs=tuned.knobs)
        return shortest_horizon(cost, self.objective.problem.plant.nu, thorough)


def shortest_horizon(cost: Callable[[int], float], inputs: int, thorough: bool = True) -> int:
    """Return the shortest horizon whose cost is within 0.5% of the converged one.

    The cost need not fall as the horizon grows. It can stay level until the plan reaches a slow
    mode, and rise once it looks beyond the disturbance's next change. So the converged cost is the
    least over doublings up to the longest horizon, or, unless `thorough`, up to the first that
    gains nothing.
    """
    cost = cache(cost)
    horizons = [n for n in _HORIZONS if n * inputs <= _MOST_MOVES or n <= 10]
    # Short horizons can all be equally bad, so start at 10.
    converged = cost(10)
    for n in sorted({n for n in (20, 40, horizons[-1]) if 10 < n <= horizons[-1]}):
        level = converged <= (1 + TOLERANCE / 2) * cost(n) < np.inf
        converged = min(converged, cost(n))
        if level and not thorough:
            break
    return next(n for n in horizons if cost(n) <= (1 + TOLERANCE) * converged)


def _along(knobs: Array, which: int, values: tuple[float, ...]) -> list[Array]:
    return [np.where(np.arange(len(knobs)) == which, value, knobs) for value in values]


def _build(family: Family, knobs: Array, horizon: int) -> Mpc:
    base = family.base(knobs)
    assert base is not None
    return Mpc(family.problem, base, Tuning(horizon, *10 ** knobs[[0, 3, 4, 5]]))
