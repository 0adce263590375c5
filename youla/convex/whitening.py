"""A basis θ = Tη in which the features are white, without the directions that do nothing."""

import numpy as np
from scipy import sparse

from youla.convex.tall import Features

DEAD = 1e-15  # a feature's norm, relative to both the largest and that of a feature of ones
# Both are eigenvalues of a Gram matrix of unit-norm features, relative to the largest.
RESOLVED = 1e-12  # one Gram product measures these to a few digits
DEPENDENT = 1e-24  # these are the rounding of the features themselves


def whiten(features: Features, C: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """T and N such that CΦT has orthonormal columns and CΦN = 0.

    The columns of [T N] are orthogonal and span all θ. So ‖θ‖² is diagonal in η, and Tη is
    the shortest θ that gives its signals: leaving out N does not move a regularised optimum.
    """
    G = features.gram(C)
    norms = np.sqrt(np.diag(G))
    live = norms > DEAD * min(norms.max(), np.linalg.norm(C.data))
    N, unit = np.eye(len(G))[:, ~live], np.eye(len(G))[:, live] / norms[live]
    values, V = np.linalg.eigh(unit.T @ G @ unit)
    floor = RESOLVED * values.max(initial=0)
    V /= np.sqrt(np.maximum(values, floor))
    if (values >= floor).all():
        return _orthogonal(unit @ V), N

    # A Gram matrix squares the condition number, so look again in the stretched basis.
    values, W = np.linalg.eigh(features.gram(C, unit @ V))
    keep = values > DEPENDENT / RESOLVED
    T = _orthogonal(unit @ V @ W[:, keep] / np.sqrt(values[keep]))
    if keep.all():
        return T, N

    # Shorten T by the idle directions. They are idle only to rounding, so a ridge stops them
    # from being added in amounts that would move the signals.
    idle = unit @ np.linalg.qr(V @ W[:, ~keep]).Q
    U, s, Wt = np.linalg.svd(idle, full_matrices=False)
    ridge = (1e-7 * np.linalg.norm(T, axis=0)) ** 2
    T -= idle @ (Wt.T @ (U.T @ T * s[:, None] / (s[:, None] ** 2 + ridge)))
    return _orthogonal(T), np.hstack([U, N])


def _orthogonal(T: np.ndarray) -> np.ndarray:
    """T rotated to have orthogonal columns. Rotating keeps the features white."""
    for _ in range(2):  # one SVD cannot resolve lengths more than 16 digits apart
        _, lengths, Vt = np.linalg.svd(T, full_matrices=False)
        T = T @ Vt.T
        if (lengths > 1e-10 * lengths.max(initial=0)).all():
            break
    return T
