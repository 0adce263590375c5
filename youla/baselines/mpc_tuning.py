"""Choosing the MPC's observer, detuning and horizon."""

from collections.abc import Callable, Iterable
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
from youla.model.problem import Problem

MPC = "MPC"
TOLERANCE = 0.005  # of the converged cost
_HORIZONS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80)
_MOST_MOVES = 160  # horizon × inputs
# LQG's knobs are followed by the logarithms of these fields of `Tuning`. With a blend of 1 the cost
# is LQG's quadratic one.
_OWN = ("blend", "strictness", "inset", "reserve")
_BOX = np.append(BOX[0], [-4, -1, -4, -1]), np.append(BOX[1], [0, 2, -0.25, -0.25])
# With too little reserve, a search would only find that every keen law is lost.
_USUAL = np.array([0.0, 0.0, -2.0, -0.4])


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
    near = [_secured(objective, found, horizon) for found in near]
    best = min(
        [*near, starts[0]], key=lambda found: search.cost(found.family, horizon, found.knobs)
    )
    if search.cost(best.family, horizon, best.knobs) == np.inf:
        return unable(MPC)
    best = search.refine(best, search.horizon(best), (0.5, 0.25))
    horizon = search.horizon(best, thorough=True)
    if _reserves(problem):
        # The cost that chose the horizon has few of the runs that a short one loses.
        horizon = max(horizon, *(_Search(each).horizon(best) for each in objective.stresses()))
        best = _secured(objective, best, horizon)
    law = _build(best.family, best.knobs, horizon)
    own = zip(_OWN, (10 ** best.knobs[3:]).tolist(), search.free, strict=True)
    settings = {"horizon": horizon, **best.family.settings(best.knobs)}
    settings |= {name: value for name, value, free in own if free}
    return Baseline(MPC, law, MpcController(law), settings)


class _Search:
    """The stages of the search, on one objective."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.quadratic = all(term.kind == "l2" for term in objective.problem.norms.terms)
        self.soft = bool(objective.problem.y_limited.any())
        self.free = [not self.quadratic, self.soft, self.soft, _reserves(objective.problem)]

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
        own = np.diag([1.0, 1.0, 0.5, 0.0])[[*self.free[:3], False]]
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


def _secured(objective: Objective, tuned: Tuned, horizon: int) -> Tuned:
    """Return the knobs with the least reserve at which no run is lost that more would save.

    It is no knob of the search, which would take it to where the next scenario is lost.
    """
    [knobs] = _along(tuned.knobs, 6, [_BOX[0][6]])
    for stress in objective.stresses() if _reserves(objective.problem) else []:
        cost = partial(_Search(stress).cost, tuned.family, horizon)
        choices = _along(knobs, 6, np.log10(np.linspace(10 ** knobs[6], 10 ** _BOX[1][6], 7)))
        # A lost run is charged so much that one of them doubles the mean.
        enough = 2 * cost(choices[-1])
        knobs = next((each for each in choices if cost(each, enough) < enough), knobs)
    return Tuned(tuned.family, knobs, tuned.cost)


def _reserves(problem: Problem) -> bool:
    """Whether a plan can itself lead the plant to where its limited input loses it."""
    limited = (problem.limited | problem.rate_limited).any()
    return bool(problem.nr and limited and problem.can_run_away and not problem.plant.stable)


def _along(knobs: Array, which: int, values: Iterable[float]) -> list[Array]:
    return [np.where(np.arange(len(knobs)) == which, value, knobs) for value in values]


def _build(family: Family, knobs: Array, horizon: int) -> Mpc:
    base = family.base(knobs)
    assert base is not None
    effort, blend, strictness, inset, reserve = 10 ** np.delete(knobs, [1, 2])
    tuning = Tuning(
        horizon, effort, blend, strictness, inset, reserve=reserve * _reserves(family.problem)
    )
    return Mpc(family.problem, base, tuning)
