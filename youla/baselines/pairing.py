"""Which readings each PID loop uses, and how the loops share the inputs."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from ren.explicit import Array
from youla.baselines.unsaturated import transfer
from youla.model.problem import Problem

_RATES = (0.003, 0.3)  # per sample: a pairing for slow loops, and one for fast ones


@dataclass(frozen=True, eq=False)
class Pairing:
    """Reading j belongs to the loop `loop[j]`, and u = `mixer` · (the loops' outputs).

    A loop with several readings is a cascade.
    """

    loop: NDArray[np.intp]
    mixer: Array

    @property
    def mixed(self) -> bool:
        return bool((np.count_nonzero(self.mixer, axis=0) > 1).any())

    def integrated(self, tracked: Array) -> Array:
        """Mark the readings that may be integrated: in a tracked one's loop, it alone."""
        marked = ~np.isin(self.loop, self.loop[tracked])
        marked[tracked] = True
        return marked


def pairings(problem: Problem) -> list[Pairing]:
    """Return the pairings worth trying: by the relative gain array, and behind a decoupler."""
    model, size = problem.model, problem.scales.u
    # On the real axis, beyond every pole, the gain is real and finite even for an unstable plant.
    z = max(model.radius, 1.0) * np.exp(_RATES)
    found: list[Pairing] = []
    for gain in transfer(model.A, model.B2, model.C2, model.D22, z) * size:
        gain = gain / np.maximum(np.linalg.norm(gain, axis=1, keepdims=True), 1e-300)
        plain = Pairing(_assign(gain, problem.tracked), np.diag(size))
        if not any(np.array_equal(plain.loop, other.loop) and not other.mixed for other in found):
            found.append(plain)
        # The decoupler gives one loop to each of the most independent readings, tracked ones first.
        first = np.where(np.isin(np.arange(model.ny), problem.tracked), 1e3, 1.0)
        chosen = gain[scipy.linalg.qr(gain.T * first, mode="r", pivoting=True)[1][: model.nu]]
        if min(gain.shape) > 1:
            mixer = np.linalg.pinv(chosen, rcond=1e-6)
            found.append(Pairing(_assign(gain @ mixer, problem.tracked), size[:, None] * mixer))
    return found


def _assign(gain: Array, tracked: Array) -> NDArray[np.intp]:
    """Pair by relative gains near 1; a reading that is left joins the loop that moves it most."""
    relative = gain * np.linalg.pinv(gain).T
    distance = np.where(relative > 0, np.abs(np.log(np.abs(relative) + 1e-300)), 1e3)
    distance[tracked] -= 1e6  # each of these has a loop of its own
    loop = np.abs(gain).argmax(axis=1)
    readings, loops = linear_sum_assignment(distance)
    loop[readings] = loops
    return loop
