import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg

import youla
from youla.baselines.condensing import Tuning, cost_unit
from youla.baselines.family import Family
from youla.baselines.internal_model import internal_model
from youla.baselines.mpc import Mpc, MpcController
from youla.baselines.mpc_tuning import shortest_horizon
from youla.baselines.prediction import dynamics
from youla.model.margin import Corner
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate
from youla.synthesis.lqg import disturbance_models

KNOBS = np.array([-8.0, -6.0, 0.0])
COSTS = {
    "l2": youla.l2(z=[1, 2], u=0.2),
    "l1": youla.l1(z=[1, 2], u=0.1),
    "peak": youla.peak(z=[1, 2], u=0.3),
    "mixed, with moves": youla.l1(z=[1, 0], du=0.2) + youla.l2(z=[0, 2], u=0.2, du=0.5),
}


def build(problem, horizon=8, blend=0.01, delay=0, knobs=KNOBS):
    scenarios = problem.scenarios(np.random.default_rng(0), 4)
    family = Family(problem, disturbance_models(problem, scenarios.d)[0], delay)
    law = Mpc(family.problem, family.base(knobs), Tuning(horizon, 10 ** knobs[0], blend))
    return law, family, scenarios


def plan_by_cvxpy(problem, base, s, horizon, blend):
    """The first input of the MPC's problem, stated on states and inputs with a Riccati tail."""
    model, (low, high) = problem.model, problem.room
    A, B, _ = dynamics(problem, base)
    on_z, on_u = problem.quadratic_weights
    # The signals [z; u], from s and from u.
    C = np.pad(np.hstack([model.C1, model.D11 @ base.disturbance.E]), ((0, model.nu), (0, 0)))
    D = np.vstack([model.D12, np.eye(model.nu)])
    W = np.diag(np.append(on_z, on_u) ** 2)
    # A held disturbance has no finite cost-to-go, so here it fades, too slowly to matter.
    fading = A * np.where(np.arange(len(A)) < model.nx, 1, 1 - 1e-6)[:, None]
    P = scipy.linalg.solve_discrete_are(fading, B, C.T @ W @ C, D.T @ W @ D, s=C.T @ W @ D)
    states, u = cp.Variable((horizon + 1, len(A))), cp.Variable((horizon, model.nu))
    signals = states[:-1] @ C.T + u @ D.T
    own = 0
    for term in problem.norms.terms:
        weighted = signals @ np.diag(np.append(term.z, term.u))
        if term.kind == "peak":  # the first z is beyond control
            sizes = cp.hstack([cp.vec(weighted[1:], order="C"), weighted[0, model.nz :]])
            own += problem.horizon * cp.norm_inf(sizes)
        else:
            own += cp.sum(cp.abs(weighted) if term.kind == "l1" else cp.square(weighted))
    n = model.nx
    x, xi = states[-1, :n], (np.linalg.matrix_power(A, horizon) @ s)[n:]
    tail = cp.quad_form(x, cp.psd_wrap(P[:n, :n])) + 2 * x @ (P[:n, n:] @ xi)
    stand_in = cp.sum_squares(signals @ np.sqrt(W))
    cost = (1 - blend) * own / cost_unit(problem) + blend * stand_in + tail
    limits = [u >= np.tile(low, (horizon, 1)), u <= np.tile(high, (horizon, 1))]
    motion = [states[0] == s, states[1:] == states[:-1] @ A.T + u @ B.T]
    cp.Problem(cp.Minimize(100 * cost), motion + limits).solve(
        cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND
    )
    return u.value[0]


@pytest.mark.parametrize(("cost", "pole"), [*((name, 0.9) for name in COSTS), ("l2", 1.05)])
def test_each_input_is_the_one_that_cvxpy_finds(coupled, cost, pole):
    problem = coupled(pole, cost=COSTS[cost])
    law, family, scenarios = build(problem, blend=0.1)
    noise = scenarios.noise
    run = simulate(
        problem.plant, law, Scenarios.of(1.5 * scenarios.d[:70, :, :1], noise[:70, :, :1])
    )
    base = family.base(KNOBS)
    A, B, C = dynamics(family.problem, base)
    s, departures = np.zeros(len(A)), [0.01]
    for t, (y, u) in enumerate(
        zip((run.y + noise[:70, :, :1])[..., 0], run.u[..., 0], strict=True)
    ):
        s = s + base.L @ (y - C @ s)
        departure = np.abs(u - np.clip(-np.hstack([base.K, base.Kd]) @ s, *problem.room)).max()
        if t % 12 == 2 or departure > max(departures):
            assert u == pytest.approx(plan_by_cvxpy(family.problem, base, s, 8, 0.1), abs=3e-3)
            departures.append(departure)
        s = A @ s + B @ u
    assert max(departures) > 0.03, "the QP made no difference, so it was not tested"


