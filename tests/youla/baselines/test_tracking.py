import cvxpy as cp
import numpy as np
import pytest
import scipy.linalg

import youla
from youla.baselines import Objective, foresight_costs, tune_all
from youla.baselines.condensing import Tuning
from youla.baselines.family import Family
from youla.baselines.mpc import Mpc, MpcController
from youla.model.margin import Corner
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate
from youla.synthesis.lqg import disturbance_models

KNOBS = np.array([-10.0, -2.0, 0.0])
STEPS = youla.steps(1, hold=40)
# A position and its speed, with a push at the input: more readings than disturbances.
SERVO = youla.Plant(
    [[0.98, 0.1], [0, 0.85]], [[0], [0.3]], [[0], [0.3]], np.eye(2), np.eye(2), dt=0.1
)


def servo(**options):
    defaults = {
        "reference": STEPS,
        "tracked": 0,
        "u_limits": (-1, 1),
        "du_limits": (-0.25, 0.25),
        "y_limits": ([None, -0.6], [1.5, 0.6]),
        "cost": youla.l2(z=[1, 0.1], u=0.05),
        "noise": 1e-3,
        "delay_error": 0,
    }
    return pose(SERVO, **defaults | options)


def cart():
    task = {"reference": youla.steps(0.15, hold=100), "tracked": "position", "disturbance": None}
    cost = youla.l2(z=[1, 0.1], du=0.01)
    return pose(**youla.catalogue.problem("cartpole-ini") | task | {"cost": cost})


def build(problem, horizon=30, knobs=KNOBS, **tuning):
    d = problem.scenarios(np.random.default_rng(0), 4).d
    family = Family(problem, disturbance_models(problem, d)[-1], 0)
    tuning = Tuning(horizon, 10 ** knobs[0], **tuning)
    return Mpc(family.problem, family.base(knobs), tuning), family


def held(problem, r, d=0.0, length=300):
    d, noise, r = (
        np.tile(np.broadcast_to(level, count)[:, None], (length, 1, 1))
        for level, count in ((d, problem.plant.nd), (0.0, problem.plant.ny), (r, problem.nr))
    )
    return Scenarios.of(d, noise, r)


def plan_by_cvxpy(x0, last, r, horizon, price):
    """The first input of the servo's MPC, stated on its own states with a Riccati tail."""
    A, B, Q, R = SERVO.A, SERVO.B2, np.diag([1, 0.01]), np.array([[0.0025]])
    x_end, u_end = r * np.array([1, 0.2]), r * 0.1
    x, u = cp.Variable((horizon + 1, 2)), cp.Variable((horizon, 1))
    error = x - np.tile(x_end, (horizon + 1, 1))
    cost = cp.sum_squares(error[:-1] @ np.sqrt(Q)) + R[0, 0] * cp.sum_squares(u - u_end)
    cost += cp.quad_form(error[-1], scipy.linalg.solve_discrete_are(A, B, Q, R))
    excess = cp.pos(cp.abs(x[1:, 1]) - 0.6)
    cost += price * (cp.sum(excess) + cp.sum_squares(excess) / (2 * 0.6))
    moves = cp.hstack([u[0] - last, cp.diff(u[:, 0])])
    limits = [cp.abs(u) <= 1, cp.abs(moves) <= 0.25]
    motion = [x[0] == x0, x[1:] == x[:-1] @ A.T + u @ B.T]
    cp.Problem(cp.Minimize(cost), motion + limits).solve(
        cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND
    )
    return u.value[0, 0]


@pytest.mark.parametrize(("price", "broken"), [(50.0, False), (0.3, True)])
def test_each_input_is_the_one_that_cvxpy_finds(price, broken):
    problem = servo(y_limits=([None, -0.6], [None, 0.6]))
    law, _ = build(problem, 12, strictness=price / problem.prices[1])
    run = simulate(SERVO, law, held(problem, 1.0, length=26))
    y, u = run.y[:, :, 0], np.append(0, run.u)
    for t in range(0, 26, 2):
        assert u[t + 1] == pytest.approx(plan_by_cvxpy(y[t], u[t], 1.0, 12, price), abs=1e-3)
    assert np.diff(u).max() == pytest.approx(0.25)
    assert y[:, 1].max() > 0.65 if broken else y[:, 1].max() == pytest.approx(0.6, abs=1e-4)


