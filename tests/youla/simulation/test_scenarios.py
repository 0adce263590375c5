"""References, initial states and known delays, against loops that are written out by hand."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose

import youla
from youla.laws.circuit import Circuit
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import Installed, simulate

RNG = np.random.default_rng(0)
A, B, C = np.array([[0.7, 0.2], [-0.1, 0.6]]), *RNG.uniform(0.2, 1, (2, 2, 2))
LOAD, NOISE, R = 0.1 * RNG.standard_normal((3, 30, 2, 3))
SCENARIOS = Scenarios(LOAD, NOISE, R, RNG.standard_normal((2, 3)))


class Proportional:
    tracked = (0, 1)

    def reset(self):
        self.readings = []

    def step(self, y, reference):
        self.readings.append((y, reference))
        return 0.2 * (reference - y)


def proportional():
    circuit = Circuit(4, 0, 2)
    y, r = np.split(circuit.inputs, 2)
    return circuit.finish(circuit.neurons(0.2 * (r - y)))


def by_hand(bend, D, delay):
    x, sent, acting, log = SCENARIOS.x0, [np.zeros((2, 3))] * 3, np.zeros((2, 3)), []
    for d, noise, r in zip(LOAD, NOISE, R, strict=True):
        y = C @ x + D @ (acting + d)
        sent.append(0.2 * (r - y - noise))
        acting = np.array([sent[-1 - late][k] for k, late in enumerate(np.broadcast_to(delay, 2))])
        log.append((C @ x + D @ (acting + d), sent[-1], y))
        x = A @ bend(x) + B @ (acting + d)
    return np.swapaxes(log, 0, 1)


@pytest.mark.parametrize("delay", [0, 2, [0, 3], [2, 1]], ids=str)
@pytest.mark.parametrize("D", [np.zeros((2, 2)), np.array([[0.3, 0.1], [0, 0.2]])], ids=["", "D"])
def test_a_delayed_plant_follows_a_reference_from_an_initial_state(delay, D):
    curved = control.nlsys(
        lambda t, x, u, _: A @ np.tanh(x) + B @ u, lambda t, x, u, _: C @ x + D @ u,
        states=2, inputs=2, outputs=2, dt=1,
    )  # fmt: skip
    linear, problem = (
        pose(system, disturbance=youla.steps(1), input_delay=delay)
        for system in (control.ss(A, B, C, D, dt=1), curved)
    )
    plants = (linear.plant, np.array), (problem.plant, np.array), (problem.nonlinear, np.tanh)
    for plant, bend in plants:
        for law in (proportional(), Proportional()):
            run = simulate(plant, law, SCENARIOS)
            assert_allclose([run.z, run.u, run.y], by_hand(bend, D, delay), atol=1e-8)


def test_an_installed_controller_sees_the_users_units_and_is_held_to_its_rate():
    plant = pose(control.ss(A, B, C, 0, dt=1), disturbance=youla.steps(1)).plant
    controller, rest, moves = Proportional(), np.array([5.0, -7.0]), (-0.01, 0.02)
    law = Installed(controller, np.zeros(2), rest, du_limits=moves, tracked=(1, 0))
    run = simulate(plant, law, SCENARIOS.pick([0]))
    y, r = np.swapaxes(controller.readings, 0, 1)
    assert_allclose(y, (run.y[:, :, 0] + NOISE[:, :, 0]) + rest)
    assert_allclose(r, R[:, :, 0] + rest[::-1])
    change = np.diff(run.u, axis=0, prepend=0)
    assert (change.min(), change.max()) == pytest.approx(moves)


def test_an_assumed_load_is_left_out_of_unseen_scenarios():
    problem = pose(control.ss(A, B, C, 0, dt=1), reference=youla.steps(2), initial_state=[0, 3])
    training, unseen = (
        problem.scenarios(np.random.default_rng(0), 200, unseen=flag) for flag in (False, True)
    )
    assert training.d.any()
    assert not unseen.d.any()
    assert_allclose(np.abs(unseen.x0).max(axis=1), [0, 3], rtol=0.05)
    assert np.abs(unseen.r).max() == pytest.approx(2, rel=0.05)


def test_an_initial_state_that_shows_only_for_a_moment_is_a_task():
    chain = control.ss([[0, 1], [0, 0]], [0, 1], [1, 0], 0, dt=1)
    assert pose(chain, initial_state=[0, 1]).disturbance.size(1) > 0
