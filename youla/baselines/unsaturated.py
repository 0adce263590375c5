"""An explicit law or loop as the linear system that it is while nothing clips."""

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from ren.explicit import Array, Explicit


def matrices(system: Explicit) -> tuple[Array, Array, Array, Array]:
    """Return A, B, C and D."""
    nx, nv, given = system.nx, system.nv, system.nx + system.nu
    on_given, on_w = system.weights[:, :given], system.weights[:, system.columns["w"]]
    w = scipy.linalg.solve_triangular(
        -system.D11, on_given[:nv], lower=True, unit_diagonal=True, check_finite=False
    )
    whole = on_given[nv:] + on_w[nv:] @ w
    return whole[:nx, :nx], whole[:nx, nx:], whole[nx:, :nx], whole[nx:, nx:]


def transfer(A: Array, B: Array, C: Array, D: Array, z: NDArray) -> NDArray:
    """Return C (zI − A)⁻¹ B + D at each point, of shape (point, output, input)."""
    return C @ np.linalg.solve(z[:, None, None] * np.eye(len(A)) - A, B[None]) + D
