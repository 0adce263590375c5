"""`solve_readout`: check the links, state the problem once, and hand it to a solver."""

import logging
import time
from collections.abc import Mapping
from numbers import Real
from typing import Literal

import numpy as np

from youla.convex.interior_point import solve_structured
from youla.convex.program import Program, Solution
from youla.convex.readout import Link, Readout
from youla.convex.reference import solve_with_clarabel
from youla.convex.scaling import normalise
from youla.convex.statement import Constraints, Cost, state
from youla.convex.tall import own_threads
from youla.errors import InputError, SolverError
from youla.memory import require_memory

SOLVERS = ("auto", "structured", "clarabel")

logger = logging.getLogger(__name__)


def solve_readout(
    links: Mapping[str, Link],
    cost: Cost,
    constraints: Constraints = None,
    *,
    regulariser: float = 1e-8,
    solver: Literal["auto", "structured", "clarabel"] = "auto",
) -> Readout:
    """Minimise cost + regulariser·‖θ‖² subject to the constraints, over the readout θ.

    Parameters
    ----------
    links
        The signals by name, each affine in θ. The features may be badly scaled or dependent.
    cost
        A function of the signals that returns a scalar convex cvxpy expression, or "l1", "l2"
        (the sum of squares) or "peak" of `z`. It names the signals that it wants, `theta` among
        them (`lambda z, u: ...`), or takes them all as one namespace (`lambda s: ...`).
    constraints
        A function of the signals that returns a cvxpy constraint, or a list of them.
    regulariser
        The weight of ‖θ‖², in the units of the cost.
    solver
        "structured" takes linear and quadratic programs, and "clarabel" any cone. "auto" tries
        the first, and gives the second whatever that cannot solve.

    Raises
    ------
    InputError
        For NaN, wrong shapes, and a problem that is not convex or is unbounded.
    InfeasibleError
        With the positions of the constraints that conflict.
    SolverError
        If the solver does not reach its accuracy.
    TooLargeError
        If the problem would not fit in memory.
    """
    start = time.perf_counter()
    if solver not in SOLVERS:
        raise InputError(f"Unknown solver {solver!r}. Use one of {', '.join(map(repr, SOLVERS))}.")
    if not (isinstance(regulariser, Real) and 0 <= regulariser < np.inf):
        raise InputError(f"regulariser must be a finite number, at least 0, found {regulariser!r}.")

    with own_threads():
        links, P = _checked(links)
        with_theta = {**links, "theta": Link(np.zeros(P), np.eye(P))}
        program = normalise(*state(with_theta, cost, constraints, regulariser))
        name, solution = _solve(program, solver)
        signals = {key: link.signal(solution.theta) for key, link in links.items()}
    return Readout(
        theta=solution.theta,
        signals=signals,
        objective=float(solution.objective * program.cost_unit),
        solver=name,
        iterations=solution.iterations,
        residuals=solution.residuals,
        seconds=time.perf_counter() - start,
    )


def _solve(program: Program, solver: str) -> tuple[Literal["structured", "clarabel"], Solution]:
    if solver != "clarabel":
        try:
            return "structured", solve_structured(program)
        except SolverError as error:
            if solver == "structured":
                raise
            logger.info("Handing the problem to Clarabel. %s", error)
    return "clarabel", solve_with_clarabel(program)


def _checked(links: Mapping[str, Link]) -> tuple[dict[str, Link], int]:
    """The links with arrays of matching shapes, and the length P of θ."""
    if not isinstance(links, Mapping) or not links:
        raise InputError('links must map at least one name to a Link, as {"z": Link(offset, Phi)}.')
    checked, P = {}, 0
    for name, link in links.items():
        if not isinstance(name, str) or name == "theta":
            raise InputError(f"A link cannot be named {name!r}. Use a string other than 'theta'.")
        if not isinstance(link, Link):
            raise InputError(f"Link {name!r} must be a Link, found {type(link).__name__}.")
        offset, Phi = np.asarray(link.offset), np.asarray(link.Phi)
        for part in (offset, Phi):
            if part.dtype.kind not in "fiub":
                raise InputError(f"Link {name!r} must hold real numbers, found {part.dtype}.")
        P = P or (Phi.shape[-1] if Phi.ndim > offset.ndim else 0)
        if not P or Phi.shape != (*offset.shape, P):
            raise InputError(
                f"Link {name!r} has an offset of shape {offset.shape}, so Phi must have shape "
                f"{(*offset.shape, P) if P else 'offset.shape + (P,)'}, found {Phi.shape}."
            )
        checked[name] = Link(offset, Phi)

    entries = sum(link.offset.size for link in checked.values())
    require_memory(
        8 * entries * P + 80 * P**2,
        f"A readout of {P:,} features over {entries:,} signal entries",
        "Use fewer samples or features.",
    )
    for name, link in checked.items():
        with np.errstate(invalid="ignore", over="ignore"):
            if not np.isfinite(link.signal(np.ones(P))).all():
                raise InputError(f"Link {name!r} holds NaN or infinity. Check what produced it.")
    return checked, P
