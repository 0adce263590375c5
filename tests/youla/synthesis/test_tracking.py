"""Tracking designs, through the public interface, in loops that are written out here."""

from dataclasses import replace

import control
import cvxpy as cp
import numpy as np
import pytest

import youla
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.proof.feedforward import feedback_part
from youla.simulation.simulator import simulate
from youla.synthesis.base import best_base
from youla.synthesis.wiring import wire


class Rig:
    """A catalogue design, and its plant in deviations from rest."""

    def __init__(self, name, **changes):
        asked = youla.catalogue.problem(name) | changes
        self.design = youla.design(**asked, seed=1)
        self.problem, self.controller = self.design.problem, self.design.controller

    def run(self, r, gain=1.0, load=0.0, bias=0.0):
        """Return the readings and inputs, in the user's units."""
        problem, plant = self.problem, self.problem.plant
        self.controller.reset()
        x, ys, us = np.zeros(plant.nx), [], []
        for reference in r:
            ys.append(plant.C2 @ x + problem.y_rest + bias)
            us.append(self.controller.step(ys[-1], reference))
            x = plant.A @ x + plant.B2 @ (gain * (us[-1] - problem.u_rest) + load)
        return np.array(ys), np.array(us)

    def least_cost(self, level):
        """Return the least squared error of a step from rest, within every limit."""
        problem, plant, length = self.problem, self.problem.plant, self.problem.horizon
        x, u = cp.Variable((length + 1, plant.nx)), cp.Variable((length, plant.nu))
        y = x[:-1] @ plant.C2.T
        stated = [x[0] == 0, x[1:] == x[:-1] @ plant.A.T + u @ plant.B2.T]
        for signal, (low, high) in ((u, problem.room), (y, problem.y_room)):
            stated += [signal[:, i] >= low[i] for i in np.flatnonzero(np.isfinite(low))]
            stated += [signal[:, i] <= high[i] for i in np.flatnonzero(np.isfinite(high))]
        error = cp.sum_squares(y[:, problem.tracked] - np.tile(level, (length, 1)))
        return cp.Problem(cp.Minimize(error), stated).solve(cp.CLARABEL)


@pytest.fixture(scope="module")
def tank():
    return Rig("tank-levels")


@pytest.fixture(scope="module")
def aircraft():
    return Rig("afti16-tracking", delay_error=0)


def test_the_tank_has_a_global_proof_and_no_offset_under_load_gain_and_sensor_errors(tank):
    assert tank.design.certificate.scope == "global"
    assert tank.design.certificate.verify()
    step, length = np.array([1.0, -0.5]), tank.problem.horizon
    r = np.tile(tank.problem.y_rest + step, (10 * length, 1))
    y, _ = tank.run(r, gain=0.9, load=np.array([0.2, -0.1]), bias=0.05)
    assert np.abs(y - r)[length:].max() < 1e-3 * np.abs(step).max()
    assert not tank.controller.unreachable


def test_an_unreachable_pair_of_levels_gives_the_nearest_pair_and_the_flag(tank):
    problem, plant = tank.problem, tank.problem.plant
    step = np.array([2.0, -6.0])
    y, u = tank.run(np.tile(problem.y_rest + step, (1_500, 1)))
    assert tank.controller.unreachable
    assert 0 <= u.min() <= u.max() <= 10
    held = cp.Variable(2)
    levels = plant.C2 @ np.linalg.solve(np.eye(4) - plant.A, plant.B2) @ held
    limits = [held >= -3, held <= 7, levels <= problem.y_room[1]]
    cp.Problem(cp.Minimize(cp.sum_squares(levels - step)), limits).solve(cp.CLARABEL)
    np.testing.assert_allclose(y[-1] - problem.y_rest, levels.value, atol=1e-3)


def test_two_runs_under_a_restless_reference_converge_at_a_corner(tank):
    problem = tank.problem
    r = 3 * youla.steps(2, (3, 40)).draw(np.random.default_rng(0), (3_000, 2, 1)).repeat(2, axis=2)
    scenarios = Scenarios.of(0 * r, 0 * r, r, np.outer([5, -5, 3, -3], [1, -1]))
    y = simulate(problem.plant, tank.controller.law, scenarios, problem.margin.corners[-1]).y
    apart = np.abs(y[:, :, 0] - y[:, :, 1]).max(axis=1)
    assert apart[-1] < 1e-5 * apart[0]


@pytest.mark.parametrize("gain", [0.9, 1.0, 1.1])
def test_the_aircraft_turns_nearly_as_fast_as_its_attack_angle_allows(aircraft, gain):
    y, u = aircraft.run(np.full((aircraft.problem.horizon, 1), 10.0), gain)
    assert np.abs(u).max() == 25
    assert np.abs(y[:, 0]).max() < 0.52
    assert np.sum((y[:, 1] - 10) ** 2) < (1.05 if gain == 1 else 1.2) * aircraft.least_cost([10])