@pytest.mark.parametrize("delay", [0, 3])
def test_on_a_held_step_it_reaches_the_foresight_bound(delay):
    problem = servo(y_limits=None, input_delay=delay, cost=youla.l2(z=[1, 0.1], u=0.05, du=0.02))
    step = held(problem, 1.0, length=100)
    run = simulate(problem.plant, build(problem)[0], step)
    assert problem.norms_cost(run) == pytest.approx(foresight_costs(problem, step), rel=1e-6)


def test_the_bound_starts_from_the_initial_state_and_keeps_to_the_rate_limit():
    # x⁺ = x + u from 3, and u falls by 1 a sample: x is at best 3, 2 and then 0.
    plant = youla.Plant(1.0, 1.0, 1.0, 1.0, 1.0, dt=1)
    problem = pose(plant, initial_state=3, du_limits=(-1, 2), cost="l1")
    still = np.zeros((10, 1, 1))
    start = Scenarios.of(still, still, x0=np.array([[3.0]]))
    assert foresight_costs(problem, start) == pytest.approx([(3 + 2) / 10])


@pytest.mark.parametrize("cost", [youla.l2(z=[1, 0.1], u=0.05), youla.l1(z=[1, 0.1], u=0.05)])
def test_no_offset_is_left_by_what_the_disturbance_model_cannot_explain(cost):
    problem = servo(cost=cost)
    law, _ = build(problem, 10, np.array([-1.0, 0.0, 0.0]), blend=0.1)
    other = youla.Plant(
        SERVO.A - np.diag([0.01, 0]), SERVO.B1, SERVO.B2, np.eye(2), np.eye(2), dt=0.1
    )
    run = simulate(other, law, held(problem, 0.8, 0.2, length=1000), Corner(0.9))
    assert run.y[-20:, 0] == pytest.approx(0.8, abs=1e-5)


def test_an_unreachable_reference_gives_the_nearest_reachable_one(coupled):
    problem = coupled(reference=STEPS, cost=youla.l2(z=[1, 2]), y_limits=(None, [None, 1.0]))
    r, d = np.array([9.0, 3.0]), np.array([0.2, -0.1])
    run = simulate(problem.plant, build(problem, 5)[0], held(problem, r, d))
    plant, u = problem.plant, cp.Variable(2)
    y = plant.C2 @ np.linalg.solve(np.eye(3) - plant.A, plant.B2) @ (u + d)
    limits = [u >= problem.room[0], u <= problem.room[1], y[1] <= problem.y_room[1][1]]
    cp.Problem(cp.Minimize(cp.sum_squares(cp.multiply([1, 2], y - r))), limits).solve(cp.CLARABEL)
    assert np.abs(y.value - r).min() > 1
    assert run.y[-1, :, 0] == pytest.approx(y.value, abs=1e-3)


def test_an_inset_backs_off_the_limits_but_not_a_requested_set_point():
    problem = servo(y_limits=([-1, -0.6], [1, 0.6]))
    run = simulate(SERVO, build(problem, inset=0.2, strictness=100)[0], held(problem, 1.0))
    assert run.y[:, 1].max() == pytest.approx(0.48, abs=1e-4)
    assert run.y[-1, 0] == pytest.approx(1, abs=1e-4)


def test_without_limits_it_is_the_tracking_lqg():
    problem = servo(u_limits=None, du_limits=None, y_limits=None)
    law, family = build(problem)
    scenarios = problem.scenarios(np.random.default_rng(0), 2)
    ours, lqg = (simulate(SERVO, each, scenarios, Corner(0.9)) for each in (law, family.law(KNOBS)))
    np.testing.assert_allclose(ours.u, lqg.u, atol=1e-6)


def test_it_takes_over_a_running_plant_without_a_bump(coupled):
    problem = coupled(reference=STEPS, du_limits=(-0.1, 0.1))
    controller = MpcController(build(problem)[0])
    y, u = problem.y_rest + np.array([0.7, -0.2]), problem.u_rest + np.array([0.5, 0.3])
    controller.reset(y, u)
    for _ in range(5):
        assert controller.step(y) == pytest.approx(u, abs=1e-6)


def test_the_reference_stays_until_a_good_one_replaces_it(coupled):
    problem = coupled(reference=STEPS, du_limits=(-0.01, 0.01))
    law, _ = build(problem)
    told, left, y, r = MpcController(law), MpcController(law), problem.y_rest, problem.y_rest + 0.5
    assert told.tracked == (0, 1)
    u = left.step(y, r)
    assert np.abs(told.step(y, r) - problem.u_rest).max() == pytest.approx(0.01)
    np.testing.assert_array_equal(left.step(y, [np.nan, 0.0]), u)
    with pytest.raises(youla.InputError, match=r"reference must be real, of shape \(2,\)"):
        left.step(y, 1.0)
    assert left.step(y) == pytest.approx(told.step(y, r))
    with pytest.raises(youla.InputError, match="tracks no reference"):
        MpcController(build(coupled())[0]).step(y, 1.0)


