"""Answers that are known beforehand, and problems that are hard only in their numbers."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import lsq_linear, nnls
from threadpoolctl import threadpool_limits

from youla.convex import Link, interior_point, solve_readout, tall
from youla.errors import SolverError


def box(u):
    return [u <= 2, u >= -2]


def mapped(links, M):
    """The links in terms of φ, where θ = Mφ."""
    return {name: Link(link.offset, link.Phi @ M) for name, link in links.items()}


def test_l1_recovers_a_planted_readout_despite_outliers(solver):
    rng = np.random.default_rng(0)
    Phi, planted = rng.normal(size=(400, 12)), rng.normal(size=12)
    outliers = 50 * rng.normal(size=400) * (rng.random(400) < 0.15)
    links = {"z": Link(outliers - Phi @ planted, Phi)}
    readout = solve_readout(links, "l1", regulariser=0, solver=solver)
    np.testing.assert_allclose(readout.theta, planted, atol=1e-6)
    assert readout.objective == pytest.approx(np.abs(outliers).sum(), rel=1e-7)


@pytest.mark.parametrize("cost", ["l1", "l2", "peak"])
def test_a_perfect_fit(cost, solver):
    rng = np.random.default_rng(0)
    Phi, planted = rng.normal(size=(100, 6)), rng.normal(size=6)
    links = {"z": Link(-Phi @ planted, Phi)}
    readout = solve_readout(links, cost, lambda z: z <= 1, regulariser=0, solver=solver)
    np.testing.assert_allclose(readout.theta, planted, atol=1e-4)


def test_bounded_least_squares(links, solver):
    z = links["z"]
    expected = lsq_linear(z.Phi.reshape(-1, 16), -z.offset.ravel(), (-0.2, 0.1), method="bvls")
    readout = solve_readout(
        links, "l2", lambda theta: [theta >= -0.2, theta <= 0.1], regulariser=0, solver=solver
    )
    np.testing.assert_allclose(readout.theta, expected.x, atol=1e-4)


def test_the_gradient_lies_in_the_cone_of_the_active_bounds(links, solver):
    readout = solve_readout(links, "l2", box, regulariser=0.5, solver=solver)
    z, u = readout.signals["z"].ravel(), readout.signals["u"].ravel()
    gradient = 2 * z @ links["z"].Phi.reshape(-1, 16) + readout.theta
    active = np.abs(u) > 2 - 1e-4
    normals = np.sign(u[active]) * links["u"].Phi.reshape(-1, 16)[active].T
    assert np.abs(u).max() < 2 + 1e-7
    assert np.linalg.norm(gradient) > 10
    assert nnls(normals, -gradient)[1] < 1e-5 * np.linalg.norm(gradient)


@pytest.mark.parametrize("cost", ["l1", "l2", "peak"])
def test_badly_scaled_and_nearly_dependent_features(links, cost, solver):
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 16, 16))).Q
    M = left * np.logspace(0, -7, 16) @ right * np.logspace(-6, 6, 16)
    expected = solve_readout(links, cost, box, regulariser=0)
    readout = solve_readout(mapped(links, M), cost, box, regulariser=0, solver=solver)
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)
    assert np.abs(readout.signals["u"]).max() < 2 + 1e-6


def test_dependent_features_share_the_weight_that_the_regulariser_prefers(links, solver):
    # Each feature appears as 0.6 and 0.8 of itself, beside a dead one: ‖φ‖ = ‖θ‖ at best.
    M = np.c_[0.6 * np.eye(16), 0.8 * np.eye(16), np.zeros(16)]
    expected = solve_readout(links, "l2", box, regulariser=3)
    readout = solve_readout(mapped(links, M), "l2", box, regulariser=3, solver=solver)
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)
    np.testing.assert_allclose(readout.theta, expected.theta @ M, atol=1e-4)


def test_dependent_directions_stay_when_theta_is_constrained(links, solver):
    M = np.c_[np.eye(16), np.eye(16)]
    expected = solve_readout(links, "l1", box, regulariser=0)
    readout = solve_readout(
        mapped(links, M),
        "l1",
        lambda u, theta: [*box(u), theta[:16] >= 3, theta[:16] <= 4],
        regulariser=0,
        solver=solver,
    )
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)
    assert readout.theta[:16].min() > 3 - 1e-6


@pytest.mark.parametrize("atom", [cp.norm1, cp.sum_squares, lambda z: cp.max(cp.abs(z))])
@pytest.mark.parametrize("cost_unit", [1e-6, 1e6])
def test_units_a_million_apart(links, atom, cost_unit, solver):
    units = {"z": np.array([[1e6, 1.0]]), "u": np.array([[1e-6, 1e3]])}
    converted = {
        name: Link(link.offset * units[name], link.Phi * units[name][..., None])
        for name, link in links.items()
    }
    expected = solve_readout(links, lambda z: atom(z), box, regulariser=0.01)
    readout = solve_readout(
        converted,
        lambda z: cost_unit * atom(z @ np.diag(1 / units["z"][0])),
        lambda u: cp.abs(u) <= np.tile(2 * units["u"], (120, 1)),
        regulariser=0.01 * cost_unit,
        solver=solver,
    )
    assert readout.objective / cost_unit == pytest.approx(expected.objective, rel=1e-6)
    assert np.abs(readout.signals["u"] / units["u"]).max() < 2 + 1e-6


def test_bounds_that_are_huge_infinite_or_on_nothing_change_nothing(links, solver):
    nothing = np.zeros(0, dtype=int)
    readout = solve_readout(
        links, "l1", lambda u: [u <= 1e10, u >= -np.inf, u[nothing] <= -9], solver=solver
    )
    assert readout.objective == pytest.approx(solve_readout(links, "l1").objective, rel=1e-6)


def test_an_unused_link_is_only_evaluated(links, solver):
    extra = Link(np.ones((3, 4, 5)), 1e12 * np.random.default_rng(0).normal(size=(3, 4, 5, 16)))
    alone = solve_readout({"z": links["z"]}, "l1", solver=solver)
    readout = solve_readout({"extra": extra, **links}, "l1", solver=solver)
    np.testing.assert_array_equal(readout.theta, alone.theta)
    np.testing.assert_allclose(readout.signals["extra"], 1 + extra.Phi @ alone.theta)


def test_any_shape_layout_and_precision(links, solver):
    Phi = links["z"].Phi.astype(np.float32)
    flat = {"z": Link(links["z"].offset.ravel(), Phi.reshape(-1, 16).astype(float))}
    cube = {
        "z": Link(
            links["z"].offset.reshape(4, 30, 2), np.asfortranarray(Phi.reshape(4, 30, 2, 16))
        ),
        "total": Link(np.array(0.0), np.ones(16)),
    }
    expected = solve_readout(flat, lambda z: cp.norm1(z[60:180]), lambda theta: cp.sum(theta) == 1)
    readout = solve_readout(
        cube, lambda z: cp.sum(cp.abs(z[1:3])), lambda total: total == 1, solver=solver
    )
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("cost", ["l1", "l2"])
def test_nothing_to_choose(links, cost, solver):
    offset = links["z"].offset
    expected = np.sum(np.abs(offset) ** int(cost[1]))
    dead = solve_readout(mapped(links, np.zeros((16, 3))), cost, box, solver=solver)
    fixed = solve_readout(links, cost, lambda theta: theta == 0, solver=solver)
    assert dead.objective == pytest.approx(expected, rel=1e-6)
    assert fixed.objective == pytest.approx(expected, rel=1e-6)


def test_threads_do_not_change_the_answer(links, monkeypatch):
    expected = solve_readout(links, "l1", lambda u: cp.norm1(u) <= 150)
    monkeypatch.setattr(tall, "WORK_PER_THREAD", 100)
    monkeypatch.setattr(tall, "BLOCK_ROWS", 50)
    with threadpool_limits(3):
        readout = solve_readout(links, "l1", lambda u: cp.norm1(u) <= 150, solver="structured")
    assert readout.objective == pytest.approx(expected.objective, rel=1e-7)


def test_an_unfinished_solve_is_never_returned(links, monkeypatch):
    monkeypatch.setattr(interior_point, "MAX_ITERATIONS", 4)
    with pytest.raises(SolverError, match="stalled"):
        solve_readout(links, "l1", box, solver="structured")
    assert solve_readout(links, "l1", box).solver == "clarabel"


@pytest.mark.parametrize("size", [1e-13, 1e-38])
def test_features_that_have_all_but_died_away(links, size, solver):
    transients = size * np.random.default_rng(0).normal(size=(120, 2, 3))
    padded = {
        name: Link(link.offset, np.concatenate([link.Phi, transients, link.Phi], axis=-1))
        for name, link in links.items()
    }
    expected = solve_readout(links, "l1", box, regulariser=0.5)
    readout = solve_readout(padded, "l1", box, regulariser=1, solver=solver)
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("cost", ["l1", "l2", "peak"])
def test_constraints_that_leave_no_interior(links, cost):
    expected = solve_readout(links, cost, lambda u: u[:5] == 1)
    readout = solve_readout(links, cost, lambda u: [u[:5] <= 1, u[:5] >= 1], solver="structured")
    assert readout.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("size", [1e12, 1e52])
def test_a_huge_feature_does_not_hide_the_others(links, size, solver):
    M = np.diag([size] + [1.0] * 15)
    expected = solve_readout(links, "l1", box, regulariser=0)
    readout = solve_readout(mapped(links, M), "l1", box, solver=solver)
    assert np.abs(readout.signals["z"]).sum() == pytest.approx(expected.objective, rel=1e-6)


def test_an_impulse_response_is_not_taken_for_a_divergence(links, solver):
    decay = np.logspace(3, -52, 120)[:, None]
    z = Link(links["z"].offset * decay, links["z"].Phi * decay[..., None])
    readout = solve_readout({"z": z}, "l1", solver=solver)
    assert np.abs(readout.signals["z"]).sum() < np.abs(z.offset).sum()
