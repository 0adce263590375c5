"""How large a disturbance may be before an input reaches its limit.

The bound is the ℓ1 norm of the loop's impulse responses, so it holds for every shape of signal.
"""

import numpy as np

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.proof.lure import Lure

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


def unsaturated_share(system: Lure, multipliers: Array, law: Explicit, peaks: Array) -> Array:
    """Return, for each column of `peaks`, the multiple of it that can saturate no input.

    A column holds peak values of [d, sensor noise]. The loop starts at rest and has the exact
    model. `system` is in the certificate's basis, with the limits taken as inactive.
    """
    m = law.ny
    u, x = Program(law).run(np.zeros((1, law.nu, 1)))
    if u.any() or x.any():
        return np.zeros(peaks.shape[1])
    sums = impulse_sums(
        system.A,
        np.hstack([system.B[:, m:], system.Be]),
        system.C,
        np.hstack([system.D[:, m:], system.De]),
    )
    among, outside = np.hsplit(sums, [len(sums) - m])
    # By induction over time, any v ≥ 0 with v ≥ among·v + outside·peaks bounds the neurons' inputs.
    drive = outside[m:] @ peaks
    v = np.linalg.solve(np.eye(len(drive)) - (1 + 1e-6) * among[m:], (1 + 1e-6) * drive)
    bounded = ((v >= 0) & (v >= among[m:] @ v + drive)).all(axis=0)
    u = (among[:m] @ v + outside[:m] @ peaks) / np.sqrt(multipliers[:m, None])
    room = np.minimum(-law.low[-m:], law.high[-m:])
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(u > 0, room[:, None] / u, np.inf).min(axis=0)
    return np.where(bounded, share, 0.0)