def test_tuning_does_not_see_a_fixed_beat():
    r = Objective(servo(), np.random.default_rng(0)).scenarios.r
    changes = np.nonzero(np.diff(r, axis=0))[0] + 1
    assert len(set(changes % 40)) > 10


@pytest.fixture(scope="module")
def tuned():
    problem = servo(operating_point={"u": 0.2, "y": [0.3, 0.0]}, initial_state=[0.2, 0.0])
    return problem, tune_all(problem, np.random.default_rng(0))


def test_every_tuned_baseline_keeps_the_hard_limits_and_leaves_no_offset(tuned):
    problem, baselines = tuned
    for name, one in baselines.items():
        run = simulate(SERVO, one.law, held(problem, 0.8, 0.2, length=3000), Corner(1.1))
        assert np.abs(np.diff(run.u, axis=0, prepend=0)).max() <= 0.25, name
        assert -1.2 <= run.u.min() < run.u.max() <= 0.8, name
        assert run.y[-1, 0] == pytest.approx(0.8, rel=1e-3), name


def test_the_tuned_mpc_has_the_least_merit_and_none_beats_the_bound(tuned):
    problem, baselines = tuned
    scenarios = problem.scenarios(np.random.default_rng(1), 6, unseen=True)
    runs = {name: simulate(SERVO, one.law, scenarios) for name, one in baselines.items()}
    assert min(runs, key=lambda name: problem.merit(runs[name]).mean()) == "MPC"
    bound = foresight_costs(problem, scenarios)
    assert all((bound < problem.norms_cost(run)).all() for run in runs.values())


def test_each_tracking_controller_is_its_law_in_the_users_units(tuned):
    problem, baselines = tuned
    scenarios = problem.scenarios(np.random.default_rng(1), 2)
    for name, one in baselines.items():
        batch, single = (simulate(SERVO, law, scenarios).u for law in (one.law, one.controller))
        np.testing.assert_allclose(single, batch, atol=1e-5, err_msg=name)


def test_the_tuned_pid_flags_a_reference_past_an_output_limit(tuned):
    problem, baselines = tuned
    pid = baselines["PID"].controller
    for reference, flag in ((0.31, False), (2.0, True)):
        pid.reset()
        pid.step(problem.y_rest, reference)
        assert pid.unreachable == flag


def test_a_spare_input_settles_where_the_cost_is_measured_from(coupled):
    problem = coupled(reference=STEPS, tracked=0, cost=youla.l2(z=[1, 0.1], du=0.5))
    law, family = build(problem)
    for each in (law, family.law(KNOBS)):
        run = simulate(problem.plant, each, held(problem, 0.5, length=1000))
        assert np.abs(problem.errors(run.z, run.r)[0][-1]).max() < 1e-6


def test_a_reserve_saves_an_unstable_plant_whose_gain_is_low():
    # To move, this pendulum on a cart must first lean, and a full plan leans it too far to recover.
    problem = cart()
    step, knobs = held(problem, 0.3, length=600), np.array([-8.0, -2.0, 0.0])
    kept, spent = (
        simulate(problem.plant, build(problem, 40, knobs, reserve=share)[0], step, Corner(0.9)).y
        for share in (0.4, 0.0)
    )
    assert kept[-1, 0, 0] == pytest.approx(0.3, abs=1e-3)
    assert np.abs(spent[-1, 0, 0]) > 10


def test_the_bound_holds_where_the_cost_is_tiny_in_the_users_units():
    problem = cart()
    step = held(problem, 0.015)
    run = simulate(problem.plant, build(problem, 40)[0], step)
    assert 1 <= problem.norms_cost(run)[0] / foresight_costs(problem, step)[0] < 1.01


def test_an_observer_too_slow_to_remove_an_offset_is_charged_for_it():
    problem = pose(youla.Plant(0.9, 0.1, 0.1, 1.0, 1.0, dt=1), reference=STEPS, delay_error=0)
    objective, (_, family) = Objective(problem, np.random.default_rng(0)), build(problem)
    keen, slow = (family.law(np.array([0.0, 0.0, haste])) for haste in (0, -8))
    merits = [
        problem.merit(simulate(problem.model, law, objective.scenarios)) for law in (keen, slow)
    ]
    assert objective.cost(keen) == pytest.approx(merits[0].mean())
    assert objective.cost(slow) > 1.5 * merits[1].mean()
