"""A state-space realisation of a transfer matrix. python-control needs slycot for that."""

from typing import Any

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.errors import PlantError
from youla.model.arguments import real_array
from youla.model.realisation import reachable_subspace

Realisation = tuple[Array, Array, Array]  # A, B, C
_CURE = "give the plant in state space"


def realise(system: Any) -> tuple[Array, Array, Array, Array]:
    """Return A, B, C and D of a `control.TransferFunction`.

    Entries that share a pole each bring a copy of it, which no feedback could stabilise. So the
    copies are merged, and the result is checked against the entries.
    """
    D = np.zeros((system.noutputs, system.ninputs))
    columns: list[list[Realisation]] = [[] for _ in range(system.ninputs)]
    for i, j in np.ndindex(D.shape):
        A, c, D[i, j] = _controller_form(system.num_array[i, j], system.den_array[i, j])
        B = np.outer(np.eye(1, len(A)), np.eye(system.ninputs)[j])
        columns[j].append((A, B, np.outer(np.eye(system.noutputs)[i], c)))
    whole = _side_by_side([entry for column in columns for entry in column])
    if system.issiso() or not len(whole[0]):
        return *whole, D

    # Slow poles gather at s = 0, or at z = 1.
    centre = float(system.dt != 0)
    # One input at a time: mixing the states of inputs in different units would cost digits.
    A, B, C = _side_by_side([_reachable(_side_by_side(column), centre) for column in columns])
    A, C, B = (matrix.T for matrix in _reachable((A.T, C.T, B.T), centre))
    _require_same(whole, (A, B, C), centre)
    return A, B, C, D


def _controller_form(numerator: Any, denominator: Any) -> tuple[Array, Array, float]:
    """Return A, C and D. scipy's version drops leading coefficients that are merely small."""
    numerator = real_array(numerator, "the plant's numerator")
    denominator = real_array(denominator, "the plant's denominator")
    if len(numerator) > len(denominator):
        raise PlantError("the plant is improper: it has more zeros than poles")
    numerator = np.pad(numerator, (len(denominator) - len(numerator), 0)) / denominator[0]
    if len(denominator) == 1:
        return np.zeros((0, 0)), np.zeros(0), numerator[0]
    A = scipy.linalg.companion(denominator)
    return A, numerator[1:] + numerator[0] * A[0], numerator[0]


def _side_by_side(parts: list[Realisation]) -> Realisation:
    A, B, C = zip(*parts, strict=True)
    return scipy.linalg.block_diag(*A), np.vstack(B), np.hstack(C)


def _pace(A: Array, centre: float) -> float:
    """Return about the distance of the fastest pole from `centre`."""
    return float(np.abs(np.linalg.eigvals(A) - centre).max()) or 1.0


def _reachable(system: Realisation, centre: float) -> Realisation:
    A, B, C = system
    if not len(A):
        return system
    # The same subspace, from a system whose fastest pole takes about one step.
    identity = np.eye(len(A))
    left, right, rank = reachable_subspace(identity + (A - centre * identity) / _pace(A, centre), B)
    if rank == len(A):
        return system
    return left[:rank] @ A @ right[:, :rank], left[:rank] @ B, C @ right[:, :rank]


def _require_same(whole: Realisation, merged: Realisation, centre: float) -> None:
    """Refuse a merge that lost a mode which does not decay, or that changed the response."""
    poles, kept = np.linalg.eigvals(whole[0]), np.linalg.eigvals(merged[0])
    pace, distance = _pace(whole[0], centre), np.abs(poles - centre)
    for pole in poles[np.abs(poles) >= 1 - 1e-9 if centre else poles.real >= -1e-9 * pace]:
        # Round-off moves a triple pole by the cube root of itself.
        if not (np.abs(kept - pole) <= 1e-2 * abs(pole - centre) + 1e-3 * pace).any():
            raise PlantError(
                f"the plant is unstabilisable or undetectable: a zero cancels its pole at "
                f"{np.real_if_close(pole):.6g}, which does not decay. If the real plant has no "
                f"such mode, remove the pair; otherwise {_CURE}"
            )
    slowest = distance[distance > 1e-4 * pace].min(initial=pace)
    points = centre + np.exp(1.234j) * np.geomspace(slowest / 2, 2 * pace, 9)[:, None, None]
    wanted, found = (
        C @ np.linalg.solve(points * np.eye(len(A)) - A, B) for A, B, C in (whole, merged)
    )
    size = np.abs(wanted).max(axis=0)
    if (np.abs(found - wanted) > 1e-6 * np.abs(wanted) + 1e-9 * size)[:, size > 0].any():
        raise PlantError(f"the transfer matrix cannot be realised to six digits; {_CURE}")
