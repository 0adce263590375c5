"""The bound that no controller can beat: the optimum with the disturbance known in advance."""

import warnings

import cvxpy as cp
import numpy as np

from ren.explicit import Array
from youla.model import custom
from youla.model.problem import Problem


def foresight_costs(problem: Problem, d: Array) -> Array:
    """Return the least cost of each scenario of `d`, which has shape (time, channel, scenario).

    The bound is for the exact linear plant, from rest and within the input limits. The cost is the
    user's own where there is one, with θ = 0; their constraints are left out, since a controller
    may break them. It is infinite where no input keeps the plant within the solver's range, and
    NaN where the solver fails.
    """
    return np.array([_least_cost(problem, d[:, :, k]) for k in range(d.shape[2])])


def _least_cost(problem: Problem, d: Array) -> float:
    model, size = problem.model, problem.scales.u
    # The states stay variables: that keeps the problem sparse, and sound for unstable plants.
    x, share = cp.Variable((len(d), model.nx)), cp.Variable((len(d), model.nu))
    u = share @ np.diag(size)
    z = x @ model.C1.T + d @ model.D11.T + u @ model.D12.T
    following = x @ model.A.T + d @ model.B1.T + u @ model.B2.T
    constraints = [x[0] == 0, x[1:] == following[:-1]]
    for sign, limits in zip((-1, 1), problem.room, strict=True):
        for i in np.flatnonzero(np.isfinite(limits)):
            constraints.append(sign * share[:, i] <= sign * limits[i] / size[i])
    if problem.own_cost is None:
        cost = custom.stated_norms(problem.norms, z, u)
    else:
        y = x @ model.C2.T + d @ model.D21.T
        absolute = {
            "u": u + np.tile(problem.u_rest, (len(d), 1)),
            "y": y + np.tile(problem.y_rest, (len(d), 1)),
        }
        cost = custom.stated_cost(
            problem.own_cost, {"z": z, **absolute, "theta": cp.Constant(np.zeros(1))}
        )
    programme = cp.Problem(cp.Minimize(cost), constraints)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            programme.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)
    except cp.SolverError:
        return np.nan
    solved = programme.status in (
        cp.OPTIMAL,
        cp.OPTIMAL_INACCURATE,
        cp.INFEASIBLE,
        cp.INFEASIBLE_INACCURATE,
    )
    return float(programme.value) if solved else np.nan
