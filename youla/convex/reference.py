"""Solve a program with Clarabel, with the link as equalities. It takes any cone."""

from typing import Any

import clarabel
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from youla.convex.program import Program, Solution, blamed, infeasible, selection, unbounded
from youla.convex.readout import Residuals
from youla.errors import SolverError
from youla.memory import require_memory

BYTES_PER_ENTRY = 200  # of Φ, over the copies in A, the KKT matrix and its factor
ACCEPTABLE = 1e-6  # the residuals at which a solve that stalls still counts


def solve_with_clarabel(program: Program) -> Solution:
    """The optimum over (x, η), to Clarabel's default accuracy of 1e-8."""
    linked, p = np.flatnonzero(program.link_scale), program.T.shape[1]
    require_memory(
        BYTES_PER_ENTRY * len(linked) * p,
        f"Clarabel, on {len(linked):,} signal entries and {p:,} features,",
        "Use fewer samples or features, or a piecewise linear or quadratic cost and constraints.",
    )
    # Clarabel's gap is relative to an objective without its constant, so undo the shift that
    # moved most of a sum of squares there.
    origin = program.origin * (program.H.diagonal() > 0)
    c = program.c - program.H @ origin
    constant = program.constant - origin @ (c + program.c) / 2

    # Signal entries that nothing uses, or that θ cannot move, have empty columns.
    columns = np.concatenate([linked, np.arange(program.features.size, len(c))])
    Phi = program.features.product(selection(linked, program.link_scale), program.T)
    link = [sparse.eye_array(len(linked), len(columns)), sparse.coo_array(-Phi)]
    A = sparse.block_array([link, [program.A[:, columns], None]], format="csc")
    b = np.concatenate([origin[linked], program.b + program.A @ origin])
    cones = [clarabel.ZeroConeT(len(linked)), *dims_to_solver_cones(program.cones)]
    H = sparse.block_diag([program.H[columns][:, columns], sparse.coo_array(program.Q)])
    H, c = sparse.csc_array(H), np.pad(c[columns], (0, p))

    status, result = _run(H, c, A, b, cones)
    if status == "Solved":
        # Clarabel's own residuals are relative to ‖x‖, so a diverging x can pass as a solution.
        x, s, z = np.array(result.x), np.array(result.s), np.array(result.z)
        objective = result.obj_val + constant
        gap = abs(s @ z) + np.abs(x) @ np.abs(H @ x + c + A.T @ z)
        residuals = Residuals(
            primal=float(np.abs((A @ x + s - b) / (1 + np.abs(s) + np.abs(b))).max(initial=0)),
            dual=result.r_dual,
            gap=float(gap / max(abs(objective), np.sqrt(len(b)))),
        )
        if max(residuals) < ACCEPTABLE:
            return Solution(program.T @ x[len(columns) :], objective, result.iterations, residuals)
        status = f"residuals of {max(residuals):.0e}"

    # Without the cost, Clarabel tells infeasibility from lack of progress far more reliably.
    verdict, check = _run(sparse.csc_array(H.shape), 0 * c, A, b, cones)
    for found, certificate in ((verdict, check), (status, result)):
        if found == "PrimalInfeasible":
            multipliers = np.array(certificate.z)[len(linked) :]
            raise infeasible(blamed(program.owner, program.A, multipliers))
    if status == "DualInfeasible":
        raise unbounded()
    raise SolverError(
        f"Clarabel stopped with {status} after {result.iterations} iterations. The constraints "
        "may leave no room: loosen them, or raise the regulariser."
    )


def _run(
    H: sparse.csc_array, c: np.ndarray, A: sparse.csc_array, b: np.ndarray, cones: list[Any]
) -> tuple[str, Any]:
    """Clarabel's status and result."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.equilibrate_enable = False  # it would undo how `scaling` tames loose bounds
    settings.reduced_tol_feas = ACCEPTABLE
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = ACCEPTABLE
    result = clarabel.DefaultSolver(sparse.triu(H, format="csc"), c, A, b, cones, settings).solve()
    return str(result.status).removeprefix("Almost"), result
