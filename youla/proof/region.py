"""How large a disturbance may be before an input reaches its limit.

The bound is the ℓ1 norm of the loop's impulse responses, so it holds for every shape of signal.
"""

import numpy as np

from ren.explicit import Array, Explicit
from youla.laws.loop import limiters
from youla.proof.feedforward import feedback_part
from youla.proof.lure import Lure, nonlinear_neurons

_BLOCK = 64


def impulse_sums(A: Array, B: Array, C: Array, D: Array) -> Array:
    """Return an upper bound on |D| + Σ|C Aᵏ B|, entry by entry. It needs ‖A‖₂ < 1."""
    rows = [C]
    for _ in range(_BLOCK - 1):
        rows.append(rows[-1] @ A)
    block, leap = np.array(rows), np.linalg.matrix_power(A, _BLOCK)
    reach = np.linalg.norm(block, axis=2).sum(axis=0) / (1 - np.linalg.norm(leap, 2))
    total = np.abs(D)
    for _ in range(2_000):
        total = total + np.abs(block @ B).sum(axis=0)
        B = leap @ B
        tail = np.outer(reach, np.linalg.norm(B, axis=0))
        if (tail.sum(axis=1) <= 1e-6 * total.sum(axis=1)).all():
            break
    return total + tail


class Region:
    """The loop on the exact model, from rest, with the limits taken as inactive.

    `system` is in the basis of a certificate that has been checked. Any reference is at rest.
    """

    def __init__(self, system: Lure, multipliers: Array, law: Explicit, readings: int) -> None:
        m = law.ny
        at_rest = np.concatenate([np.clip(law.bv, law.low, law.high), law.bx, law.by, law.bv[-m:]])
        self._applies = not (at_rest.any() or law.tanh.any() or limiters(law) > m)
        law = feedback_part(law, readings)[0]
        cut = nonlinear_neurons(law, saturating=False)
        self._m, self._root = m, np.sqrt(multipliers)
        self._low, self._high, self._bias = law.low[cut], law.high[cut], law.bv[cut]
        self._room = np.minimum(-law.low[-m:], law.high[-m:])
        self._A, self._C = system.A, system.C
        self._B, self._D = (
            np.hstack([system.B[:, m:], system.Be]),
            np.hstack([system.D[:, m:], system.De]),
        )
        if self._applies:
            self._sums = impulse_sums(self._A, self._B, self._C, self._D)

    def holds(self, peaks: Array) -> bool:
        """Whether no input reaches a limit while [d, sensor noise] stay within ±`peaks`."""
        if not (self._applies and np.isfinite(peaks).all() and (peaks >= 0).all()):
            return False
        m, count, root = self._m, len(self._bias), self._root[self._m :]
        # By induction over time, any q ≥ 0 with q ≥ among·q + drive bounds the neurons' inputs.
        among, drive = self._sums[m:, :count], self._sums[m:, count:] @ peaks
        q = np.linalg.solve(np.eye(count) - (1 + 1e-6) * among, (1 + 1e-6) * drive)
        if not ((q >= 0) & (q >= among @ q + drive)).all():
            return False

        # Over that range a neuron is a line of some slope within [0, 1], and a bounded rest.
        reach = q / root
        kinks = np.array([self._low, self._high]) - self._bias
        v = np.clip(np.vstack([kinks, -reach, reach]), -reach, reach)
        w = np.clip(v + self._bias, self._low, self._high)
        slopes = np.linspace(0, 1, 33)[:, None]
        rests = np.abs(w - slopes[:, None] * v).max(axis=1)
        slope, rest = slopes[rests.argmin(axis=0), 0], rests.min(axis=0)

        # So p = (2·slope − 1)·q + 2·rest. Close that part of the loop, and sum what remains.
        closing = np.zeros((self._B.shape[1], len(self._C)))
        closing[:count, m:] = np.diag(2 * slope - 1)
        through = np.linalg.inv(np.eye(len(self._C)) - self._D @ closing)
        C, D = through @ self._C, through @ self._D
        sums = impulse_sums(
            self._A + self._B @ closing @ C, self._B + self._B @ closing @ D, C[:m], D[:m]
        )
        u = sums @ np.concatenate([2 * root * rest, peaks]) / self._root[:m]
        return bool(((1 + 1e-6) * u < self._room).all())
