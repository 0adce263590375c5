"""Time `solve_readout` against Clarabel, PIQP and HiGHS, and as the samples grow.

The problem is the echo-REN example of Revay, Wang and Manchester (arXiv 2104.05942, Section IX):
minimise ‖z‖₁ + 1e-4(‖u‖² + ‖θ‖²) subject to |u| ≤ 5, over the readout of a random REN.

The other solvers get whitened features, and each formulation that might suit them, written out by
hand and not timed. `solve_readout` is timed whole, with cvxpy's compilation. HiGHS also gets the
linear part alone. That is another problem, but the quadratic terms are so small here that its
answer is nearly as good, so it is scored on the full cost too and given a ratio of its own.

    python benchmarks/solver.py                  # everything, in under five minutes
    python benchmarks/solver.py --only scaling
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.signal import lfilter

from youla.convex import Link, solve_readout

WEIGHT, LIMIT, HOLD = 1e-4, 5.0, 50
Links = dict[str, Link]


class Run(NamedTuple):
    seconds: float
    theta: np.ndarray
    iterations: int | None = None


def readout_problem(samples: int, nx: int, nv: int, seed: int, whiten: bool = True) -> Links:
    """The links z and u, each of shape (samples, 1), with nx + nv + 2 features.

    Whitening drops dependent features, such as those of neurons that never change sides.
    """
    import torch

    import ren

    def plant(signal: np.ndarray) -> np.ndarray:
        return lfilter([0, 0, 0.3], [1, -1.6 * np.cos(0.2 * np.pi), 0.64], signal, axis=0)

    levels = np.random.default_rng(seed).uniform(-10, 10, (-(-samples // HOLD), 1))
    z0 = plant(np.repeat(levels, HOLD, axis=0)[:samples])

    model = ren.ContractingREN(1, nx, nv, nx + nv + 1, seed=seed, dtype=torch.float64)
    features = np.ones((samples, nx + nv + 2))
    with torch.no_grad():
        # The outputs are [x; w; ỹ], and the innovation ỹ is −z0.
        outputs = torch.eye(nx + nv + 1).split([nx, nv, 1], dim=1)
        for name, value in zip(("C2", "D21", "D22"), outputs, strict=True):
            getattr(model, name).copy_(value)
        model.get_parameter("by").zero_()
        state = None
        for start in range(0, samples, 5000):  # in pieces, so as not to set the peak memory
            y, state = model(torch.from_numpy(-z0[None, start : start + 5000]), state)
            features[start : start + 5000, :-1] = y[0].numpy()
    if whiten:
        values, V = np.linalg.eigh(features.T @ features / samples)
        keep = values > 1e-14 * values[-1]
        features = features @ (V[:, keep] / np.sqrt(values[keep]))
    return {
        "z": Link(z0, np.ascontiguousarray(plant(features))[:, None]),
        "u": Link(np.zeros((samples, 1)), features[:, None]),
    }


def objective(links: Links, theta: np.ndarray) -> float:
    """The cost of a readout, whichever solver found it."""
    z, u = links["z"].signal(theta), links["u"].signal(theta)
    return float(np.abs(z).sum() + WEIGHT * (np.sum(u**2) + theta @ theta))


def structured(links: Links) -> Run:
    """youla's own solver, through its public call."""
    start = time.perf_counter()
    readout = solve_readout(
        links,
        lambda z, u: cp.norm1(z) + WEIGHT * cp.sum_squares(u),
        lambda u: [u <= LIMIT, u >= -LIMIT],
        regulariser=WEIGHT,
        solver="structured",
    )
    return Run(time.perf_counter() - start, readout.theta, readout.iterations)


def cvxpy_clarabel(links: Links, time_limit: float = np.inf) -> Run:
    """The problem as one writes it in cvxpy, compilation included.

    `theta` is NaN if Clarabel stops at `time_limit` seconds, or fails.
    """
    start = time.perf_counter()
    z0, Z, U = _matrices(links)
    theta = cp.Variable(Z.shape[1])
    z, u = z0 + Z @ theta, U @ theta
    cost = cp.norm1(z) + WEIGHT * (cp.sum_squares(u) + cp.sum_squares(theta))
    problem = cp.Problem(cp.Minimize(cost), [u <= LIMIT, u >= -LIMIT])
    try:
        problem.solve(cp.CLARABEL, time_limit=time_limit)
        solved = problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    except cp.SolverError:
        solved = False
    return Run(time.perf_counter() - start, theta.value if solved else np.full(theta.size, np.nan))


def _matrices(links: Links) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return links["z"].offset[:, 0], links["z"].Phi[:, 0], links["u"].Phi[:, 0]


class _QP(NamedTuple):
    """Minimise ½xᵀHx + cᵀx with low ≤ Ax ≤ high and floor ≤ x ≤ ceiling. θ is x[:P]."""

    H: Any
    c: np.ndarray
    A: Any
    low: np.ndarray
    high: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    P: int


