"""The stability certificate, and its check."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ren.explicit import Array, Explicit
from youla.errors import InputError
from youla.model.arguments import real_array
from youla.model.margin import Margin
from youla.model.plant import Plant
from youla.proof.feedforward import governor_settles
from youla.proof.lure import Lure, ends_in_limits, in_basis, inverse_of, open_loop
from youla.proof.region import Region

Scope = Literal["global", "regional", "unsaturated"]


@dataclass(frozen=True, eq=False)
class Certificate:
    """A proof that `law` stabilises `plant` under the model error of `Margin`.

    With the loop cut as in `Lure`, P = basisᵀ·basis and Λ = diag(`multipliers`) satisfy::

        [A B; C D]ᵀ diag(P, Λ) [A B; C D] ≺ diag(P, Λ)

    So any two trajectories under the same disturbance and noise converge to each other. For a
    tracking law they must also have the same reference, and either it comes to stay or the governor
    starts alike in both. The governor is not in the loop, and has its own check: see `feedforward`.

    Attributes
    ----------
    model_error, delay_error
        The gain error, and the whole samples of extra delay, that are proved for each input.
    scope
        "global": with any limits inside the proof. "unsaturated": only while no input is at a
        limit of its size or its rate. "regional": the same, and on the exact model, from rest and
        with the reference at rest, no input reaches a limit while
        |d| ≤ `disturbance_bound` and |sensor noise| ≤ `noise_bound`, whatever their shape.
    linearised
        Whether `plant` is the linearisation of a nonlinear plant, of which nothing is proved.
    """

    plant: Plant
    law: Explicit
    model_error: float
    delay_error: int
    scope: Scope
    basis: Array
    multipliers: Array
    disturbance_bound: Array | None = None
    noise_bound: Array | None = None
    linearised: bool = False

    @property
    def P(self) -> Array:
        """The matrix of the Lyapunov function."""
        return self.basis.T @ self.basis

    def verify(self) -> bool:
        """Rebuild the loop from the plant and the law, and check every claim made here.

        That `plant` and `linearised` describe the real machine is assumed, not checked.
        """
        try:
            with np.errstate(all="ignore"):
                return self._holds()
        except (InputError, np.linalg.LinAlgError):
            return False

    def _holds(self) -> bool:
        plant, law = self.plant, self.law
        if not (isinstance(plant, Plant) and isinstance(law, Explicit)):
            return False
        fits = law.nu >= plant.ny and law.ny == plant.nu and ends_in_limits(law)
        if not (fits and plant.dt) or plant.D22.any() or not governor_settles(law, plant.ny):
            return False
        basis = real_array(self.basis, "basis")
        multipliers = real_array(self.multipliers, "multipliers")
        margin = Margin(self.model_error, self.delay_error)
        system = open_loop(plant, law, margin, self.scope == "global")
        if not slack(system, basis, multipliers) > 0:
            return False
        bounds = (self.disturbance_bound, self.noise_bound)
        if self.scope != "regional":
            return self.scope in ("global", "unsaturated") and all(b is None for b in bounds)
        d, noise = (real_array(bound, "a bound") for bound in bounds)
        if (d.shape, noise.shape) != ((plant.nd,), (plant.ny,)):
            return False
        region = Region(in_basis(system, basis, multipliers), multipliers, law, plant.ny)
        return region.holds(np.concatenate([d, noise]))


def slack(system: Lure, basis: Array, multipliers: Array) -> float:
    """Return the matrix inequality's least eigenvalue, less an allowance for round-off."""
    if (
        basis.shape != system.A.shape
        or multipliers.shape != (len(system.C),)
        or not (np.isfinite(basis).all() and basis.any(axis=0).all())
        or not (np.isfinite(multipliers) & (multipliers > 0)).all()
    ):
        return -np.inf
    # In this basis P and Λ are the identity, so the eigenvalues are on the scale of 1.
    scaled = in_basis(system, basis, multipliers)
    M = np.block([[scaled.A, scaled.B], [scaled.C, scaled.D]])
    # Round-off is relative to the terms of each product, not to what is left when they cancel.
    left, right, root = np.abs(basis), np.abs(inverse_of(basis)), np.sqrt(multipliers)
    products = (
        left @ (np.abs(system.A) + np.eye(len(basis))) @ right,
        left @ np.abs(system.B) / root,
        root[:, None] * np.abs(system.C) @ right,
    )
    changing_basis = 4 * len(basis) * (len(M) + sum(map(np.linalg.norm, products)))
    # The error of a sum grows as the root of its length, and a law's sums have about 1,000 terms.
    closing_loop = 16 * np.linalg.norm(scaled.terms)
    allowance = np.finfo(float).eps * (changing_basis + closing_loop)
    if not allowance < 1:
        return -np.inf
    return float(np.linalg.eigvalsh(np.eye(len(M)) - M.T @ M)[0] - allowance)
