from dataclasses import replace

import control
import numpy as np
import pytest

import youla
from youla.baselines import Objective, tune_pid, unsaturated
from youla.baselines.pairing import Pairing, pairings
from youla.baselines.pid import Pid
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate

ALONE = Pairing(np.zeros(1, dtype=np.intp), np.eye(1))
PLANT = youla.Plant(0.9, 0.1, 0.1, 1.0, 1.0, dt=1)
LAG = pose(PLANT, disturbance=youla.steps(1, hold=30), u_limits=(-1, 1))


def test_the_law_is_the_textbook_pid_with_a_filtered_derivative():
    law = Pid(ALONE, np.array([[2.0], [0.3], [5.0]]), np.array([0.4]), 0.5).law(LAG)
    z = np.exp(1j * np.array([0.05, 0.5, 3.0]))
    expected = -(2 + 0.3 * z / (z - 1) + 5 * 0.6 * (z - 1) / (z - 0.4))
    found = unsaturated.transfer(*unsaturated.matrices(law), z)[:, 0, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_anti_windup_frees_the_input_as_soon_as_the_overload_ends():
    d = np.repeat([3.0, 0.0], 200)[:, None, None]
    pid = Pid(ALONE, np.array([[3.0], [0.5], [0.0]]), np.zeros(1), 0.5)

    def samples_stuck(pid):
        return (simulate(LAG.plant, pid.law(LAG), Scenarios.of(d, 0 * d)).u[200:] == -1).sum()

    assert samples_stuck(pid) < 15
    assert samples_stuck(replace(pid, tracking=0.0)) == 200


def test_loops_are_paired_by_relative_gain_in_any_units():
    # Input 0 moves both readings most, but only because of its units.
    B = np.array([[0.2, 1.0], [1.0, 0.1]]) * [1000, 1]
    plant = youla.Plant(0.9 * np.eye(2), np.eye(2), B, np.eye(2), np.eye(2), dt=1)
    found = pairings(pose(plant, disturbance=youla.steps(1, hold=30)))
    assert [pairing.loop.tolist() for pairing in found if not pairing.mixed] == [[1, 0]]
    decoupled = B @ next(pairing.mixer for pairing in found if pairing.mixed)
    assert (np.abs(decoupled) > 1e-9).sum() == 2


def test_a_cascade_holds_the_cart_and_the_pole():
    problem = pose(**youla.catalogue.problem("simplex-pendulum") | {"delay_error": 0})
    rng = np.random.default_rng(0)
    pid = tune_pid(Objective(problem, rng), rng)
    d = np.full((3000, 1, 1), 1.0)
    z = np.abs(simulate(problem.plant, pid.law, Scenarios.of(d, np.zeros((3000, 2, 1)))).z)
    assert z[-100:].max() < 0.01 * z.max()


def test_a_plant_that_no_pid_holds_is_reported():
    # Four integrators lag by 360°, and a PID leads by less than 180°.
    plant = control.tf(1, [1, 0, 0, 0, 0])
    problem = pose(plant, dt=0.1, disturbance=youla.steps(1, hold=30), delay_error=0)
    rng = np.random.default_rng(0)
    pid = tune_pid(Objective(problem, rng), rng)
    assert (pid.law, pid.controller) == (None, None)


def test_the_set_point_is_filtered_and_weighted_and_not_differentiated():
    problem = pose(PLANT, reference=youla.steps(1, hold=30))
    pid = Pid(ALONE, np.array([[2.0], [0.3], [5.0]]), np.array([0.4]), 0.5, weight=0.7, lag=0.6)
    z = np.exp(1j * np.array([0.05, 0.5, 3.0]))
    expected = (2 * 0.7 + 0.3 * z / (z - 1)) * 0.4 * z / (z - 0.6)
    found = unsaturated.transfer(*unsaturated.matrices(pid.law(problem)), z)[:, 0, 1]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_anti_windup_covers_the_rate_limit():
    problem = pose(PLANT, reference=youla.steps(1, hold=30), du_limits=(-0.02, 0.02))
    r = np.ones((400, 1, 1))
    pid = Pid(ALONE, np.array([[3.0], [0.5], [0.0]]), np.zeros(1), 0.5)
    kept, wound = (
        simulate(PLANT, each.law(problem), Scenarios.of(0 * r, 0 * r, r))
        for each in (pid, replace(pid, tracking=0.0))
    )
    assert np.abs(np.diff(kept.u, axis=0)).max() == pytest.approx(0.02)
    assert kept.y.max() < 1.1 < 1.5 < wound.y.max()


def test_the_tracked_output_has_its_loops_only_integrator():
    plant = youla.Plant([[0.9, 0.1], [0, 0.5]], [[0], [1]], [[0], [1]], np.eye(2), np.eye(2), dt=1)
    problem = pose(plant, reference=youla.steps(1, hold=30), tracked=0)
    [pairing] = pairings(problem)
    assert pairing.integrated(problem.tracked).tolist() == [True, False]
