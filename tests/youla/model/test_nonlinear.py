import control
import numpy as np
import pytest
import scipy.integrate

from youla.errors import PlantError
from youla.model.cartpole import GRAVITY, PRESETS
from youla.model.nonlinear import jacobians
from youla.model.sampling import sample

SLOPES = {
    "smooth": (np.sin, 1.0, np.cos(1)),
    "large units": (np.sqrt, 1e8, 5e-5),
    "small units": (lambda x: 1e-18 / x**2, 1e-9, -2e9),
    "steep": (lambda x: np.tanh(1e6 * x), 0.0, 1e6),
    "flat": (lambda x: x**3, 0.0, 0),
    "even": (np.cos, 0.0, 0),
    "drag": (lambda x: -x - x * np.abs(x), 0.0, -1),
    "dead zone": (lambda x: x - np.clip(x, -1e-3, 1e-3), 0.0, 0),
    "narrow friction": (lambda x: -x + 2 * x * np.exp(-((x / 1e-3) ** 2)), 0.0, 1),
    "round-off for zero": (lambda x: 2 * (np.exp(x) - 1) - x, 1e-17, 1),
    "large offset": (lambda x: 0.7 * ((1e6 + x) - 1e6), 0.0, 0.7),
}


@pytest.mark.parametrize("name", SLOPES)
def test_jacobians_match_known_slopes(name):
    function, x, slope = SLOPES[name]
    A, B = jacobians(lambda x, u: function(x) + 3 * u, np.array([x]), np.zeros(1))
    assert (A.item(), B.item()) == pytest.approx((slope, 3), rel=1e-5, abs=1e-9)


def test_round_off_is_not_taken_for_a_jump_or_a_corner():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 100, (2, 100, 1))
    A, _ = jacobians(lambda x, u: a * (x + b) - a * x - a * b, rng.normal(size=100), np.zeros(1))
    np.testing.assert_allclose(A, 0, atol=1e-7)


@pytest.mark.parametrize(
    ("update", "where"),
    [
        (lambda x, u: -x - 0.1 * np.sign(x) + u, "x"),
        (lambda x, u: -np.sign(x) * np.sqrt(np.abs(x)) + u, "x"),
        (lambda x, u: -x + np.maximum(u, 0), "u"),
    ],
    ids=["dry friction", "orifice", "one-way valve"],
)
def test_a_plant_without_a_derivative_is_refused(update, where):
    system = control.nlsys(lambda t, x, u, p: update(x, u), None, states=1, inputs=1, outputs=1)
    with pytest.raises(PlantError, match=rf"jump or a corner in {where}\[0\]"):
        sample(system, 0.1, None)


def tank(t, x, u, params):
    return u - np.sqrt(x)


TANK = control.nlsys(tank, lambda t, x, u, params: 2 * x, states=1, inputs=1, outputs=1)


def test_a_nonlinear_plant_is_linearised_and_integrated():
    sampled = sample(TANK, 0.5, (4, 2))
    pole = np.exp(-0.5 / 4)
    found = [sampled.plant.A, sampled.plant.B2, sampled.plant.C2, sampled.y]
    assert [value.item() for value in found] == pytest.approx([pole, 4 * (1 - pole), 2, 8])
    exact = scipy.integrate.solve_ivp(tank, (0, 0.5), [3.0], args=(1, None), rtol=1e-10).y[0, -1]
    following = sampled.nonlinear.advance(np.array([[3.0]]), np.array([[1.0]]))
    assert following.item() == pytest.approx(exact, rel=1e-5)


def test_an_operating_point_must_be_an_equilibrium():
    with pytest.raises(PlantError, match="not an equilibrium"):
        sample(TANK, 0.5, (4, 1))


def test_the_classic_cart_pole_takes_its_published_first_step():
    state = PRESETS["classic"].advance(np.array([0, 0, 0.15, 0]), np.array([10.0]))
    np.testing.assert_allclose(state, [0, 0.192686, 0.15, -0.241804], atol=1e-6)


def test_the_classic_cart_pole_has_the_textbook_linearisation():
    plant = sample(PRESETS["classic"], None, None).plant
    length = 0.5 * (4 / 3 - 0.1 / 1.1)
    A, B = np.diag([1.0, 0, 1], k=1), np.array([0, 1 / 1.1, 0, -1 / 1.1 / length])
    A[3, 2] = GRAVITY / length
    A[1, 2], B[1] = -0.05 / 1.1 * A[3, 2], B[1] - 0.05 / 1.1 * B[3]
    np.testing.assert_allclose(plant.A, np.eye(4) + 0.02 * A, atol=1e-10)
    np.testing.assert_allclose(plant.B2[:, 0], 0.02 * B, atol=1e-10)


@pytest.mark.parametrize("name", PRESETS)
def test_a_cart_pole_s_energy_changes_by_the_work_done_on_it(name):
    cart, state, u = PRESETS[name], np.array([0.1, 0.5, 0.8, -2.0]), np.array([0.7])
    moment = cart.pole * cart.half_length

    def energy(state):
        _, v, angle, rate = state
        kinetic = (cart.cart + cart.pole) * v**2 / 2 + 2 / 3 * moment * cart.half_length * rate**2
        return kinetic + moment * np.cos(angle) * (v * rate + GRAVITY)

    step = 1e-6 * cart.derivative(state, u)
    _, v, _, rate = state
    power = cart.force * u[0] * v - cart.cart_friction * v**2 - cart.pole_friction * rate**2
    assert (energy(state + step) - energy(state - step)) / 2e-6 == pytest.approx(power, rel=1e-6)
