"""Both solvers against plain cvxpy, which shares none of their scaling or whitening."""

import cvxpy as cp
import numpy as np
import pytest

from youla.convex import Link, solve_readout
from youla.convex.calling import call_with_signals
from youla.errors import SolverError

REGULARISER = 1e-3
RNG = np.random.default_rng(1)
WEIGHTS = RNG.uniform(0.1, 3, (120, 2))
SOME = np.flatnonzero(RNG.random(120) < 0.4)
ROOT = RNG.normal(size=(16, 16))
slack, level, slacks = cp.Variable(nonneg=True), cp.Variable(), cp.Variable((120, 2), nonneg=True)


def box(u):
    return [u <= 2, u >= -2]


def l1(z):
    return cp.sum(cp.abs(z))


def scenarios(z):
    return [z[start : start + 30] for start in range(0, 120, 30)]


POLYHEDRAL = {
    "l1": (l1, box),
    "l1, unconstrained": (l1, None),
    "l2": (lambda z: cp.sum_squares(z), box),
    "l2, unconstrained": (lambda z: cp.sum_squares(z), None),
    "peak": (lambda z: cp.norm_inf(cp.vec(z, order="C")), box),
    "published": (lambda z, u: cp.norm1(z) + 1e-4 * cp.sum_squares(u), lambda u: cp.abs(u) <= 2),
    "weighted l1": (lambda z: cp.norm1(cp.multiply(WEIGHTS, z)), box),
    "weighted l2": (lambda z: cp.sum_squares(cp.multiply(WEIGHTS, z) - 1) + 7, box),
    "mixed channels": (lambda z, u: cp.sum_squares(z @ ROOT[:2, :3]) + l1(z[:, 0] - u[:, 1]), box),
    "huber": (lambda z: cp.sum(cp.huber(z, 0.5)), box),
    "pos": (lambda z: cp.sum(3 * cp.pos(z) + cp.neg(z)), box),
    "dead zone": (lambda z: cp.sum_squares(cp.pos(cp.abs(z) - 0.3)), box),
    "maximum": (lambda z, u: cp.sum(cp.maximum(z, -2 * z, cp.abs(u) - 1)), None),
    "worst channel": (lambda z: cp.sum(cp.max(cp.abs(z), axis=1)), box),
    "peak of each scenario": (lambda z: sum(cp.max(cp.abs(s)) for s in scenarios(z)), box),
    "worst scenario": (lambda z: cp.maximum(*map(l1, scenarios(z))), box),
    "l1 and peak": (lambda z: l1(z) + 20 * cp.max(cp.abs(z)), box),
    "largest ten": (lambda z: cp.sum_largest(cp.abs(z), 10), box),
    "square of a sum": (lambda z, u: cp.square(l1(u)) / 500 + l1(z), None),
    "linear": (lambda z: cp.sum(cp.multiply(WEIGHTS, z)), box),
    "smooth input": (lambda z, u: l1(z) + cp.sum_squares(cp.diff(u)) + l1(cp.diff(u, 2)), box),
    "rate limit": (l1, lambda u: cp.abs(cp.diff(u)) <= 1),
    "subset": (l1, lambda u: [u[SOME, 0] <= 1, u[::3, 1] >= -0.5]),
    "budget": (l1, lambda u: [*box(u), l1(u) <= 150, cp.sum(u) >= 10]),
    "sum of channels": (l1, lambda u: cp.sum(cp.abs(u), axis=1) <= 2),
    "equalities": (l1, lambda z, u: [u[5] == 1, 2 * u[5] == 2, cp.sum(z) == 0, *box(u)]),
    "equalities, l2": (lambda z: cp.sum_squares(z), lambda u: u[5] == 1),
    "equal to a variable": (lambda z: l1(z) + cp.square(level - 1), lambda u: u[:40:10] == level),
    "shared slack": (lambda z: l1(z) + 300 * slack, lambda z: cp.abs(z) <= 0.5 + slack),
    "slack on each": (lambda z: l1(z) + cp.sum(slacks) / 2, lambda u: u <= 1 + slacks),
    "theta": (lambda z, theta: l1(z) + 5 * l1(theta), lambda theta: [theta[0] == 0, theta <= 0.1]),
    "quadratic form": (lambda z, theta: l1(z) + cp.quad_form(theta, ROOT.T @ ROOT), box),
    "cuts and prox": (lambda z, prox: l1(z) + cp.sum_squares(prox), lambda cuts: cuts <= 1),
}
CONIC = {
    "norm of theta": (lambda z, theta: l1(z) + cp.norm2(theta), box),
    "energy": (l1, lambda u: [cp.sum_squares(u) <= 100, cp.norm(u, 2, axis=1) <= 1.5]),
    "soft peak": (lambda z: cp.log_sum_exp(cp.abs(z)), box),
    "power": (lambda z: cp.sum(cp.power(cp.abs(z), 1.5, approx=False)), box),
    "spectral norm": (l1, lambda theta: cp.sigma_max(cp.reshape(theta, (2, 8), order="C")) <= 0.5),
    "chain": (lambda z: cp.sum(cp.maximum(z[1:], z[:-1], -z[1:], -z[:-1, ::-1])), box),
}


@pytest.fixture
def links(links):
    rng = np.random.default_rng(2)
    cuts = Link(rng.uniform(-1, 0.9, 200), rng.normal(size=(200, 16)))
    return {**links, "cuts": cuts, "prox": Link(np.ones(16), ROOT)}


def check_against_cvxpy(links, cost, constraints, solver):
    readout = solve_readout(links, cost, constraints, regulariser=REGULARISER, solver=solver)

    theta = cp.Variable(16)
    signals = {"theta": theta}
    for name, link in links.items():
        moved = cp.reshape(link.Phi.reshape(-1, 16) @ theta, link.offset.shape, order="C")
        signals[name] = link.offset + moved
    total = call_with_signals(cost, signals) + REGULARISER * cp.sum_squares(theta)
    listed = call_with_signals(constraints, signals) if constraints else []
    problem = cp.Problem(cp.Minimize(total), listed if isinstance(listed, list) else [listed])
    problem.solve(cp.CLARABEL)
    assert readout.objective == pytest.approx(problem.value, rel=1e-6)

    # With the user's own variables left at cvxpy's optimum, our θ is feasible and as good.
    theta.value = readout.theta
    assert total.value == pytest.approx(problem.value, rel=1e-6)
    assert all(np.max(constraint.violation()) < 1e-4 for constraint in problem.constraints)
    for name in links:
        np.testing.assert_allclose(readout.signals[name], signals[name].value, atol=1e-10)
    return readout


@pytest.mark.parametrize("form", POLYHEDRAL)
def test_linear_and_quadratic_programs(links, form, solver):
    readout = check_against_cvxpy(links, *POLYHEDRAL[form], solver)
    assert readout.solver == solver
    assert max(readout.residuals) < 1e-6


@pytest.mark.parametrize("form", CONIC)
def test_the_rest_goes_to_clarabel(links, form):
    assert check_against_cvxpy(links, *CONIC[form], "auto").solver == "clarabel"
    with pytest.raises(SolverError, match="cannot take this problem"):
        solve_readout(links, *CONIC[form], solver="structured")


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("l1", lambda z: abs(z).sum()),
        ("l2", lambda z: (z**2).sum()),
        ("peak", lambda z: abs(z).max()),
    ],
)
def test_named_costs(links, name, measure):
    readout = solve_readout(links, name, box, regulariser=0)
    assert readout.solver == "structured"
    assert readout.objective == pytest.approx(measure(readout.signals["z"]), rel=1e-7)
