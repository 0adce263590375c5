import cvxpy as cp
import numpy as np
import pytest

import youla
from youla.baselines import (
    Objective,
    foresight_costs,
    tune_all,
    tune_lqg,
    tune_mpc,
    tune_observer_lqg,
)
from youla.baselines.search import evolve
from youla.model.margin import Corner
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate
from youla.simulation.validation import Exam


@pytest.fixture(scope="module")
def tuned(coupled):
    problem = coupled(cost=youla.l2(z=[1, 2], u=0.05))
    return problem, tune_all(problem, np.random.default_rng(0))


def costs(problem, law, scenarios):
    run = simulate(problem.plant, law, scenarios)
    return problem.norms_cost(run)


def test_the_bound_is_below_every_baseline_in_each_scenario(tuned):
    problem, baselines = tuned
    scenarios = problem.scenarios(np.random.default_rng(1), 8)
    bound = foresight_costs(problem, scenarios)
    found = {name: costs(problem, one.law, scenarios) for name, one in baselines.items()}
    assert all((bound < each).all() for each in found.values())
    assert found["MPC"].mean() < found["LQG + observer"].mean() < found["LQG"].mean()
    assert found["PID"].mean() < 1.5 * found["MPC"].mean()


def test_each_controller_is_its_law_in_the_users_units(tuned):
    problem, baselines = tuned
    scenarios = problem.scenarios(np.random.default_rng(1), 2)
    for one in baselines.values():
        expected = costs(problem, one.law, scenarios)
        assert costs(problem, one.controller, scenarios) == pytest.approx(expected, rel=1e-6)


def test_the_mpc_sits_the_same_exam_as_a_design(tuned):
    problem, baselines = tuned
    exam = Exam(problem, np.random.default_rng(2))
    mpc, lqg = (exam.sit(baselines[name].law, np.zeros(1)) for name in ("MPC", "LQG"))
    assert mpc.cost < lqg.cost
    assert mpc.offset.max() < 0.2 * lqg.offset.max()


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        ("l1", 2 * 9 / 10),
        ("l2", 4 * 9 / 10),
        ("peak", 2),
        (lambda z, u: cp.sum(cp.abs(z)) + 0.5 * cp.sum(cp.abs(u)), 2 * 9 + 0.5 * 9),
        (youla.l1(z=1, du=100), 2 * 9 / 10),
    ],
)
def test_the_bound_where_it_is_known(cost, expected):
    # z(t + 1) = d + u, with d = 3 and u ≥ −1: all but the first z are 2 at best.
    plant = youla.Plant(0.0, 1.0, 1.0, 1.0, 1.0, dt=1)
    problem = pose(plant, disturbance=youla.steps(3, hold=5), u_limits=(-1, None), cost=cost)
    d = np.full((10, 1, 1), 3.0)
    assert foresight_costs(problem, Scenarios.of(d, 0 * d)) == pytest.approx([expected])


def test_a_delay_margin_is_tuned_for():
    echo = youla.catalogue.problem("echo")
    exact, late = (
        Objective(pose(**echo | {"delay_error": k}), np.random.default_rng(0)) for k in (0, 1)
    )
    sharp, careful = tune_observer_lqg(exact).law, tune_observer_lqg(late).law
    assert exact.cost(sharp) < exact.cost(careful)
    assert late.stabilises(careful)
    assert not late.stabilises(sharp)
    runs = [simulate(late.plant, careful, late.scenarios, c) for c in late.problem.margin.corners]
    assert late.cost(careful) == max(late.problem.norms_cost(r).mean() for r in runs)
    pulse = np.where(np.arange(2000) < 5, 1.0, 0.0)[:, None, None]
    ends = [
        simulate(late.plant, law, Scenarios.of(pulse, 0 * pulse), Corner(1.1, 1)).z[-20:]
        for law in (careful, sharp)
    ]
    assert np.abs(ends[0]).max() < 1e-3 < np.abs(ends[1]).max()


def test_a_margin_that_nothing_meets_is_reported():
    # With a sample of delay, no linear law holds a pole at 3 over ±50% of gain.
    plant = youla.Plant(3.0, 1.0, 1.0, 1.0, 1.0, dt=1)
    problem = pose(plant, disturbance=youla.steps(1, hold=20), model_error=0.5)
    objective = Objective(problem, np.random.default_rng(0))
    assert tune_lqg(objective).law is None
    assert tune_mpc(objective).law is None


def test_the_evolution_strategy_follows_a_narrow_valley():
    rng = np.random.default_rng(0)
    skew = np.linalg.qr(rng.standard_normal((5, 5)))[0] * np.geomspace(1, 100, 5)
    best, _ = evolve(lambda x, enough: np.sum(((x - 1) @ skew) ** 2), np.zeros(5), 0.5, 250, rng)
    np.testing.assert_allclose(best, 1, atol=1e-3)


def test_the_evolution_strategy_improves_on_a_start_that_is_nearly_best():
    start = np.full(5, 1e-3)
    best, _ = evolve(lambda x, enough: x @ x, start, 0.5, 120, np.random.default_rng(0))
    assert best @ best < 0.01 * start @ start
