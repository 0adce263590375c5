"""Steady states, and the nearest one within the limits."""

import control
import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import youla
from ren.kernel import Stepper
from youla.model.posing import pose
from youla.synthesis.target import nearest


def posed(seed, inputs, outputs, tracked, **asked):
    """Return a problem on a random stable plant, and that plant's gain at steady state."""
    rng = np.random.default_rng(seed)
    A, B, C = (rng.standard_normal(shape) for shape in ((4, 4), (4, inputs), (outputs, 4)))
    system = control.ss(0.8 * A / np.abs(np.linalg.eigvals(A)).max(), B, C, 0, dt=1)
    problem = pose(system, reference=youla.steps(1), tracked=tracked, **asked)
    return problem, np.reshape(control.dcgain(system), (outputs, inputs))


@pytest.mark.parametrize(("inputs", "tracked"), [(1, [2]), (2, [2, 0]), (3, [1])])
def test_steady_states_follow_the_dc_gain(inputs, tracked):
    problem, gain = posed(0, inputs, 3, tracked)
    steady, model = problem.steady, problem.model
    assert_allclose(steady.y, gain @ steady.u, atol=1e-8)
    assert_allclose(steady.x, model.A @ steady.x + model.B2 @ steady.u, atol=1e-8)
    assert_allclose((steady.y @ steady.aim)[tracked], np.eye(len(tracked)), atol=1e-9)
    assert_allclose(steady.yd, gain @ (steady.ud + np.eye(inputs)), atol=1e-9)
    assert_allclose(steady.yd[tracked], 0, atol=1e-9)


def test_spare_inputs_minimise_the_cost():
    on_z, on_u = np.array([1, 2, 0.5]), np.array([0.3, 1, 2])
    problem, gain = posed(1, 3, 3, [1], cost=youla.l2(z=on_z, u=on_u))
    u = cp.Variable(3)
    cost = cp.sum_squares(cp.multiply(on_z, gain @ u)) + cp.sum_squares(cp.multiply(on_u, u))
    cp.Problem(cp.Minimize(cost), [gain[1] @ u == 1]).solve(solver="CLARABEL")
    assert_allclose(problem.steady.u @ problem.steady.aim[:, 0], u.value, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 2), (2, 4), (3, 4)])
def test_the_nearest_target_is_the_projection_on_the_limits(seed, inputs, outputs):
    rng = np.random.default_rng(seed)
    u_limits, y_limits = (rng.uniform(0.2, 2, (2, n)) * [[-1], [1]] for n in (inputs, outputs))
    y_limits[0, -1] = -np.inf
    problem, gain = posed(
        seed, inputs, outputs, range(inputs), u_limits=u_limits, y_limits=y_limits,
        cost=youla.l2(z=np.arange(1.0, outputs + 1)),
    )  # fmt: skip
    u, r = cp.Variable(inputs), cp.Parameter(inputs)
    error = cp.multiply(np.arange(1.0, inputs + 1), gain[:inputs] @ u - r)
    y_limits = 0.995 * y_limits  # a target keeps clear of an output limit
    inside = [u >= u_limits[0], u <= u_limits[1], gain @ u <= y_limits[1]]
    projection = cp.Problem(
        cp.Minimize(cp.sum_squares(error)), [*inside, gain[:-1] @ u >= y_limits[0, :-1]]
    )
    target = Stepper(nearest(problem))
    for size in (0.01, 1, 1, 3, 3, 30):
        r.value = size * rng.standard_normal(inputs)
        projection.solve(solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
        assert_allclose(problem.steady.u @ target.step(r.value), u.value, atol=1e-5)
