"""Tuning the PID: fit it to LQG laws for a start, then search every gain by simulation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, logit

from ren.explicit import Array
from youla.baselines import unsaturated
from youla.baselines.baseline import Baseline, explicit, unable
from youla.baselines.family import GRID, Family
from youla.baselines.objective import Objective
from youla.baselines.pairing import Pairing, pairings
from youla.baselines.pid import Pid, actions
from youla.baselines.search import evolve
from youla.model.problem import Problem
from youla.proof.feedforward import feedback_part
from youla.synthesis.lqg import disturbance_models

PID = "PID"
_Z = np.exp(1j * np.geomspace(2e-3, np.pi, 48))
_POLES = (0.05, 0.6)
# Unstable laws rank behind every stable one, by their largest pole.
_UNSTABLE = 1e200


@dataclass(frozen=True, eq=False)
class _Start:
    """A PID to search from. A gain is `unit`·sinh of its knob, so it can change sign."""

    pairing: Pairing
    unit: Array
    knobs: Array

    def pid(self, knobs: Array) -> Pid:
        cuts = self.unit.size + np.cumsum([0, self.unit.shape[1], 1])
        gains, pole, tracking, set_point = np.split(np.clip(knobs, -20, 20), cuts)
        gains = self.unit * np.sinh(gains).reshape(self.unit.shape)
        pid = Pid(self.pairing, gains, expit(2 * pole), float(expit(2 * tracking[0])))
        if not len(set_point):
            return pid
        return replace(pid, weight=0.5 + set_point[1:] / 2, lag=float(expit(2 * set_point[0])))


def tune_pid(objective: Objective, rng: Generator) -> Baseline:
    """Tune PID loops: paired, cascaded where there are more readings than inputs, or decoupled."""
    problem, linear = objective.problem, objective.linearised()

    def cost(judge: Objective, start: _Start, knobs: Array, enough: float = np.inf) -> float:
        law = start.pid(knobs).law(problem)
        if not judge.stabilises(law):
            return _UNSTABLE * judge.radius(law)
        return min(judge.cost(law, enough), _UNSTABLE / 2)

    def search(judge: Objective, start: _Start, spread: float, rounds: int) -> tuple[float, _Start]:
        knobs, least = evolve(lambda *at: cost(judge, start, *at), start.knobs, spread, rounds, rng)
        return least, _Start(start.pairing, start.unit, knobs)

    references = list(_references(objective))
    found, by_cost = [], itemgetter(0)
    for pairing in pairings(problem) if references else []:
        fits = (_fit(problem, pairing, *loop, pole) for loop in references for pole in _POLES)
        found.append(search(linear, min(fits, key=lambda s: cost(linear, s, s.knobs)), 0.5, 25))
    if not found:
        return unable(PID)
    # So short a search can rank the pairings wrongly, so the best two go on.
    if len(found) > 1:
        found = [search(linear, start, 0.5, 45) for _, start in sorted(found, key=by_cost)[:2]]
    least, best = search(linear, min(found, key=by_cost)[1], 0.3, 120)
    if least < _UNSTABLE and linear.plant is not objective.plant:
        least, best = search(objective, best, 0.1, 12)
    if not least < _UNSTABLE / 2:
        return unable(PID)
    pid = best.pid(best.knobs)
    return explicit(PID, problem, pid.law(problem), _settings(problem, pid))


def _references(objective: Objective) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield the responses of y and u to an upset at the inputs, under LQG from gentle to fierce."""
    problem, model = objective.problem, objective.problem.model
    G = unsaturated.transfer(model.A, model.B2, model.C2, model.D22, _Z)
    family = Family(problem, disturbance_models(problem, objective.scenarios.d)[-1], 0)
    for knobs in GRID:
        if law := family.law(knobs):
            C = unsaturated.transfer(*unsaturated.matrices(feedback_part(law, model.ny)[0]), _Z)
            y = G @ np.linalg.solve(np.eye(model.nu) - C @ G, np.diag(problem.scales.u)[None])
            yield y, C @ y


def _fit(problem: Problem, pairing: Pairing, y: NDArray, u: NDArray, pole: float) -> _Start:
    """Return the PID whose answer to the responses `y` is nearest to `u`, by least squares."""
    ny = y.shape[1]
    wanted = -np.linalg.pinv(pairing.mixer) @ u
    # Axes: action, reading, (frequency, upset).
    terms = np.einsum("fa,fju->ajfu", actions(_Z, pole), y).reshape(3, ny, -1)
    size = np.abs(terms).max(axis=2)
    # A gain of `unit` changes its loop by 2%. A reading that no input moves has no natural gain.
    unit = 0.02 * np.abs(wanted).max() / np.where(size > 0, size, np.inf)
    unit[1] *= pairing.integrated(problem.tracked)
    gains = np.zeros((3, ny))
    for loop in np.unique(pairing.loop):
        own = pairing.loop == loop
        regressors = (terms * unit[:, :, None])[:, own].reshape(3 * own.sum(), -1).T
        target = wanted[:, loop].ravel()
        # The ridge settles terms that say the same, as a position's slope and a velocity do.
        gram = (regressors.conj().T @ regressors).real
        gram += 1e-6 * (np.trace(gram) or 1.0) * np.eye(len(gram))
        gains[:, own] = np.linalg.solve(gram, (regressors.conj().T @ target).real).reshape(3, -1)
    # The anti-windup share, and then any set-point filter and weights, start halfway.
    halfway = np.zeros(2 + ny if problem.nr else 1)
    knobs = np.concatenate([np.arcsinh(gains).ravel(), np.full(ny, logit(pole) / 2), halfway])
    return _Start(pairing, unit, knobs)


def _settings(problem: Problem, pid: Pid) -> dict[str, Any]:
    """Describe the loops, with gains in the user's units and in seconds."""
    plant, pairing = problem.plant, pid.pairing
    assert plant.dt
    settings: dict[str, Any] = {"decoupler": pairing.mixed, "anti-windup share": pid.tracking}
    for j, loop in enumerate(pairing.loop):
        driven = (
            f"loop {loop + 1}"
            if pairing.mixed
            else plant.inputs[np.abs(pairing.mixer[:, loop]).argmax()]
        )
        column = pairing.mixer[:, loop]
        kp, ki, kd = pid.gains[:, j] * column[np.abs(column).argmax()] * [1, 1 / plant.dt, plant.dt]
        weight = np.broadcast_to(pid.weight, plant.ny)[j]
        settings[f"{plant.measured[j]} → {driven}"] = (
            f"kp {kp:.3g}, ki {ki:.3g}, kd {kd:.3g}, filter {_seconds(pid.pole[j], plant.dt):.2g} s"
            + f", set-point weight {weight:.2g}" * bool(problem.nr)
        )
    if problem.nr:
        settings["set-point filter"] = f"{_seconds(pid.lag, plant.dt):.2g} s"
    return settings


def _seconds(pole: float, dt: float) -> float:
    return -dt / np.log(pole) if pole < 1 else np.inf