@pytest.mark.parametrize("cost", ["l1", "l2"])
def test_a_held_disturbance_leaves_no_offset_under_gain_error(coupled, cost):
    problem = coupled(cost=cost)
    law, *_ = build(problem, knobs=np.array([-2.0, -3.0, 0.0]))
    d = np.full((400, 2, 1), 0.4)
    run = simulate(problem.plant, law, Scenarios.of(d, np.zeros_like(d)), Corner(0.9))
    assert np.abs(run.z[-20:]).max() < 1e-3 * np.abs(run.z).max()


@pytest.mark.parametrize("cost", ["l1", "l2"])
def test_one_controller_in_the_users_units_equals_the_batch(coupled, cost):
    problem = coupled(cost=cost)
    law, _, scenarios = build(problem)
    batch = simulate(problem.plant, law, scenarios)
    single = simulate(problem.plant, MpcController(law), scenarios)
    np.testing.assert_allclose(single.u, batch.u, atol=1e-6)
    low, high = problem.room
    np.testing.assert_array_equal(batch.u.min(axis=(0, 2)), low)
    np.testing.assert_array_equal(batch.u.max(axis=(0, 2)), high)


def test_without_limits_it_is_lqg(coupled):
    problem = coupled(cost=COSTS["l2"], u_limits=None)
    law, family, scenarios = build(problem)
    expected = simulate(problem.plant, family.law(KNOBS), scenarios).u
    np.testing.assert_allclose(simulate(problem.plant, law, scenarios).u, expected, atol=1e-7)
    single = simulate(problem.plant, MpcController(law), scenarios)
    np.testing.assert_allclose(single.u, expected, atol=1e-7)


def test_a_long_horizon_is_sound_for_an_unstable_plant(coupled):
    # 1.4⁸⁰ is 5e11, so open-loop predictions would leave the Hessian without a correct digit.
    problem = coupled(1.4, cost=COSTS["l2"], disturbance=youla.steps(0.3, hold=30))
    runs = []
    for horizon in (20, 80):
        law, _, scenarios = build(problem, horizon)
        runs.append(simulate(problem.plant, law, scenarios))
    assert runs[0].u[:, 0].max() == pytest.approx(problem.room[1][0], abs=1e-12)
    np.testing.assert_allclose(runs[1].u, runs[0].u, atol=1e-4)


def test_a_lost_run_keeps_its_input_within_the_limits(coupled):
    problem = coupled(1.4, cost="l1")
    law, _, scenarios = build(problem)
    run = simulate(problem.plant, law, scenarios.scaled(50))
    low, high = (end[:, None] for end in problem.room)
    assert np.abs(run.z).max() > 1e20
    assert ((low <= run.u) & (run.u <= high)).all()


def test_it_follows_an_applied_input_and_skips_a_bad_reading(coupled):
    problem = coupled(cost=COSTS["l2"])
    law, family, *_ = build(problem)
    controller, model = MpcController(law), problem.model
    x, applied = np.zeros(model.nx), problem.u_rest
    for _ in range(200):
        u = controller.step(model.C2 @ x + problem.y_rest, applied=applied)
        applied = problem.u_rest + 0.05
        x = model.A @ x + model.B2 @ (applied - problem.u_rest)
    # Told what was applied, it knows x and blames no disturbance.
    s = np.append(x, [0.0, 0.0])
    expected = plan_by_cvxpy(problem, family.base(KNOBS), s, 8, 0.01) + problem.u_rest
    assert u == pytest.approx(expected, abs=1e-3)
    np.testing.assert_array_equal(controller.step([np.nan, 0.0]), u)
    with pytest.raises(youla.InputError, match=r"shape \(2,\)"):
        controller.step(1.0)


def test_the_internal_model_splits_a_delay_and_prices_moves(coupled):
    problem = coupled(cost=youla.l2(z=1, du=3))
    u = np.random.default_rng(0).standard_normal((30, 2))
    u[0] = 0

    def respond(plant, u):
        x, z = np.zeros(plant.nx), []
        for now in u:
            z.append(plant.C1 @ x + plant.D12 @ now)
            x = plant.A @ x + plant.B2 @ now
        return np.array(z)[..., None]

    inside = internal_model(problem, 1.5)
    late = np.pad(u, ((2, 0), (0, 0)))
    z = respond(problem.plant, (late[1:-1] + late[:-2]) / 2)
    found = inside.norms.per_scenario(respond(inside.plant, u), u[..., None])
    assert found == pytest.approx(problem.norms.per_scenario(z, u[..., None]))


def test_the_horizon_is_the_shortest_within_half_a_percent():
    assert shortest_horizon(lambda n: 1 + 0.8**n, 1) == 25  # 0.8²⁰ is 1.2%, and 0.8²⁵ is 0.4%
    assert shortest_horizon(lambda n: 1.0, 1) == 1


def test_a_level_stretch_is_not_taken_for_convergence():
    assert shortest_horizon(lambda n: 1.0 if n < 50 else 0.9, 1) == 50
    assert shortest_horizon(lambda n: 1.0 if n < 25 else 0.9, 5) == 25