def _formulate(links: Links, form: str, weight: float = WEIGHT) -> _QP:
    """Two formulations in which each row of Φ appears once, with ‖u‖² as a Gram matrix.

    "hinge" writes |z| = 2t − z with t ≥ z and t ≥ 0, and bounds the rows of u.
    "split" writes z = p − q with p, q ≥ 0, and makes u a bounded variable.
    """
    z0, Z, U = _matrices(links)
    n, P = Z.shape
    eye, ones, free = sparse.eye_array(n), np.ones(n), np.full(P, np.inf)
    if form == "hinge":
        A = sparse.block_array([[Z, -eye], [U, None]], format="csc")
        c = np.r_[-Z.sum(axis=0), 2 * ones]
        low, high = np.r_[-np.inf * ones, -LIMIT * ones], np.r_[-z0, LIMIT * ones]
        floor, ceiling = np.r_[-free, 0 * ones], np.r_[free, np.inf * ones]
    else:
        A = sparse.block_array([[Z, -eye, eye, None], [U, None, None, -eye]], format="csc")
        c = np.r_[np.zeros(P), ones, ones, 0 * ones]
        low = high = np.r_[-z0, 0 * ones]
        floor = np.r_[-free, 0 * ones, 0 * ones, -LIMIT * ones]
        ceiling = np.r_[free, np.inf * ones, np.inf * ones, LIMIT * ones]
    H = sparse.csc_array(2 * weight * (U.T @ U + np.eye(P)))
    H.resize(len(c), len(c))
    return _QP(H, c, A, low, high, floor, ceiling, P)


