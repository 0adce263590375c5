import control
import numpy as np
import pytest

import youla
from ren.explicit import Explicit
from youla.laws.circuit import Circuit
from youla.model.margin import Corner
from youla.model.nonlinear import NonlinearPlant
from youla.model.posing import pose
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import Installed, simulate

PLANT = youla.Plant(
    [[0.8, 0.2], [-0.1, 0.9]], [1.0, 0.0], [0.2, 0.5], [[1, 0], [0, 2]], [1, 1],
    D11=[[0.1], [0]], D12=[[0], [0.3]], D21=0.2, dt=1,
)  # fmt: skip
# x⁺ = 0.5 x + √(u + d) and y = x², at rest at x = 4, u = 4.
CURVED = NonlinearPlant(
    lambda x, u: 0.5 * x + np.sqrt(u), lambda x, u: x**2, np.array([4.0]), np.array([4.0]), False, 8
)
D, NOISE = np.random.default_rng(0).standard_normal((2, 40, 1, 3)) * [[[[0.5]]], [[[0.05]]]]
SCENARIOS = Scenarios.of(D, NOISE)


class Integrator:
    """u = clip(last u − 0.1·y), for one scenario at an operating point, or for a batch."""

    def __init__(self, u_rest=0.0, y_rest=0.0):
        self.level, self.target = u_rest, y_rest

    def reset(self):
        self.u = 0.0

    def step(self, y):
        self.u = np.clip(self.u - 0.1 * (y - self.target), -0.3, 0.3)
        return self.level + self.u


class Batched(Integrator):
    def start_batch(self, count):
        self.reset()
        return self.step


def explicit_integrator():
    circuit = Circuit(1, 1, 1)
    last = circuit.states(1)
    u = circuit.neurons(last - 0.1 * circuit.inputs, -0.3, 0.3)
    circuit.update(last, u)
    return circuit.finish(u)


def by_python_control(measure, advance, nx, corner):
    """Return [z, u, y] of each scenario. The loop's state is [x, last u, the u before it]."""

    def signals(t, state, inputs):
        x, last, (d, noise) = state[:nx], state[nx:], inputs
        y = measure(x, d)
        u = np.clip(last[0] - 0.1 * (y + noise), -0.3, 0.3)
        following, z = advance(x, d, corner.gain * [u, *last][corner.delay])
        return [*following, u, last[0]], [*z, u, y]

    loop = control.nlsys(
        lambda *at: signals(*at[:3])[0], lambda *at: signals(*at[:3])[1],
        inputs=2, states=nx + 2, dt=1,
    )  # fmt: skip
    inputs = np.concatenate([D, NOISE], axis=1).T
    responses = [control.input_output_response(loop, np.arange(len(D)), one) for one in inputs]
    return np.array([response.outputs for response in responses]).T


def joined(run):
    return np.concatenate([run.z, run.u, run.y], axis=1)


@pytest.mark.parametrize("corner", [Corner(), Corner(1.1, 2)], ids=str)
def test_every_kind_of_law_agrees_with_python_control_on_a_linear_plant(corner):
    P = PLANT
    expected = by_python_control(
        lambda x, d: P.C2[0] @ x + P.D21[0, 0] * d,
        lambda x, d, u: (
            P.A @ x + P.B1[:, 0] * d + P.B2[:, 0] * u,
            P.C1 @ x + P.D11[:, 0] * d + P.D12[:, 0] * u,
        ),
        2,
        corner,
    )
    assert np.abs(expected[:, 2]).max() == 0.3
    moved = Installed(Integrator(5.0, -2.0), np.array([5.0]), np.array([-2.0]))
    for law in (explicit_integrator(), Batched(), Integrator(), moved):
        np.testing.assert_allclose(
            joined(simulate(P, law, SCENARIOS, corner)), expected, atol=1e-12
        )


@pytest.mark.parametrize("corner", [Corner(), Corner(0.9, 1)], ids=str)
def test_every_kind_of_law_agrees_with_python_control_on_a_nonlinear_plant(corner):
    expected = by_python_control(
        lambda x, d: (x[0] + 4) ** 2 - 16,
        lambda x, d, u: (0.5 * x + np.sqrt(4 + u + d) - 2, (x + 4) ** 2 - 16),
        1,
        corner,
    )
    for law in (explicit_integrator(), Batched(), Integrator(4.0, 16.0)):
        found = simulate(CURVED, law, SCENARIOS, corner)
        np.testing.assert_allclose(joined(found), expected, atol=1e-10)


def test_an_installed_controller_is_held_to_the_limits():
    law = Installed(Integrator(5.0), np.array([5.0]), np.zeros(1), (4.9, 5.2))
    u = simulate(PLANT, law, SCENARIOS.scaled(5)).u
    assert (u.min(), u.max()) == pytest.approx((-0.1, 0.2))


def test_a_controller_is_spared_the_readings_of_a_lost_run():
    class Fussy(Integrator):
        def step(self, y):
            assert np.isfinite(y).all()
            return super().step(y)

    d = D.copy()
    d[5, 0, 1] = -10  # under the square root
    run = simulate(CURVED, Fussy(4.0, 16.0), Scenarios.of(d, NOISE))
    assert np.isnan(run.z[-1, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize("answer", [None, [1.0, 2.0], "1", 1j])
def test_a_wrong_answer_is_named(answer):
    controller = Integrator()
    controller.step = lambda y: answer
    with pytest.raises(youla.InputError, match="step must return 1 real number"):
        simulate(PLANT, controller, SCENARIOS)


def test_an_object_that_is_no_controller_is_refused():
    with pytest.raises(youla.InputError, match=r"reset\(\) and step\(y\); found function"):
        simulate(PLANT, lambda y: -y, SCENARIOS)


def test_a_cart_pole_that_starts_away_from_rest_is_measured_from_rest():
    problem = pose(**youla.catalogue.problem("cartpole"))
    idle = Explicit(np.zeros((1, 3)), 0, *np.zeros((3, 0)))
    start = Scenarios.of(np.zeros((2, 1, 1)), np.zeros((2, 2, 1)), x0=np.c_[[0.3, 0, 0.1, 0]])
    np.testing.assert_allclose(simulate(problem.nonlinear, idle, start).y[0, :, 0], [0.3, 0.1])
