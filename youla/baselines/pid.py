"""PID loops with a derivative filter and anti-windup, as an explicit law."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ren.explicit import Array, Explicit
from youla.baselines.pairing import Pairing
from youla.laws.circuit import Circuit
from youla.laws.loop import actuate
from youla.model.problem import Problem
from youla.synthesis import target
from youla.synthesis.wiring import washout

# Just short of 1, an integrator that is not needed is stable, and one that is leaves no offset.
_KEPT = 1 - 1e-7
# A search builds thousands of laws for one problem.
_governor = lru_cache(maxsize=1)(target.straight)


@dataclass(frozen=True, eq=False)
class Pid:
    """Each loop puts out −Σ (kp + ki / (1 − z⁻¹) + kd·(1 − a)(1 − z⁻¹) / (1 − a·z⁻¹))·y.

    The sum is over the loop's readings, each with its own `gains` (rows kp, ki, kd) and filter
    `pole` a. With two readings, that is a cascade multiplied out: the outer loop sets the inner
    one's set-point, and derivatives act on the readings. Against wind-up, the share `tracking` of
    what the actuator did not deliver is taken off the integral at each sample.

    To track, each reading's set-point is its value in the nearest reachable steady state, behind a
    filter with the pole `lag`. The integral sees all of it, the proportional term the share
    `weight`, and the derivative none.
    """

    pairing: Pairing
    gains: Array
    pole: Array
    tracking: float
    weight: Array | float = 1.0
    lag: float = 0.0

    def law(self, problem: Problem) -> Explicit:
        """Return the law, within the limits on the input's size and rate."""
        mixer = self.pairing.mixer[:, self.pairing.loop]
        m, ny = mixer.shape
        kp, ki, kd = (-mixer * gain for gain in self.gains)
        governor = _governor(problem) if problem.nr else None
        spare = governor.nv + 2 * m + 2 * problem.nr + ny if governor else 0
        circuit = Circuit(ny + problem.nr, 3 * m + 2 * ny, 4 * m + ny + spare)
        applied, stored, smooth = (circuit.states(count) for count in (m, m, ny))
        y, r = np.split(circuit.inputs, [ny])
        goal = np.zeros_like(y)
        if governor:
            plan, before = target.follow(circuit, problem, governor, r), circuit.states(ny)
            goal = self.lag * before + (1 - self.lag) * problem.steady.y @ plan.target
            circuit.update(before, goal := circuit.neurons(goal))
        slope = circuit.neurons((1 - self.pole)[:, None] * (y - smooth))
        integral = circuit.neurons(stored + self.tracking * applied + ki @ (y - goal))
        wanted = circuit.neurons(kp @ y - (kp * self.weight) @ goal + integral + kd @ slope)
        if governor:
            load = circuit.smoothed(wanted - plan.u, washout(problem))
            target.report(circuit, problem, plan, load)
        u = actuate(circuit, wanted, applied, problem.room, problem.du_limits)
        circuit.update(stored, _KEPT * integral - self.tracking * wanted)
        circuit.update(smooth, smooth + slope)
        return circuit.finish(u)


def actions(z: NDArray, pole: float) -> NDArray:
    """Return the responses of the P, I and D terms at the points `z`, of shape (point, 3)."""
    change = 1 - 1 / z
    return np.column_stack([np.ones_like(z), 1 / change, (1 - pole) * change / (1 - pole / z)])
