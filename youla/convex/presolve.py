"""Reduce a linear or quadratic program to inequalities on a tall dense matrix.

Equalities are eliminated, squares that involve only signals become one Gram matrix, and rows that
look at the same combination of signals, such as u ≤ 5 and −u ≤ 5, share one row of B.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from youla.convex.program import (
    NOBODY,
    Program,
    UnstructuredError,
    blamed,
    infeasible,
    scaled,
    selection,
)
from youla.convex.tall import Features
from youla.memory import require_memory

SUBSTITUTION_ROUNDS = 50
LARGEST_QUADRATIC_FORM = 2000
TOLERANCE = 1e-9  # of an equality, in a normalised program


@dataclass(frozen=True, eq=False)
class Reduced:
    """Minimise ½‖Fe‖² + cᵀe + ½ηᵀQη + qᵀη + constant subject to Ge ≤ h.

    e = (v, a) holds v = Bη and the auxiliary variables. The readout is θ = theta + Tη.
    """

    F: sparse.csr_array
    c: np.ndarray
    G: sparse.csr_array
    h: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    q: np.ndarray
    constant: float
    theta: np.ndarray
    T: np.ndarray
    owner: np.ndarray  # of each row of G
    equalities: np.ndarray  # the positions of the user's, which have been eliminated
    folded: np.ndarray | float = 0.0  # the part of q that stands for rows screened out


@dataclass(frozen=True, eq=False)
class _Sparse:
    """Minimise ½‖Fx‖² + cᵀx + constant subject to Ex = f and Gx ≤ h."""

    F: sparse.csr_array
    c: np.ndarray
    constant: float
    E: sparse.csr_array
    f: np.ndarray
    equality_owner: np.ndarray
    G: sparse.csr_array
    h: np.ndarray

    def shifted(self, origin: np.ndarray) -> "_Sparse":
        """The same problem in x − origin."""
        residual = self.F @ origin
        return replace(
            self,
            c=self.c + self.F.T @ residual,
            constant=self.constant + self.c @ origin + residual @ residual / 2,
            f=self.f - self.E @ origin,
            h=self.h - self.G @ origin,
        )


def reduce(program: Program) -> Reduced:
    """The reduced form of a program, or `UnstructuredError` if it has none."""
    if not program.is_polyhedral:
        raise UnstructuredError("it is not a linear or quadratic program")
    features, n, zero = program.features, program.features.size, program.cones.zero
    problem = _Sparse(
        F=_square_root(program.H),
        c=program.c,
        constant=program.constant,
        E=program.A[:zero],
        f=program.b[:zero],
        equality_owner=program.owner[:zero],
        G=program.A[zero:],
        h=program.b[zero:],
    )
    problem = _substitute_auxiliaries(problem, n)

    def on_signals(M: sparse.csr_array) -> sparse.csr_array:
        return scaled(M[:, :n], None, program.link_scale)

    # The equalities that remain confine η to an affine subspace.
    theta, T, Q, q = np.zeros(features.P), program.T, program.Q, np.zeros(len(program.Q))
    if len(problem.f):
        eta, N = _subspace(features.product(on_signals(problem.E), T), problem)
        theta, T, Q, q = T @ eta, T @ N, N.T @ Q @ N, N.T @ Q @ eta
        origin = np.pad(features.signals(theta) * program.link_scale, (0, len(problem.c) - n))
        problem = problem.shifted(origin)
        problem = replace(problem, constant=problem.constant + eta @ program.Q @ eta / 2)

    # The cost of the signals alone needs Φ once, here, and never again.
    mixed = np.diff(problem.F[:, n:].indptr) > 0
    Q = Q + _gram(features, on_signals(problem.F[~mixed]), T)
    if problem.c[:n].any():
        q = q + features.gradient(problem.c[:n] * program.link_scale) @ T

    rows = sparse.vstack([problem.G, problem.F[mixed]], format="csr")
    multiples, distinct = _distinct_rows(on_signals(rows))
    require_memory(
        8 * (distinct.shape[0] + features.size) * features.P + 400 * rows.shape[0],
        f"A readout of {features.P:,} features over {features.size:,} signal entries",
        "Use fewer samples or features.",
    )
    rows = sparse.hstack([multiples, rows[:, n:]], format="csr")
    return Reduced(
        F=rows[len(problem.h) :],
        c=np.pad(problem.c[n:], (distinct.shape[0], 0)),
        G=rows[: len(problem.h)],
        h=problem.h,
        B=features.product(distinct, T),
        Q=Q,
        q=q,
        constant=problem.constant,
        theta=theta,
        T=T,
        owner=program.owner[zero:],
        equalities=np.setdiff1d(program.owner[:zero], NOBODY),
    )


def _gram(features: Features, C: sparse.csr_array, T: np.ndarray) -> np.ndarray:
    """The Gram matrix of CΦT: from that of CΦ, at a third of the price, if little cancels."""
    raw = features.gram(C)
    G = T.T @ raw @ T
    uncancelled = np.diag(raw) @ T**2
    return G if uncancelled.sum() <= 1e4 * np.trace(G) else features.gram(C, T)


def _square_root(H: sparse.csr_array) -> sparse.csr_array:
    """F with FᵀF = H. H is diagonal, but for a dense block from each `cp.quad_form`."""
    coupled, diagonal = np.diff(H.indptr) > 1, H.diagonal()
    parts = [selection(np.flatnonzero(~coupled & (diagonal > 0)), np.sqrt(np.abs(diagonal)))]
    if coupled.any():
        _, labels = connected_components(H, directed=False)
        for label in np.unique(labels[coupled]):
            members = np.flatnonzero(labels == label)
            if len(members) > LARGEST_QUADRATIC_FORM:
                raise UnstructuredError(f"a quadratic form couples {len(members):,} variables")
            values, V = np.linalg.eigh(H[members][:, members].toarray())
            root = (V * np.sqrt(np.maximum(values, 0))).T[values > 0]
            parts.append(sparse.csr_array(root) @ selection(members, np.ones(H.shape[0])))
    return sparse.vstack(parts, format="csr")


def _substitute_auxiliaries(problem: _Sparse, n: int) -> _Sparse:
    """Solve each equality that holds an auxiliary variable for it. Signals are x[:n]."""
    for _ in range(SUBSTITUTION_ROUNDS):
        rows, columns, pivots = _pivots(problem, n)
        if not len(rows):
            return problem
        # x = origin + Z·x[kept]
        size = len(problem.c)
        kept = np.delete(np.arange(size), columns)
        scatter = sparse.csr_array((1 / pivots, (columns, rows)), shape=(size, len(problem.f)))
        Z = (sparse.eye_array(size, format="csr") - scatter @ problem.E)[:, kept]
        problem = problem.shifted(scatter @ problem.f)
        others = np.delete(np.arange(len(problem.f)), rows)
        E = problem.E[others] @ Z
        E.data[np.abs(E.data) < 1e-14] = 0  # what cancelled must not become a pivot
        E.eliminate_zeros()
        problem = replace(
            problem,
            F=problem.F @ Z,
            c=Z.T @ problem.c,
            E=E,
            f=problem.f[others],
            equality_owner=problem.equality_owner[others],
            G=problem.G @ Z,
        )
    raise UnstructuredError("its equalities chain auxiliary variables together")


def _pivots(problem: _Sparse, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of auxiliary entries of E that can be eliminated at once."""
    E = problem.E.tocoo()
    entries = np.flatnonzero(E.col >= n)
    alone = np.bincount(E.col)[E.col[entries]] == 1
    entries = entries[alone] if alone.any() else entries[:1]
    # Of each row's candidates, the one in the fewest inequalities spreads the least.
    spread = np.bincount(problem.G.indices, minlength=len(problem.c))[E.col[entries]]
    entries = entries[np.lexsort((spread, E.row[entries]))]
    entries = entries[np.diff(E.row[entries], prepend=-1) > 0]
    return E.row[entries], E.col[entries], E.data[entries]


