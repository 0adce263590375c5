"""A basis θ = Tη in which the features are white, without the directions that do nothing."""

import numpy as np
from scipy import sparse

from youla.convex.tall import Features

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
    norms[norms == 0] = 1
    values, V = np.linalg.eigh(G / np.outer(norms, norms))
    floor = RESOLVED * max(values[-1], 1)
    T = V / norms[:, None] / np.sqrt(np.maximum(values, floor))
    N = T[:, :0]

    if values[0] < floor:
        # A Gram matrix squares the condition number, so look again in the stretched basis.
        values, V = np.linalg.eigh(features.gram(C, T))
        keep = values > DEPENDENT / RESOLVED
        T, N = T @ V[:, keep] / np.sqrt(values[keep]), np.linalg.qr(T @ V[:, ~keep]).Q
        T -= N @ (N.T @ T)
    return T @ np.linalg.svd(T, full_matrices=False).Vh.T, N
