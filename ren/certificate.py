"""The proof that an explicit form contracts, checked with numpy alone."""

from dataclasses import dataclass

import numpy as np

from ren.errors import InputError
from ren.explicit import Array, Explicit


@dataclass(frozen=True, eq=False)
class Certificate:
    """A metric P and neuron multipliers `Lambda` (the diagonal of Λ) such that P ≻ 0, Λ ≻ 0 and::

        ⎡ rate²·P   −C1ᵀΛ              ⎤   ⎡ Aᵀ  ⎤
        ⎣ −Λ C1     2Λ − Λ D11 − D11ᵀΛ ⎦ − ⎣ B1ᵀ ⎦ P [A  B1]  ≻  0.

    Every neuron's slope is in [0, 1]. So the difference Δx between two trajectories with the same
    input shrinks by at least `rate` at each step, in the norm √(ΔxᵀPΔx).
    """

    explicit: Explicit
    P: Array
    Lambda: Array
    rate: float

    def __post_init__(self) -> None:
        nx, nv = self.explicit.nx, self.explicit.nv
        for name, shape in (("P", (nx, nx)), ("Lambda", (nv,))):
            frozen = np.array(getattr(self, name), dtype=float)
            if frozen.shape != shape:
                raise InputError(f"{name} must have shape {shape}; found {frozen.shape}")
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)

    def verify(self) -> bool:
        """Whether the inequalities hold, by more than the round-off of checking them."""
        system, P, Lambda = self.explicit, (self.P + self.P.T) / 2, self.Lambda
        if not (0 < self.rate <= 1 and (Lambda > 0).all() and _dominates(P, np.zeros_like(P))):
            return False
        coupling, feedback = Lambda[:, None] * system.C1, Lambda[:, None] * system.D11
        supply = np.block(
            [
                [self.rate**2 * P, -coupling.T],
                [-coupling, 2 * np.diag(Lambda) - feedback - feedback.T],
            ]
        )
        update = np.hstack([system.A, system.B1])
        return _dominates(supply, update.T @ P @ update)


def _dominates(upper: Array, lower: Array) -> bool:
    """Whether upper − lower is positive definite, whatever the units of each coordinate."""
    if not (np.isfinite(upper).all() and np.isfinite(lower).all() and (upper.diagonal() > 0).all()):
        return False
    scale = upper.diagonal() ** -0.5
    upper, lower = (scale[:, None] * matrix * scale for matrix in (upper, lower))
    round_off = len(upper) * np.finfo(float).eps * (np.linalg.norm(upper) + np.linalg.norm(lower))
    return bool((np.linalg.eigvalsh(upper - lower) > round_off).all())