def test_a_pitch_that_cannot_be_held_is_flagged_and_approached(aircraft):
    y, _ = aircraft.run(np.full((aircraft.problem.horizon, 1), -50.0))
    assert aircraft.controller.unreachable
    # This far beyond the trained size, the attack angle does pass its limit of 0.5.
    assert np.abs(y[:, 0]).max() < 1
    assert -50 < y[-1, 1] < -15


def test_a_step_far_beyond_the_trained_size_arrives():
    mass = control.ss([[0, 1], [0, 0]], [0, 1], [1, 0], 0)
    asked = {"reference": youla.steps(1, 50), "u_limits": (-1, 1), "du_limits": (-0.2, 0.2)}
    design = youla.design(mass, dt=0.1, **asked, reservoir=youla.tuned_reservoir(9), samples=400)
    for far in (20.0, 300.0):
        y = design.simulate(reference=np.full(int(30 * far), far)).y
        assert y.max() < far + 1
        assert y[-1, 0] == pytest.approx(far, rel=1e-4)


def test_the_real_limit_decides_what_a_nonlinear_tank_can_reach():
    tank = control.nlsys(
        lambda t, x, u, p: (u - 0.5 * np.sqrt(x)) / 2, None, inputs=1, outputs=1, states=1
    )
    limits = {"u_limits": (0, 1), "y_limits": (None, 3.8), "operating_point": ([1], [0.5])}
    problem = pose(tank, dt=0.5, reference=youla.steps(0.5), **limits)
    law = wire(problem, best_base(problem, problem.scenarios(np.random.default_rng(0), 12))[0]).law
    r = np.tile([3.6, 9.0], (600, 1, 1)) - 1
    y = simulate(problem.nonlinear, law, Scenarios.of(0 * r, 0 * r, r)).y[-1, 0] + 1
    # The linearisation ends at 3, and a target keeps 0.5% of its room from a limit.
    np.testing.assert_allclose(y, [3.6, 3.8 - 0.005 * 2.8], rtol=1e-4)


def test_a_certificate_fails_once_the_governor_has_no_working_timer(aircraft):
    certificate = aircraft.design.certificate
    law, one = certificate.law, certificate.law.columns["1"]
    timer = np.flatnonzero((law.low == 0) & (law.high == 1))[-1]
    weights = law.weights.copy()
    weights[timer, one] = 0
    stuck = replace(law, weights=weights)
    loops = (feedback_part(each, 2)[0].weights for each in (law, stuck))
    assert np.array_equal(*loops)
    assert certificate.verify()
    assert not replace(certificate, law=stuck).verify()


def test_a_rate_limit_is_never_called_global():
    asked = youla.catalogue.problem("echo") | {"du_limits": (-2, 3)}
    design = youla.design(**asked, reservoir=youla.tuned_reservoir(4), samples=400)
    assert design.certificate.scope == "unsaturated"
    assert not replace(design.certificate, scope="global").verify()
    moves = np.diff(design.simulate(youla.steps(30, 7)).u, axis=0)
    assert -2 <= moves.min() < -1.99
    assert 2.99 < moves.max() <= 3


def test_the_base_leaves_no_offset_where_its_load_model_cannot_explain_the_readings():
    """A biased angle sensor is no force on the cart."""
    problem = pose(**youla.catalogue.problem("cartpole-track"))
    base = best_base(problem, problem.scenarios(np.random.default_rng(0), 12))[0]
    bias = np.tile([[0.0], [0.01]], (4_000, 1, 1))
    held = Scenarios.of(np.full((4_000, 1, 1), 0.05), bias, np.full((4_000, 1, 1), 0.02))
    y = simulate(problem.plant, wire(problem, base).without_limits().law, held).y
    assert y[-1, 0, 0] == pytest.approx(0.02, abs=1e-7)


def test_a_quick_plant_with_a_small_load_settles_within_one_scenario():
    plant = control.ss([[0.7, 0.3], [0, 0.5]], [[0], [0.5]], np.eye(2), 0, dt=1)
    signals = {"reference": youla.steps(1, 20), "disturbance": youla.steps(0.05, 30)}
    design = youla.design(
        plant, **signals, tracked=0, delay_error=0, reservoir=youla.tuned_reservoir(0)
    )
    run = design.simulate(np.full(200, 0.05), reference=np.full(200, 0.5), gain=1.1)
    assert run.y[-1, 0] == pytest.approx(0.5, rel=1e-3)
