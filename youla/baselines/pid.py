"""PID loops with a derivative filter and anti-windup, as an explicit law."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ren.explicit import Array, Explicit
from youla.baselines.pairing import Pairing
from youla.laws.circuit import Circuit

# Just short of 1, an integrator that is not needed is stable, and one that is leaves no offset.
_KEPT = 1 - 1e-7


@dataclass(frozen=True, eq=False)
class Pid:
    """Each loop puts out −Σ (kp + ki / (1 − z⁻¹) + kd·(1 − a)(1 − z⁻¹) / (1 − a·z⁻¹))·y.

    The sum is over the loop's readings, each with its own `gains` (rows kp, ki, kd) and filter
    `pole` a. With two readings, that is a cascade multiplied out: the outer loop sets the inner
    one's set-point, and derivatives act on the readings. Against wind-up, the share `tracking` of
    what the actuator did not deliver is taken off the integral at each sample.
    """

    pairing: Pairing
    gains: Array
    pole: Array
    tracking: float

    def law(self, room: tuple[Array, Array]) -> Explicit:
        """Return the law, with its input clipped to `room`."""
        mixer = self.pairing.mixer[:, self.pairing.loop]
        m, ny = mixer.shape
        kp, ki, kd = (-mixer * gain for gain in self.gains)
        circuit = Circuit(ny, 2 * m + ny, 3 * m + ny)
        applied, stored, smooth = (circuit.states(count) for count in (m, m, ny))
        y = circuit.inputs
        slope = circuit.neurons((1 - self.pole)[:, None] * (y - smooth))
        integral = circuit.neurons(stored + self.tracking * applied + ki @ y)
        wanted = circuit.neurons(kp @ y + integral + kd @ slope)
        u = circuit.neurons(wanted, *room)
        circuit.update(applied, u)
        circuit.update(stored, _KEPT * integral - self.tracking * wanted)
        circuit.update(smooth, smooth + slope)
        return circuit.finish(u)


def actions(z: NDArray, pole: float) -> NDArray:
    """Return the responses of the P, I and D terms at the points `z`, of shape (point, 3)."""
    change = 1 - 1 / z
    return np.column_stack([np.ones_like(z), 1 / change, (1 - pole) * change / (1 - pole / z)])
