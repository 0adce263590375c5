"""Testing a law on scenarios that it was not designed on."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.laws.loop import EXACT
from youla.model import disturbances
from youla.model.margin import Corner
from youla.model.problem import Problem
from youla.simulation.simulator import Law, simulate

UNSEEN = "unseen"
RETIMED = "irregular timing"
HELD_SHARE = 0.4  # of the disturbance's amplitude
_SCENARIOS = 256


@dataclass(frozen=True, eq=False)
class Case:
    """Scenarios of one kind, on one actuator. `weight` is its share in choosing a law."""

    d: Array
    noise: Array
    corner: Corner
    weight: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a law did in one case.

    `costs` has one entry per scenario, and none above the case's ceiling; `lost` counts the
    scenarios that reached it. `saturated` is the share of samples with an input at its limit.
    `broken` is the share of scenarios that break each constraint, and `excess` the most that it is
    broken by. The last three leave lost scenarios out.
    """

    costs: Array
    lost: int
    saturated: float
    broken: Array
    excess: Array

    @property
    def cost(self) -> float:
        return float(self.costs.mean())

    @property
    def error(self) -> float:
        """Half the width of the cost's 95% confidence interval."""
        return float(1.96 * self.costs.std(ddof=1) / np.sqrt(len(self.costs)))


@dataclass(frozen=True, eq=False)
class Validation:
    """The outcome of each case by name, and what is left of each z after a held step.

    An offset that is still growing is infinite.
    """

    cases: dict[str, Outcome]
    offset: Array

    @property
    def cost(self) -> float:
        """The mean cost on unseen scenarios of the requested kind."""
        return self.cases[UNSEEN].cost


class Exam:
    """The cases of one problem. The first law to sit it sets the ceilings on a scenario's cost."""

    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.problem = problem
        count = problem.nonlinear.scenarios if problem.nonlinear else _SCENARIOS
        d, noise = problem.scenarios(rng, 2 * count if count < 32 else count, unseen=True)
        self.cases = {UNSEEN: Case(d, noise, EXACT, 1.0)}
        d, noise = d[:, :, : max(count // 2, 4)], noise[:, :, : max(count // 2, 4)]
        for factor in (0.1, 1.5):
            self.cases[f"amplitude ×{factor:g}"] = Case(factor * d, noise, EXACT, 0.1)
        name, shape = _other_shape(problem)
        self.cases[name] = Case(*problem.scenarios(rng, d.shape[2], shape), EXACT, 0.05)
        corners = problem.margin.corners
        self.cases |= {str(c): Case(d, noise, c, 0.3 / len(corners)) for c in corners}
        if (retimed := problem.disturbance.retimed()) is not problem.disturbance:
            # Reported, but not weighed: the user asked for a fixed timing.
            self.cases[RETIMED] = Case(*problem.scenarios(rng, d.shape[2], retimed), EXACT, 0.0)
        self.ceilings: dict[str, float] = {}

    def sit(self, law: Law, theta: Array) -> Validation:
        """Run `law`, whose whitened readout is `theta`, on the real plant."""
        outcomes = {name: self._outcome(name, law, theta) for name in self.cases}
        return Validation(outcomes, self._offset(law))

    def score(self, validation: Validation, reference: Validation) -> float:
        """Return a weighted sum over the cases of about the logarithm of cost over the reference's.

        Breaking a constraint in every unseen scenario counts as much as e times the cost.
        """
        total = validation.cases[UNSEEN].broken.sum()
        for name, case in self.cases.items():
            ratio = validation.cases[name].cost / (abs(reference.cases[name].cost) or 1.0)
            total += case.weight * np.arcsinh(1e3 * ratio)  # a user's cost may be negative
        return float(total)

    def _outcome(self, name: str, law: Law, theta: Array) -> Outcome:
        problem, case = self.problem, self.cases[name]
        run = simulate(problem.nonlinear or problem.plant, law, case.d, case.noise, case.corner)
        costs = problem.cost(run.z, run.u, run.y, theta)
        # A case in which most runs are lost is still judged by what is usual in the first.
        usual = self.ceilings.get(UNSEEN, np.inf)
        ceiling = self.ceilings.setdefault(name, min(problem.ceiling(costs), 30 * usual))
        kept = np.isfinite(costs) & (costs <= ceiling)
        low, high = (limit[:, None] * (1 - 1e-9) for limit in problem.room)  # for round-off
        at_limit = ((run.u <= low) | (run.u >= high))[:, :, kept].max(axis=1)
        excess = problem.excess(run.z, run.u, run.y, theta)[:, kept]
        return Outcome(
            costs=np.minimum(costs, ceiling),
            lost=int((~kept).sum()),
            saturated=float(at_limit.sum() / max(at_limit.size, 1)),
            broken=(excess > 0).sum(axis=1) / max(kept.sum(), 1),
            excess=excess.max(axis=1, initial=0.0),
        )

    def _offset(self, law: Law) -> Array:
        problem, plant = self.problem, self.problem.plant
        length = problem.horizon * (3 if problem.nonlinear else 10)
        level = HELD_SHARE * problem.disturbance.size(plant.nd)[:, None] * [1, -1]
        d = np.broadcast_to(level, (length, plant.nd, 2))
        run = simulate(problem.nonlinear or plant, law, d, np.zeros((length, plant.ny, 2)))
        window = problem.horizon // 2
        earlier, left = (
            np.abs(run.z[end - window : end]).max(axis=(0, 2)) for end in (length // 2, length)
        )
        settled = left <= 1.5 * earlier + 1e-6 * problem.scales.z
        return np.where(settled, left, np.inf)


def _other_shape(problem: Problem) -> tuple[str, disturbances.Disturbance]:
    size = problem.disturbance.size(problem.plant.nd)
    time = int(np.clip(problem.disturbance.timescale, 4, 400))
    if isinstance(problem.disturbance, disturbances.Sines):
        return "steps instead", disturbances.steps(0.5 * size, (time // 2, 2 * time))
    return "sines instead", disturbances.sines(0.7 * size, (time, 4 * time))
