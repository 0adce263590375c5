"""The Newton system of a reduced program, at the price of one Gram product and one Cholesky factor.

Vectors are laid out as x = (local, v, shared, η), with the kinds of column of `blocks`. A point
or a step keeps v = Bη. A gradient leaves its part in v apart, until `project` adds it to η's.
"""

import numpy as np
from scipy import sparse

from youla.convex import tall
from youla.convex.blocks import Blocks
from youla.convex.presolve import Reduced
from youla.convex.program import UnstructuredError
from youla.convex.schur import Cholesky, SchurComplement

CROWDED = 48  # a row or column with more auxiliary entries than this joins no block
MOST_SHARED = 2000
MOST_LONG_ROWS = 200
PROBES = 8  # random directions behind each estimate of the variances


class NewtonSystem:
    """Solves (H + GᵀWG)·dx = r, where H is the Hessian of the cost and W is diagonal.

    Long rows, such as Σ|u| ≤ budget, would join all blocks into one. They stay out of the blocks,
    and come back as a low-rank term.
    """

    def __init__(self, problem: Reduced) -> None:
        self.B, self.Q = problem.B, problem.Q
        linked, p = self.B.shape
        J = sparse.vstack([problem.G, problem.F], format="csr")
        self._is_long, local, shared = _classify(J[:, linked:])
        order = np.concatenate([linked + local, np.arange(linked), linked + shared])
        J = J[:, order]

        # x = (v, a, η)[order], in the terms of `Reduced`
        self.order = np.concatenate([order, len(order) + np.arange(p)])
        self.local = slice(0, len(local))
        self.v = slice(len(local), len(local) + linked)
        self.dense = slice(self.v.stop, None)
        self.eta = slice(len(order), None)
        self._blocks = Blocks(J[~self._is_long], len(local), linked)
        self._schur = SchurComplement(self._blocks, self.B, len(shared))
        self._regulariser = np.pad(self.Q, (len(shared), 0))

        J.resize(J.shape[0], len(order) + p)
        self._long_rows = J[self._is_long].toarray()
        self.G, self._F = J[: len(problem.h)], J[len(problem.h) :]
        self.Gt = self.G.T.tocsr()
        self.c = np.concatenate([problem.c[order], problem.q])

    def hessian_times(self, x: np.ndarray) -> np.ndarray:
        """Hx, as a gradient."""
        result = self._F.T @ (self._F @ x) if self._F.shape[0] else np.zeros(len(x))
        result[self.eta] = self.Q @ x[self.eta]
        return result

    def project(self, gradient: np.ndarray) -> np.ndarray:
        """The same gradient, with nothing left in v."""
        result = gradient.copy()
        result[..., self.eta] += tall.transposed_times(self.B, gradient[..., self.v])
        result[..., self.v] = 0
        return result

    def factor(self, W: np.ndarray) -> None:
        """Prepare to solve with the weights W of the inequalities."""
        weights = np.concatenate([W, np.ones(self._F.shape[0])])
        self._blocks.factor(weights[~self._is_long])
        rest = self._regulariser.copy()
        if len(self._long_rows):
            # Eliminate the local variables from the long rows, and then their multipliers.
            rows = self._long_rows.copy()
            for row in rows:
                self._blocks.eliminate(row)
            self._long_local = rows[:, self.local]
            self._long_dense = self.project(rows)[:, self.dense]
            self._long_solved = self._long_local / self._blocks.d[self.local]
            inner = self._long_solved @ self._long_local.T + np.diag(1 / weights[self._is_long])
            self._inner = Cholesky(inner)
            rest += self._long_dense.T @ self._inner.solve(self._long_dense)
        self._outer = self._schur.factor(rest)

    def solve(self, r: np.ndarray) -> np.ndarray:
        """The step dx for the gradient r."""
        x = r.copy()
        self._blocks.eliminate(x)
        if x[self.v].any():
            x[self.eta] += tall.transposed_times(self.B, x[self.v])
        if len(self._long_rows):
            moved = self._long_solved @ x[self.local]
            x[self.dense] -= self._long_dense.T @ self._inner.solve(moved)
        x[self.dense] = self._outer.solve(x[self.dense])
        if len(self._long_rows):
            multipliers = self._inner.solve(moved + self._long_dense @ x[self.dense])
            x[self.local] -= multipliers @ self._long_local
        x[self.v] = tall.times(self.B, x[self.eta])
        self._blocks.substitute(x)
        return x

    def variances(self, rng: np.random.Generator) -> np.ndarray:
        """An estimate of how freely each row of Gx moves. Times W, it is the row's leverage.

        The covariance of (shared, η) is the inverse of their matrix, and local variables follow.
        """
        X = np.zeros((PROBES, len(self.c)))
        X[:, self.dense] = self._outer.colour(rng.normal(size=(len(self._regulariser), PROBES))).T
        X[:, self.v] = tall.times(self.B, np.ascontiguousarray(X[:, self.eta].T)).T
        total = np.zeros(self.G.shape[0])
        for x in X:
            self._blocks.substitute(x)
            total += (self.G @ x) ** 2
        return total / PROBES


def _classify(J: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the auxiliary columns: a mask of the long rows, the local columns, the shared ones."""
    is_long = np.diff(J.indptr) > CROWDED
    uses = np.bincount(J[~is_long].indices, minlength=J.shape[1])
    is_shared = (uses > CROWDED) | (uses == 0)
    if np.count_nonzero(is_long) > MOST_LONG_ROWS:
        raise UnstructuredError(f"{is_long.sum():,} rows each sum over many samples")
    if np.count_nonzero(is_shared) > MOST_SHARED:
        raise UnstructuredError(f"{is_shared.sum():,} variables are shared between samples")
    return is_long, np.flatnonzero(~is_shared), np.flatnonzero(is_shared)
