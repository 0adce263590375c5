"""The cone program that both solvers take, and their ways of answering."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from youla.convex.readout import Residuals
from youla.convex.tall import Features
from youla.errors import InfeasibleError, InputError, SolverError

NOBODY = -1  # the owner of a row that cvxpy added to express an atom


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise ½xᵀHx + cᵀx + constant + ½ηᵀQη subject to b − Ax ∈ cones and the link.

    x = (y, a) holds the signals' departures from their offsets, then the auxiliary variables.
    The link is y = diag(link_scale) Φθ with θ = Tη. Everything else is sparse or of θ's size.
    """

    H: sparse.csr_array
    c: np.ndarray
    constant: float
    A: sparse.csr_array
    b: np.ndarray
    cones: Any  # cvxpy's ConeDims: `zero` rows, then `nonneg` rows, then the other cones
    owner: np.ndarray  # for each row, the position of the user's constraint, or NOBODY
    features: Features
    origin: np.ndarray  # the offsets, and zeros: x + origin are cvxpy's variables
    link_scale: np.ndarray
    T: np.ndarray
    Q: np.ndarray
    cost_unit: float = 1.0  # the user's objective is this times the program's

    @property
    def is_polyhedral(self) -> bool:
        """Whether this is a linear or quadratic program."""
        return self.cones.zero + self.cones.nonneg == len(self.b)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's answer, with the objective in the program's units."""

    theta: np.ndarray
    objective: float
    iterations: int
    residuals: Residuals


class UnstructuredError(SolverError):
    """The program lacks the shape that the structured solver needs."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f'The structured solver cannot take this problem: {reason}. Use solver="auto".'
        )


def scaled(M: sparse.csr_array, rows: np.ndarray | None, columns: np.ndarray) -> sparse.csr_array:
    """diag(rows) M diag(columns)."""
    data = M.data * columns[M.indices]
    if rows is not None:
        data *= np.repeat(rows, np.diff(M.indptr))
    result = sparse.csr_array((data, M.indices.copy(), M.indptr.copy()), shape=M.shape)
    result.eliminate_zeros()
    return result


def selection(indices: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """The rows `indices` of diag(weights)."""
    shape = (len(indices), len(weights))
    return sparse.csr_array((weights[indices], indices, np.arange(len(indices) + 1)), shape=shape)


def blamed(owner: np.ndarray, A: sparse.csr_array, multipliers: np.ndarray) -> np.ndarray:
    """The user's constraints that pull their weight in a certificate of infeasibility."""
    # The second term is for rows that nothing can move.
    forces = np.abs(multipliers) * (abs(A).sum(axis=1) + (np.diff(A.indptr) == 0))
    weight = np.bincount(owner[owner != NOBODY], forces[owner != NOBODY])
    return np.flatnonzero(weight > 1e-3 * weight.max(initial=0))


def infeasible(positions: np.ndarray) -> InfeasibleError:
    """The refusal that names the constraints at `positions`."""
    names = " and ".join(f"constraints[{position}]" for position in positions)
    return InfeasibleError(
        f"No readout meets {names or 'the constraints'}{' together' * (len(positions) > 1)}. "
        "Loosen the bounds, or add a slack variable to them and penalise it in the cost."
    )


def unbounded() -> InputError:
    """The refusal of a cost that falls without limit."""
    return InputError(
        "The cost is unbounded below. Bound the signals or variables that it rewards, "
        "or use a positive regulariser."
    )