def _subspace(E: np.ndarray, problem: _Sparse) -> tuple[np.ndarray, np.ndarray]:
    """The shortest η with Eη = f, and an orthonormal basis of the null space of E."""
    U, singular, Vt = np.linalg.svd(E, full_matrices=len(E) < E.shape[1])
    rank = np.count_nonzero(singular > 1e-12 * singular.max(initial=1))
    eta = Vt[:rank].T @ (U[:, :rank].T @ problem.f / singular[:rank])
    missed = E @ eta - problem.f
    if np.abs(missed).max() > TOLERANCE * np.abs(eta).max(initial=1):
        raise infeasible(blamed(problem.equality_owner, problem.E, missed))
    return eta, Vt[rank:].T


def _distinct_rows(C: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """M and D with C = MD, where M has one entry a row, and D has no parallel rows."""
    C.sort_indices()
    filled = np.diff(C.indptr) > 0
    C = C[filled]
    leading = C.data[C.indptr[:-1]]
    C.data /= np.repeat(leading, np.diff(C.indptr))
    # Equal rows have equal projections. With two, unequal rows practically never do.
    probe = np.random.default_rng(0).random((C.shape[1], 2))
    probe[:, 0] += np.arange(C.shape[1])  # so that D reads Φ in order
    _, first, group = np.unique(
        (C @ probe).view(complex).ravel(), return_index=True, return_inverse=True
    )
    indptr = np.concatenate([[0], np.cumsum(filled)])
    return sparse.csr_array((leading, group, indptr), shape=(len(filled), len(first))), C[first]
