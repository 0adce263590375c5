"""The bound that no controller can beat: the optimum with the scenario known in advance."""

import warnings

import cvxpy as cp
import numpy as np

from ren.explicit import Array
from youla.baselines.condensing import cost_unit
from youla.model import custom
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios


def foresight_costs(problem: Problem, scenarios: Scenarios) -> Array:
    """Return the least cost of each scenario, with its disturbance and reference known in advance.

    The bound is for the exact linear plant, from the scenario's first state, and within the limits
    on the input's size and rate. The cost is the user's own where there is one, with θ = 0. Their
    constraints and output limits are left out, since a controller may break them. It is infinite
    where no input keeps the plant within the solver's range, and NaN where the solver fails.
    """
    return np.array([_least_cost(problem, scenarios.pick([k])) for k in range(scenarios.count)])


def _least_cost(problem: Problem, one: Scenarios) -> float:
    model, size, d = problem.model, problem.scales.u, one.d[:, :, 0]
    # The states stay variables: that keeps the problem sparse, and sound for unstable plants.
    x, share = cp.Variable((len(d), model.nx)), cp.Variable((len(d), model.nu))
    u = share @ np.diag(size)
    offset, steady = problem.errors(model.D11 @ one.d, one.r)
    z = x @ model.C1.T + offset[:, :, 0] + u @ model.D12.T
    following = x @ model.A.T + d @ model.B1.T + u @ model.B2.T
    constraints = [x[0] == model.B0[:, : len(one.x0)] @ one.x0[:, 0], x[1:] == following[:-1]]
    moves = cp.vstack([share[:1], share[1:] - share[:-1]])
    for signal, ends in ((share, problem.room), (moves, problem.du_limits)):
        for sign, limits in zip((-1, 1), ends, strict=True):
            for i in np.flatnonzero(np.isfinite(limits)):
                constraints.append(sign * signal[:, i] <= sign * limits[i] / size[i])
    if problem.own_cost is None:
        held = None if steady is None else steady[:, :, 0]
        cost = custom.stated_norms(problem.norms, z, u, steady=held)
    else:
        seen = problem.as_seen(z, u, x @ model.C2.T + d @ model.D21.T)
        cost = custom.stated_cost(problem.own_cost, {**seen, "theta": cp.Constant(np.zeros(1))})
    # In the user's units the cost may be so flat that the solver's regularisation outweighs it.
    unit = cost_unit(problem) / len(d)
    programme = cp.Problem(cp.Minimize(cost / unit), constraints)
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
    return unit * float(programme.value) if solved else np.nan
