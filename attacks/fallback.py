"""The controller that takes over: a Youla-REN designed for what an attacker can do."""

from dataclasses import replace

import numpy as np

import youla
from youla.model.problem import Problem
from youla.model.realisation import natural_scales
from youla.result import Design
from youla.synthesis.candidates import Progress
from youla.synthesis.pipeline import solve

# The largest bias that is designed for, as a share of half the input's range.
_BIAS = 0.75


def under_attack(problem: Problem) -> Problem:
    """Return the problem with biases at the actuator in place of its own disturbance."""
    plant, size = problem.plant, _BIAS * (problem.u_limits[1] - problem.u_limits[0]) / 2
    if not np.array_equal(plant.B1, plant.B2):
        raise NotImplementedError
    hold = problem.horizon // 4
    biases = youla.steps(size, (hold // 2, 2 * hold))
    return replace(problem, disturbance=biases, disturbed=True, scales=natural_scales(plant, size))


def design_fallback(problem: Problem, seed: int = 0, progress: Progress | None = None) -> Design:
    """Design the corrective controller of a guard for `problem`."""
    return solve(under_attack(problem), youla.tuned_reservoir(), None, seed, progress)
