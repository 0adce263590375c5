"""The closed loop as a linear system in feedback with operators of incremental gain at most 1."""

from dataclasses import dataclass

import numpy as np

from ren.explicit import Array, Explicit
from youla.laws.loop import close_loop, limiters
from youla.model.margin import Margin
from youla.model.plant import Plant
from youla.proof.feedforward import feedback_part


@dataclass(frozen=True, eq=False)
class Lure:
    """The difference of two trajectories obeys x⁺ = A x + B p + Be e and q = C x + D p + De e.

    Channel i of p is what one operator makes of channel i of q: first each input's Δ, then each
    neuron's 2σ(v) − v. e is the disturbance and the sensor noise.

    `terms` is the size of the terms that went into each entry of [A B; C D]. Round-off is relative
    to that, and not to what is left when they cancel.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    Be: Array
    De: Array
    terms: Array


def ends_in_limits(law: Explicit) -> bool:
    """Whether the law's outputs are its last neurons, which clip, and are kept in its first states.

    Every scope relies on that to tell the input limits from the other neurons.
    """
    m = law.ny
    if not 0 < m <= min(law.nv, law.nx) or law.tanh[-m:].any():
        return False
    last = np.eye(law.weights.shape[1])[-m:]
    return all(np.array_equal(law.weights[law.rows[name]][:m], last) for name in "xy")


def nonlinear_neurons(law: Explicit, saturating: bool) -> Array:
    """Mark the neurons that the proof must cover. Unless `saturating`, the limits are not."""
    marked = law.tanh | np.isfinite(law.low) | np.isfinite(law.high)
    marked[law.nv - limiters(law) :] &= saturating
    return marked


def resolve(loop: Explicit, cut: Array) -> Array:
    """Return each signal [x, u, 1, w] of `loop` as a row over [x, u, p], for a difference of runs.

    A slope within [0, 1] makes w = (v + p) / 2 with |p| ≤ |v|; that is done for the neurons that
    `cut` marks, and the others are linear. Constants drop out of a difference.
    """
    known = loop.nx + loop.nu
    signals = np.zeros((loop.weights.shape[1], known + int(cut.sum())))
    signals[:known, :known] = np.eye(known)
    channel = known + np.cumsum(cut) - 1
    for i in range(loop.nv):
        w = loop.weights[i] @ signals
        if cut[i]:
            w[channel[i]] = 1
            w /= 2
        signals[known + 1 + i] = w
    return signals


def open_loop(plant: Plant, law: Explicit, margin: Margin, saturating: bool) -> Lure:
    """Cut the loop at the model error and at every nonlinear neuron that a reading reaches."""
    law = feedback_part(law, plant.ny)[0]
    loop = close_loop(plant, law, weight=margin.weight)
    cut = np.concatenate([np.zeros(plant.ny, dtype=bool), nonlinear_neurons(law, saturating)])
    signals = resolve(loop, cut)

    def blocks(rows: Array) -> list[Array]:
        u = rows[loop.rows["y"]][plant.nz : plant.nz + plant.nu]
        edges = [loop.nx, loop.nx + plant.nd + plant.ny]
        A, Be, B = np.hsplit(rows[loop.rows["x"]], edges)
        C, De, D = np.hsplit(np.vstack([u, rows[loop.rows["v"]][cut]]), edges)
        return [A, B, C, D, Be, De]

    terms = blocks(_terms(loop, cut, signals))
    A, B, C, D, Be, De = blocks(loop.weights @ signals)
    return Lure(A, B, C, D, Be, De, np.block([terms[:2], terms[2:4]]))


def _terms(loop: Explicit, cut: Array, signals: Array) -> Array:
    """Return the size of the terms in each row's own sum, and in those of the neurons before it."""
    own, slope = np.abs(loop.weights) @ np.abs(signals), np.where(cut, 0.5, 1.0)
    # Transposed, the matrix is upper triangular, so it is inverted without pivoting.
    onward = np.linalg.inv(np.eye(loop.nv) - loop.D11.T * slope).T * slope
    return own + np.abs(loop.weights[:, loop.columns["w"]] @ onward) @ own[loop.rows["v"]]


def in_basis(system: Lure, basis: Array, multipliers: Array) -> Lure:
    """Return the system in the state `basis @ x`, with each channel times √multiplier."""
    inverse, root = inverse_of(basis), np.sqrt(multipliers)[:, None]
    above, below = np.vsplit(system.terms, [len(basis)])
    left, right = np.hsplit(np.vstack([np.abs(basis) @ above, root * below]), [len(basis)])
    return Lure(
        basis @ system.A @ inverse,
        basis @ system.B / root.T,
        root * system.C @ inverse,
        root * system.D / root.T,
        basis @ system.Be,
        root * system.De,
        np.hstack([left @ np.abs(inverse), right / root.T]),
    )


def inverse_of(basis: Array) -> Array:
    """Invert a change of state whose columns may be in very different units."""
    size = np.linalg.norm(basis, axis=0)
    return np.linalg.inv(basis / size) / size[:, None]
