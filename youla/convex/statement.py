"""State the problem with cvxpy, on the signals alone, where it is sparse and compiles quickly."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from youla.convex.calling import call_with_signals
from youla.convex.program import NOBODY, Program, infeasible
from youla.convex.readout import Link
from youla.convex.tall import Features
from youla.errors import InputError

Cost = str | Callable[..., Any]
Constraints = Callable[..., Any] | None

NAMED_COSTS: dict[str, Callable[..., Any]] = {
    "l1": lambda z: cp.sum(cp.abs(z)),
    "l2": lambda z: cp.sum_squares(z),
    "peak": lambda z: cp.max(cp.abs(z)),
}


def state(
    links: Mapping[str, Link], cost: Cost, constraints: Constraints, regulariser: float
) -> tuple[Program, dict[str, Link]]:
    """The program, in the user's units, and the links that it uses, in the order of its x."""
    signals = {name: cp.Variable(link.offset.shape, name=name) for name, link in links.items()}
    listed = _constraints(constraints, signals)
    problem = cp.Problem(cp.Minimize(_cost(cost, signals)), list(listed.values()))
    if problem.is_mixed_integer():
        raise InputError("Integer and boolean variables are not convex. Use continuous ones.")
    present = {variable.id for variable in problem.variables()}
    used = {name: link for name, link in links.items() if signals[name].id in present}
    if not used:
        raise InputError(
            f"Neither the cost nor the constraints use a signal. They are {', '.join(signals)}."
        )

    data, constant = _compile(problem)
    compiled = data[cp.settings.PARAM_PROB]
    order = _signals_first([signals[name] for name in used], compiled.var_id_to_col, len(data["c"]))
    A, c = sparse.csc_array(data["A"])[:, order].tocsr(), data["c"][order]
    H = sparse.csr_array(data.get("P", (len(c), len(c))), dtype=float)[order][:, order]
    position = {constraint.id: index for index, constraint in listed.items()}
    owner = np.repeat(
        np.array([position.get(row.id, NOBODY) for row in compiled.constraints], dtype=int),
        [row.size for row in compiled.constraints],
    )
    # cvxpy keeps half of the rows of a semidefinite constraint, and those come last.
    cones = copy.copy(data["dims"])
    if len(owner) != len(data["b"]):
        owner = np.resize(owner, len(data["b"]))
        owner[cones.zero + cones.nonneg :] = NOBODY

    # An infinite bound is no bound, or one that nothing meets.
    inequality = np.zeros(len(owner), dtype=bool)
    inequality[cones.zero : cones.zero + cones.nonneg] = True
    if (impossible := inequality & (data["b"] == -np.inf)).any():
        raise infeasible(np.setdiff1d(owner[impossible], NOBODY))
    keep = ~(inequality & (data["b"] == np.inf))
    cones.nonneg -= np.count_nonzero(~keep)
    A, b, owner = (A, data["b"], owner) if keep.all() else (A[keep], data["b"][keep], owner[keep])
    if not all(np.isfinite(part).all() for part in (A.data, b, H.data, c, constant)):
        raise InputError("The cost or the constraints hold NaN or infinity. Check their constants.")
    A.eliminate_zeros()
    H.eliminate_zeros()

    P = links["theta"].offset.size
    features = Features([_as_matrix(link.Phi, P) for link in used.values()], P)
    origin = np.zeros(len(c))
    origin[: features.size] = np.concatenate([link.offset.ravel() for link in used.values()])
    program = Program(
        H=H,
        c=c + H @ origin,
        constant=constant + origin @ (c + H @ origin / 2),
        A=A,
        b=b - A @ origin,
        cones=cones,
        owner=owner,
        features=features,
        origin=origin,
        link_scale=np.ones(features.size),
        T=np.eye(P),
        Q=2 * regulariser * np.eye(P),
    )
    return program, used


def _cost(cost: Cost, signals: Mapping[str, cp.Variable]) -> cp.Expression:
    if isinstance(cost, str):
        if cost not in NAMED_COSTS:
            raise InputError(
                f"Unknown cost {cost!r}. Use {', '.join(map(repr, NAMED_COSTS))} "
                "or a function of the signals."
            )
        if "z" not in signals:
            raise InputError(
                f"The cost {cost!r} penalises z, but the signals are {', '.join(signals)}. "
                "Name a link z, or give the cost as a function."
            )
        cost = NAMED_COSTS[cost]
    value = call_with_signals(cost, signals)
    if isinstance(value, int | float):
        value = cp.Constant(value)
    if not isinstance(value, cp.Expression):
        raise InputError(f"The cost must return a cvxpy expression, found {type(value).__name__}.")
    if value.size != 1 or value.is_complex():
        raise InputError(
            f"The cost must be a real scalar, found shape {value.shape}. "
            "Reduce it with cp.sum, cp.max or a norm."
        )
    if not value.is_convex():
        raise InputError(
            f"The cost is not convex by cvxpy's rules: its curvature is {value.curvature.lower()}. "
            "Build it from convex atoms, such as cp.abs, cp.sum_squares and cp.maximum."
        )
    return value


def _constraints(
    constraints: Constraints, signals: Mapping[str, cp.Variable]
) -> dict[int, cp.Constraint]:
    """The user's constraints by position, without those on an empty selection."""
    value = None if constraints is None else call_with_signals(constraints, signals)
    if value is None:
        return {}
    several = isinstance(value, Iterable) and not isinstance(value, cp.Expression)
    listed = list(value) if several else [value]
    for position, constraint in enumerate(listed):
        if not isinstance(constraint, cp.Constraint):
            raise InputError(
                f"constraints[{position}] must be a cvxpy constraint, such as u <= 5, "
                f"found {type(constraint).__name__}."
            )
        if not constraint.is_dcp():
            raise InputError(
                f"constraints[{position}] is not convex by cvxpy's rules. "
                "Write it as convex <= concave, or affine == affine."
            )
    return {position: item for position, item in enumerate(listed) if item.size}


def _compile(problem: cp.Problem) -> tuple[dict[str, Any], float]:
    """cvxpy's matrices in Clarabel's form, and the constant of the objective."""
    try:
        data, _, inverse = problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, canon_backend="COO"
        )
    except (ValueError, cp.error.ParameterError, cp.error.SolverError) as error:
        raise InputError(f"cvxpy cannot compile the cost and constraints: {error}") from error
    return data, float(inverse[-1][cp.settings.OFFSET])


def _signals_first(signals: list[cp.Variable], first: Mapping[int, int], n: int) -> np.ndarray:
    """An order of cvxpy's columns: each signal's in C order (cvxpy's is Fortran), then the rest."""
    columns = np.concatenate(
        [first[s.id] + np.arange(s.size).reshape(s.shape, order="F").ravel() for s in signals]
    )
    return np.concatenate([columns, np.delete(np.arange(n), columns)])


def _as_matrix(Phi: np.ndarray, P: int) -> np.ndarray:
    matrix = np.ascontiguousarray(Phi, dtype=float).reshape(-1, P)
    matrix.flags.writeable = False  # of this view only: numba then compiles for one type
    return matrix
