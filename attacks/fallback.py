"""The controller that takes over: a Youla-REN designed for what an attacker can do."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.model.disturbances import Disturbance, Shape, impulses, noise, sines
from youla.model.problem import Problem
from youla.model.realisation import natural_scales
from youla.result import Design
from youla.synthesis.candidates import Progress
from youla.synthesis.pipeline import solve
from youla.synthesis.reservoirs import tuned_reservoir


@dataclass(frozen=True, eq=False)
class _Beside(Disturbance):
    """The plant's `own` disturbance on its first `count` channels, and `attack` on the rest."""

    own: Disturbance
    count: int
    attack: Disturbance

    def draw(self, rng: Generator, shape: Shape, unseen: bool = False) -> Array:
        time, channels, scenarios = shape
        parts = ((self.own, self.count), (self.attack, channels - self.count))
        return np.hstack([signal.draw(rng, (time, n, scenarios), unseen) for signal, n in parts])

    def size(self, channels: int, name: str = "disturbance") -> Array:
        return np.append(self.own.size(self.count), self.attack.size(channels - self.count))

    @property
    def timescale(self) -> float:
        return max(self.own.timescale, self.attack.timescale)


def under_attack(problem: Problem) -> Problem:
    """Return the problem with an attacker at the actuator.

    Of each input's room, the attacker adds up to 75% as a bias that comes and goes, up to 25% as a
    sine, and 8% as noise. That takes the place of a disturbance which also acts at the inputs.
    """
    plant, time = problem.plant, min(problem.horizon // 4, 1_000)
    room = problem.half_range
    attack = impulses(0.75 * room, (3 * time // 4, 5 * time // 4), time // 2)
    attack += sines(0.25 * room, (time // 8, time)) + noise(0.08 * room)
    if not (problem.nonlinear or np.array_equal(plant.B1, plant.B2)):
        attack = _Beside(problem.disturbance, plant.nd, attack)
        columns = {"B1": plant.B2, "D11": plant.D12, "D21": plant.D22}
        wider = {name: np.hstack([getattr(plant, name), more]) for name, more in columns.items()}
        plant = replace(plant, **wider)  # type: ignore[arg-type]
    scales = natural_scales(plant, attack.size(plant.nd))
    attacked = replace(problem, plant=plant, disturbance=attack, disturbed=True, scales=scales)
    # A brisk move to a set-point would spend the input that is needed to hold out.
    return replace(attacked, plan_share=0.08)


def design_fallback(problem: Problem, seed: int = 0, progress: Progress | None = None) -> Design:
    """Design the corrective controller of a guard for `problem`."""
    return solve(under_attack(problem), tuned_reservoir(), None, seed, progress)
