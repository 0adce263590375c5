"""A user's own cvxpy cost and constraints: checked, evaluated, and approximated for tuning."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.optimize

from ren.explicit import Array
from youla.convex.calling import call_with_signals
from youla.errors import InputError
from youla.model import disturbances
from youla.model.costs import NAMED, Cost, Term


def stated_norms(norms: Cost, z: Any, u: Any, count: int = 1, steady: Any = None) -> Any:
    """Return the sum of `Cost.per_scenario` in cvxpy, for `count` scenarios that follow in time."""
    length = z.shape[0] // count
    total = 0
    for term in norms.terms:
        peaks = []
        for weights, signal in term.weighted(z, u, steady):
            if signal.shape[0] < z.shape[0]:  # moves, less those from one scenario to the next
                signal = signal[np.arange(signal.shape[0]) % length != length - 1]
            weighted = signal @ np.diag(weights)[:, weights > 0]
            if term.kind == "l1":
                total += cp.sum(cp.abs(weighted)) / length
            elif term.kind == "l2":
                total += cp.sum_squares(weighted) / length
            else:
                peaks.append(cp.reshape(cp.abs(weighted), (count, -1), order="C"))
        if peaks:
            total += cp.sum(cp.max(cp.hstack(peaks), axis=1))
    return total


def stated_cost(function: Callable[..., Any], signals: Mapping[str, Any]) -> Any:
    """Return the user's cost of one scenario, if it is a convex scalar."""
    cost = call_with_signals(function, signals)
    if not isinstance(cost, cp.Expression) or cost.size != 1:
        found = f"shape {cost.shape}" if isinstance(cost, cp.Expression) else type(cost).__name__
        raise InputError(f"the cost must return a scalar cvxpy expression; found {found}")
    if not cost.is_convex():
        raise InputError(
            f"the cost is not convex by cvxpy's rules (its curvature is {cost.curvature.lower()}); "
            "build it from convex atoms such as cp.norm1, cp.sum_squares, cp.huber and cp.max"
        )
    return cp.sum(cost)


def stated_excesses(function: Callable[..., Any], signals: Mapping[str, Any]) -> list[Any]:
    """Return each of the user's constraints as a convex expression that must not be positive."""
    stated = call_with_signals(function, signals)
    excesses = []
    for number, constraint in enumerate(
        stated if isinstance(stated, list | tuple) else [stated], 1
    ):
        if not isinstance(constraint, cp.constraints.Constraint):
            raise InputError(
                f"constraint {number} must be a cvxpy constraint, such as cp.abs(z) <= 1; "
                f"found {type(constraint).__name__}"
            )
        if not constraint.is_dcp():
            raise InputError(f"constraint {number} is not convex by cvxpy's rules: {constraint}")
        excesses.append(_excess(constraint, number))
    return excesses


def _excess(constraint: Any, number: int) -> Any:
    kinds = cp.constraints
    if isinstance(constraint, kinds.Inequality):
        return constraint.expr
    if isinstance(constraint, kinds.Equality):
        return cp.abs(constraint.expr)
    if isinstance(constraint, kinds.PSD):
        return cp.lambda_max(-(constraint.expr + constraint.expr.T) / 2)
    if isinstance(constraint, kinds.SOC):
        bound, vectors = constraint.args
        return cp.norm(vectors, 2, axis=constraint.axis if vectors.ndim > 1 else None) - bound
    raise InputError(
        f"constraint {number} is a bare {type(constraint).__name__}; write it with <=, >= or =="
    )


def evaluate(
    state: Callable[[Mapping[str, Any]], list[Any]], signals: Mapping[str, Array], theta: Array
) -> Array:
    """Return the largest entry of each expression of `state`, as (expression, scenario).

    `signals` are (time, channel, scenario). A scenario that is not finite gets infinity.
    """
    variables = {name: cp.Variable(run.shape[:2], name=name) for name, run in signals.items()}
    variables["theta"] = cp.Variable(theta.size, name="theta", value=theta.ravel())
    expressions = state(variables)
    known = {variable.id for variable in variables.values()}
    if any(v.id not in known for expression in expressions for v in expression.variables()):
        raise InputError(
            "a cost or constraint of a design may not make cvxpy variables of its own, since it is "
            "also evaluated on simulations; write a slack with cp.pos or cp.max"
        )
    finite = np.logical_and.reduce([np.isfinite(run).all(axis=(0, 1)) for run in signals.values()])
    values = np.full((len(expressions), len(finite)), np.inf)
    for scenario in np.flatnonzero(finite):
        for name, run in signals.items():
            variables[name].save_value(run[:, :, scenario])
        with np.errstate(all="ignore"):
            values[:, scenario] = [np.max(expression.value) for expression in expressions]
    return np.where(np.isnan(values), np.inf, values)


def nearest_norms(
    cost: Callable[[Array, Array], Array], z_size: Array, u_size: Array, horizon: int
) -> Cost:
    """Fit a sum of built-in norms to `cost`, a function of (z, u), on signals of many shapes."""
    nz, nu = len(z_size), len(u_size)
    rng = np.random.default_rng(0)
    shape = (horizon, nz + nu, 8 * (nz + 2 * nu) + 24)
    families = (
        disturbances.steps(1, (5, 50)),
        disturbances.impulses(1, (10, 100), 3),
        disturbances.noise(0.3, 3),
    )
    probes = np.choose(rng.integers(3, size=shape[1:]), [f.draw(rng, shape) for f in families])
    probes *= 10 ** rng.uniform(-2, 0, shape[1:]) * (rng.uniform(size=shape[1:]) < 3 / shape[1])
    probes[:, :, 0] = 0
    z, u = np.split(probes * np.concatenate([z_size, u_size])[:, None], [nz], axis=1)
    values = cost(z, u)
    values = values - values[0]
    usable = np.isfinite(values) & (values != 0)
    # A cost that is flat around rest still needs a direction to tune in.
    fallback = NAMED["l2"](1 / z_size).sized(nz, nu)
    if not usable.any():
        return fallback
    z, u, values = z[:, :, usable], u[:, :, usable], values[usable]
    units = [(kind, np.split(row, [nz, nz + nu])) for kind in NAMED for row in np.eye(nz + 2 * nu)]
    # Relative errors, so that small signals count nearly as much as large ones.
    size = np.abs(values) + 1e-3 * np.abs(values).max()
    basis = np.array([NAMED[kind](*unit).per_scenario(z, u) / size for kind, unit in units]).T
    length = np.linalg.norm(basis, axis=0) + 1e-300
    shares = scipy.optimize.nnls(basis / length, values / size, maxiter=100 * len(units))[0]
    terms: tuple[Term, ...] = ()
    for (kind, unit), share, weight in zip(units, shares, shares / length, strict=True):
        if share > 1e-6:
            factor = np.sqrt(weight) if kind == "l2" else weight
            terms += NAMED[kind](*(factor * part for part in unit)).terms
    return Cost(terms) if any(term.z.any() for term in terms) else fallback
