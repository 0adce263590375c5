"""What every baseline is tuned for: the same cost, scenarios and model error."""

import copy
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ren.explicit import Array, Explicit
from youla.baselines import unsaturated
from youla.baselines.family import GRID, Family
from youla.laws.loop import EXACT, close_loop
from youla.model.margin import Corner
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios
from youla.proof.feedforward import feedback_part
from youla.simulation.simulator import Law, simulate
from youla.simulation.validation import HELD_SHARE
from youla.synthesis.lqg import disturbance_models

# The samples of one trial. Where runs can be lost, their number is the cost, and it takes more
# scenarios to measure.
_SAMPLES = {False: 12_000, True: 32_000}
# Falls on a nonlinear plant are rare, and yet most of the cost, so the last stages run on more.
_WIDER = 4
_BATCHED = 64  # scenarios that a nonlinear plant must afford, to be tuned on
# A tracking law must survive larger steps than were asked for, and the design trains on them too.
_LARGER = 1.5
_AMPLITUDES = (_LARGER, *[1.0] * 7)
# On random steps it pays to stop short, since the next one probably points back. So each tenfold of
# this offset adds half to the cost.
_OFFSET = 3e-4
_STABLE = 1 - 1e-9


class Objective:
    """The mean merit of training scenarios, among the laws that hold the plant at every corner.

    Without a delay margin that is the cost on the exact plant. With one, it is the worst over the
    corners of the margin. A tracking law is also charged for the offset that it leaves.
    """

    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.problem = problem
        nonlinear = problem.nonlinear
        self.plant = nonlinear if nonlinear and nonlinear.scenarios >= _BATCHED else problem.model
        # A step of the reference is much like the next, so only a disturbance makes losses rare.
        chancy = problem.can_run_away and (problem.disturbed or not problem.nr)
        self._count = max(8, _SAMPLES[chancy] // problem.horizon)
        count = self._count * (_WIDER if chancy and self.plant is nonlinear else 1)
        # A fixed hold is varied, as it is for the design.
        reference = problem.reference.retimed() if problem.reference else None
        self.scenarios = problem.scenarios(rng, count, d=problem.disturbance.retimed(), r=reference)
        if problem.nr:
            self.scenarios = self.scenarios.scaled(np.resize(_AMPLITUDES, count))
        self._held = [*problem.margin.corners[::-1], EXACT]
        self._charged = problem.margin.corners[::-1] if problem.margin.delay_error else [EXACT]
        self.ceiling = self._ceiling() if problem.can_run_away else np.inf

    def linearised(self) -> "Objective":
        """Return the same objective on the linear plant, where it is quicker and steadier."""
        linear = copy.copy(self)
        linear.plant = self.problem.model
        linear.scenarios = self.scenarios.pick(slice(self._count))
        return linear

    def stresses(self) -> list["Objective"]:
        """Return what a tracking law must survive: this, larger steps, and every corner."""
        usual = self.scenarios.scaled(1 / np.resize(_AMPLITUDES, self.scenarios.count))
        larger, cornered = copy.copy(self), copy.copy(self)
        larger.scenarios, larger._charged = usual.scaled(_LARGER), [EXACT]
        cornered.scenarios, cornered._charged = usual, list(self._held)
        return [self, larger, cornered]

    def cost(self, law: Law, enough: float = np.inf) -> float:
        """Return the objective, or some lower bound on it that is at least `enough`."""
        found: dict[Corner, float] = {}
        for corner in self._charged:
            with np.errstate(over="ignore"):
                found[corner] = float(np.minimum(self._costs(law, corner), self.ceiling).mean())
            if found[corner] >= enough:
                break
        # The corner that was worst is the likeliest to rule out the next law by itself.
        worst = max(found, key=found.__getitem__)
        self._charged.sort(key=lambda corner: corner != worst)
        if not (self.problem.nr and found[worst] < enough):
            return found[worst]
        return found[worst] * float(1 + np.log10(np.clip(self._offset(law) / _OFFSET, 1, 1e6)) / 2)

    def radius(self, law: Explicit) -> float:
        """Return the largest pole of the unsaturated loop at any corner. `law` may only clip."""
        return max(self._radii(law))

    def stabilises(self, law: Explicit) -> bool:
        return all(radius < _STABLE for radius in self._radii(law))

    def settles(self, law: Law) -> bool:
        """Whether a pulse dies away at every corner: the test for a law without a linear part."""
        problem, plant, length = self.problem, self.problem.model, self.problem.horizon
        d = np.zeros((2 * length, plant.nd, 1))
        d[: length // 20] = 0.1 * problem.scales.d[:, None]
        pulse = Scenarios.of(d, *(np.zeros((len(d), n, 1)) for n in (plant.ny, problem.nr)))
        for corner in self._held:
            run = simulate(plant, law, pulse, corner)
            size = np.abs(run.u / problem.scales.u[:, None])
            if not size[-length // 4 :].max() <= 0.05 * size.max() < np.inf:
                return False
        return True

    def _offset(self, law: Law) -> float:
        """Return the share of a reference that is missed after three scenarios, under a load."""
        problem, plant = self.problem, self.problem.model
        size, ones = HELD_SHARE * problem.reference_size, np.ones((3 * problem.horizon, 1, 1))
        load = HELD_SHARE / 2 * problem.disturbance.size(plant.nd)
        held = Scenarios.of(*(ones * level[:, None] for level in (load, np.zeros(plant.ny), size)))
        y = simulate(plant, law, held, self._held[0]).y[-problem.horizon // 8 :, problem.tracked, 0]
        return float(np.nan_to_num(np.abs(y - size).max() / size.max(), nan=np.inf))

    def _ceiling(self) -> float:
        """Return the most that a scenario is charged, by the best of some untuned LQG laws."""
        problem = self.problem
        family = Family(
            problem,
            disturbance_models(problem, self.scenarios.d)[0],
            problem.margin.delay_error / 2,
        )
        laws = (family.law(knobs) for knobs in GRID if not knobs[2])
        costs = (self._costs(law, self._charged[0]) for law in laws if law)
        return min(map(problem.ceiling, costs), default=np.inf)

    def _radii(self, law: Explicit) -> Iterator[float]:
        law, _ = feedback_part(law, self.problem.plant.ny)
        for corner in self._held:
            A = unsaturated.matrices(close_loop(self.problem.model, law, corner))[0]
            yield float(np.abs(np.linalg.eigvals(A)).max())

    def _costs(self, law: Law, corner: Corner) -> Array:
        return self.problem.merit(simulate(self.plant, law, self.scenarios, corner))
