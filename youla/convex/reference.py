"""Solve a program with Clarabel, with the link as equalities. It takes any cone."""

import clarabel
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from scipy import sparse

from youla.convex.program import Program, Solution, blamed, infeasible, selection, unbounded
from youla.convex.readout import Residuals
from youla.errors import SolverError
from youla.memory import require_memory

BYTES_PER_ENTRY = 200  # of Φ, over the copies in A, the KKT matrix and its factor
ACCEPTABLE = 1e-7  # the residuals at which a solve that stalls still counts


def solve_with_clarabel(program: Program) -> Solution:
    """The optimum over (x, η), to Clarabel's default accuracy of 1e-8."""
    linked, p = np.flatnonzero(program.link_scale), program.T.shape[1]
    require_memory(
        BYTES_PER_ENTRY * len(linked) * p,
        f"Clarabel, on {len(linked):,} signal entries and {p:,} features,",
        "Use fewer samples or features, or a piecewise linear or quadratic cost and constraints.",
    )
    # Signal entries that nothing uses, or that θ cannot move, have empty columns.
    columns = np.concatenate([linked, np.arange(program.features.size, len(program.c))])
    Phi = program.features.product(selection(linked, program.link_scale), program.T)
    link = [sparse.eye_array(len(linked), len(columns)), sparse.coo_array(-Phi)]
    A = sparse.block_array([link, [program.A[:, columns], None]], format="csc")
    H = sparse.block_diag([program.H[columns][:, columns], sparse.coo_array(program.Q)])

    # Clarabel's gap is relative to an objective without its constant, so undo the shift that
    # moved most of a sum of squares there.
    origin = program.origin * (program.H.diagonal() > 0)
    c = program.c - program.H @ origin
    constant = program.constant - origin @ (c + program.c) / 2

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.reduced_tol_feas = ACCEPTABLE
    settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = ACCEPTABLE
    result = clarabel.DefaultSolver(
        sparse.triu(H, format="csc"),
        np.pad(c[columns], (0, p)),
        A,
        np.concatenate([origin[linked], program.b + program.A @ origin]),
        [clarabel.ZeroConeT(len(linked)), *dims_to_solver_cones(program.cones)],
        settings,
    ).solve()

    status = str(result.status).removeprefix("Almost")
    if status == "PrimalInfeasible":
        raise infeasible(blamed(program.owner, np.array(result.z)[len(linked) :]))
    if status == "DualInfeasible":
        raise unbounded()
    if status != "Solved":
        raise SolverError(
            f"Clarabel stopped with {status} after {result.iterations} iterations. The constraints "
            "may leave no room: loosen them, or raise the regulariser."
        )
    objective = result.obj_val + constant
    gap = abs(result.obj_val - result.obj_val_dual) / max(abs(objective), 1)
    return Solution(
        theta=program.T @ np.array(result.x)[len(columns) :],
        objective=objective,
        iterations=result.iterations,
        residuals=Residuals(result.r_prim, result.r_dual, gap),
    )