def _clarabel(links: Links, form: str, method: str) -> Run:
    import clarabel

    qp = _formulate(links, form)
    rows = sparse.vstack([qp.A, sparse.eye_array(len(qp.c))], format="csr")
    low, high = np.r_[qp.low, qp.floor], np.r_[qp.high, qp.ceiling]
    equal = low == high
    above, below = np.isfinite(high) & ~equal, np.isfinite(low) & ~equal
    A = sparse.vstack([rows[equal], rows[above], -rows[below]], format="csc")
    b = np.r_[high[equal], high[above], -low[below]]
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(len(b) - equal.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, method
    H = sparse.triu(qp.H, format="csc")
    start = time.perf_counter()
    x = clarabel.DefaultSolver(H, qp.c, A, b, cones, settings).solve().x
    return Run(time.perf_counter() - start, np.array(x[: qp.P]))


def _piqp(links: Links, form: str, method: str) -> Run:
    import piqp  # type: ignore[import-untyped]

    qp = _formulate(links, form)
    dense = method == "dense_cholesky"
    H, A = (M.toarray(order="F") if dense else sparse.csc_matrix(M) for M in (qp.H, qp.A))
    rows = {"A": A, "b": qp.high} if form == "split" else {"G": A, "h_l": qp.low, "h_u": qp.high}
    solver = piqp.DenseSolver() if dense else piqp.SparseSolver()
    solver.settings.kkt_solver = getattr(piqp.KKTSolver, method)
    start = time.perf_counter()
    solver.setup(H, qp.c, **rows, x_l=qp.floor, x_u=qp.ceiling)
    solver.solve()
    return Run(time.perf_counter() - start, solver.result.x[: qp.P].copy())


def _highs(links: Links, form: str, method: str, weight: float = WEIGHT) -> Run:
    import highspy

    if form == "dual":
        # Of the linear program. It has only P rows, and θ is their multipliers.
        z0, Z, U = _matrices(links)
        ones, P = np.ones(len(z0)), Z.shape[1]
        A, c = sparse.csc_array(np.r_[Z, U, -U].T), np.r_[-z0, LIMIT * ones, LIMIT * ones]
        floor, ceiling = np.r_[-ones, 0 * ones, 0 * ones], np.r_[ones, np.inf * ones, np.inf * ones]
        qp = _QP(None, c, A, np.zeros(P), np.zeros(P), floor, ceiling, P)
    else:
        qp = _formulate(links, form, weight)
    model = highspy.HighsModel()
    lp, matrix = model.lp_, model.lp_.a_matrix_
    lp.num_row_, lp.num_col_ = qp.A.shape
    lp.col_cost_, lp.col_lower_, lp.col_upper_ = qp.c, qp.floor, qp.ceiling
    lp.row_lower_, lp.row_upper_ = qp.low, qp.high
    matrix.start_, matrix.index_, matrix.value_ = qp.A.indptr, qp.A.indices, qp.A.data
    if weight:
        H, hessian = sparse.tril(qp.H, format="csc"), model.hessian_
        hessian.dim_ = len(qp.c)
        hessian.start_, hessian.index_, hessian.value_ = H.indptr, H.indices, H.data
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("solver", method)
    solver.setOptionValue("presolve", "off")
    start = time.perf_counter()
    solver.passModel(model)
    solver.run()
    seconds, solution = time.perf_counter() - start, solver.getSolution()
    return Run(
        seconds, np.array(solution.row_dual if form == "dual" else solution.col_value)[: qp.P]
    )


QUADRATIC: dict[str, Callable[[Links], Run]] = {
    "cvxpy + Clarabel": cvxpy_clarabel,
    **{
        f"{name}, {form}, {method}": partial(solve, form=form, method=method)
        for name, solve, forms, methods in [
            ("Clarabel", _clarabel, ["hinge", "split"], ["qdldl", "faer"]),
            ("PIQP", _piqp, ["hinge", "split"], ["sparse_ldlt", "sparse_ldlt_cond"]),
            ("PIQP", _piqp, ["hinge"], ["dense_cholesky"]),
            ("HiGHS", _highs, ["hinge"], ["choose"]),
        ]
        for form in forms
        for method in methods
    },
}
LINEAR: dict[str, Callable[[Links], Run]] = {
    f"HiGHS, linear part, {form}, {method}": partial(_highs, form=form, method=method, weight=0.0)
    for form, method in [("hinge", "ipm"), ("dual", "ipm"), ("dual", "simplex")]
}


def _isolated(function: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
    """The function's result from a new process, or None if that takes over `limit` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(int)  # so that starting the process does not count against the limit
        try:
            return pool.apply_async(function, arguments).get(limit)
        except multiprocessing.TimeoutError:
            return None


def compare(links: Links, limit: float) -> None:
    """Print each solver's time over ours, and how far its cost is from ours."""
    structured(links)  # loads the compiled kernels
    ours = sorted((structured(links) for _ in range(5)), key=lambda run: run.seconds)[2]
    optimum = objective(links, ours.theta)

    def report(name: str, run: Run | None) -> float:
        """Print a row. Return its ratio: a lower bound if stopped, infinity if it disagrees."""
        if run is None:
            ratio = limit / ours.seconds
            print(f"{name:36}{f'> {limit:.0f}':>9}{f'> {ratio:.0f}':>8}", flush=True)
            return ratio
        ratio, apart = run.seconds / ours.seconds, objective(links, run.theta) / optimum - 1
        excess = max(np.abs(links["u"].signal(run.theta)).max() - LIMIT, 0)
        print(f"{name:36}{run.seconds:9.3f}{ratio:8.1f}{apart:12.0e}{excess:12.0e}", flush=True)
        return ratio if abs(apart) < 1e-6 and excess < 1e-6 else np.inf

    print(f"{'solver':36}{'seconds':>9}{'ratio':>8}{'cost apart':>12}{'over limit':>12}")
    report("solve_readout (median of 5)", ours)
    verdicts = []
    for problem, solvers in {"the same problem": QUADRATIC, "the linear part": LINEAR}.items():
        ratio, best = min(
            (report(name, _isolated(solve, links, limit=limit)), name)
            for name, solve in solvers.items()
        )
        verdict = f"{ratio:.1f}× our time ({best})" if ratio < np.inf else "none"
        verdicts.append(f"Fastest on {problem}, of those within 1e-6 of our cost: {verdict}")
    print(*verdicts, sep="\n")


def _measure(samples: int, nx: int, nv: int, seed: int) -> tuple[Run, float, float]:
    """The run, and the process's peak memory and the features' size in bytes."""
    structured(readout_problem(500, 2, 4, seed))
    links = readout_problem(samples, nx, nv, seed)
    run = structured(links)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return run, peak, sum(link.Phi.nbytes for link in links.values())


def scale(sizes: list[int], nx: int, nv: int, seed: int) -> None:
    """Print the time and the peak memory at each size, each from a process of its own."""
    print(" samples  seconds  µs a sample  iterations  peak MB  of which Φ")
    for samples in sizes:
        run, peak, held = _isolated(_measure, samples, nx, nv, seed)
        times = f"{run.seconds:9.2f}{1e6 * run.seconds / samples:13.1f}{run.iterations:12}"
        print(f"{samples:8}{times}{peak / 1e6:9.0f}{held / 1e6:12.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--samples", type=int, default=5000, help="samples in the comparison (5000)")
    add("--nx", type=int, default=10, help="states of the reservoir (10)")
    add("--nv", type=int, default=95, help="neurons of the reservoir (95)")
    add("--seed", type=int, default=0, help="of the reservoir and the disturbance (0)")
    add("--limit", type=float, default=10, help="seconds before another solver is stopped (10)")
    sizes = [5000, 25_000, 50_000, 100_000, 250_000]
    add("--sizes", type=int, nargs="+", default=sizes, help="samples in the scaling table")
    add("--only", choices=["comparison", "scaling"], help="print one table of the two")
    options = parser.parse_args()

    if options.only in (None, "comparison"):
        links = readout_problem(options.samples, options.nx, options.nv, options.seed)
        print(f"The echo-REN readout, {options.samples:,} × {links['z'].Phi.shape[-1]}")
        compare(links, options.limit)
    if options.only in (None, "scaling"):
        print(f"\nScaling, with {options.nx} states and {options.nv} neurons")
        scale(options.sizes, options.nx, options.nv, options.seed)


if __name__ == "__main__":
    main()
