"""Whole designs, through the public interface, checked by loops that are written out here."""

import json

import control
import numpy as np
import pytest

import youla
from youla.synthesis.candidates import BASE, LINEAR

ECHO = youla.catalogue.problem("echo")


@pytest.fixture(scope="module")
def echo():
    return youla.design(**ECHO, seed=3)


def run(plant, controller, d):
    """Close the loop by hand on a discrete state-space plant, and return y and u."""
    controller.reset()
    x, u, ys, us = np.zeros(plant.nstates), np.zeros(plant.ninputs), [], []
    for push in d:
        ys.append(plant.C @ x + plant.D @ (u + push))
        us.append(u := controller.step(ys[-1]))
        x = plant.A @ x + plant.B @ (u + push)
    return np.array(ys), np.array(us)


def assert_sound(design):
    assert design.certificate.verify()
    for simpler in {BASE, LINEAR} & set(design.candidates):
        assert design.validation.cost <= design.candidates[simpler].cost
    json.dumps(design.summary(), allow_nan=False)


def test_echo_meets_its_figures(echo):
    assert_sound(echo)
    waves = youla.catalogue.square_waves()
    y, _ = run(control.ss(ECHO["plant"]), echo.controller, waves)
    assert np.abs(y).sum() <= 370
    np.testing.assert_allclose(echo.simulate(waves).z, y, atol=1e-9)
    assert echo.summary()["neurons"] <= 32
    proof = echo.certificate
    assert (proof.scope, proof.model_error, proof.delay_error) == ("global", 0.1, 1)

    fast = youla.design(**ECHO, delay_error=0, seed=3)
    assert np.abs(fast.simulate(waves).z).sum() <= 300


def test_the_limits_hold_for_any_reading_and_rest_is_exact(echo):
    controller, rng = echo.controller, np.random.default_rng(0)
    controller.reset()
    assert not any(controller.step(0.0)[0] for _ in range(100))
    readings = rng.standard_normal(2000) * 10 ** rng.uniform(-3, 25, 2000)
    assert max(abs(controller.step(y)[0]) for y in readings) == 5


def test_a_seed_gives_one_controller(echo):
    again = youla.design(**ECHO, seed=3)
    np.testing.assert_array_equal(again.certificate.law.weights, echo.certificate.law.weights)


def test_the_summary_keeps_proof_and_test_apart(echo):
    proved, tested = " ".join(str(echo).split()).split("Tested in simulation")
    assert "±10%" in proved
    assert "delay of up to 1 whole sample" in proved
    for case in ("unseen", "×0.1", "×1.5", "sines", "gain -10%, delay 1", "Offset"):
        assert case in tested


def test_units_a_million_apart_change_little():
    problem = youla.catalogue.problem("quadruple-tank")
    del problem["operating_point"]
    plain, costs = problem["plant"], []
    for unit in (np.ones(2), np.array([1e-3, 1e3])):
        size = np.concatenate([unit, unit[::-1]])
        A, B = size[:, None] * plain.A / size, size[:, None] * plain.B2 / unit
        changed = {
            "plant": control.ss(A, B, plain.C2 / size / unit[:, None], 0),
            "disturbance": youla.steps(4.5 * unit, 60),
            "u_limits": (-3 * unit, 7 * unit),
            "noise": 0.01 / unit,
            "cost": youla.l2(unit, 0.01 / unit),
        }
        design = youla.design(**problem | changed)
        assert_sound(design)
        costs.append(design.validation.cost)
    assert costs[1] == pytest.approx(costs[0], rel=0.01)


s, q = control.tf("s"), control.tf([1, 0], 1, dt=0.1)
PLANTS = {
    "double integrator": (1 / s**2, (-1, 1), "regional"),
    "unstable": (1 / (s - 1), (-2, 3), "regional"),
    "unstable without limits": (1 / (s - 1), None, "global"),
    "one-sided": (1 / (s + 1), (0, None), "global"),
    "feedthrough": ((s + 4) / (s + 1), (-0.5, 0.5), "global"),
    "dead time": (0.1 / (q - 0.9) / q**8, (-0.5, 0.5), "global"),
    "slow, of order 4": (
        control.zpk([], [-0.1, -0.2, -0.3, -0.5], 3e-3),
        (-1, 1),
        "global",
    ),
    "no steady gain": (s / (s**2 + 0.2 * s + 1), (-0.5, 0.5), "global"),
}


@pytest.mark.parametrize("name", PLANTS)
def test_kinds_of_plant(name):
    plant, limits, scope = PLANTS[name]
    design = youla.design(plant, dt=0.1, disturbance=youla.steps(0.7, 40), u_limits=limits)
    assert_sound(design)
    assert design.certificate.scope == scope
    sampled = control.ss(plant if plant.isdtime() else control.c2d(plant, 0.1))
    own = design.simulate(seed=5)
    y, u = run(sampled, design.controller, own.d)
    np.testing.assert_allclose(np.hstack([y, u]), np.hstack([own.y, own.u]), atol=1e-7)
    assert np.sum(own.z**2) < 0.8 * np.sum(design.simulate(own.d, law="none").z ** 2)


def test_a_nonlinear_plant_is_validated_on_its_own_dynamics():
    def level(t, h, u, params):
        return u - 0.5 * np.sqrt(h)

    tank = control.nlsys(level, None, states=1, inputs=1, outputs=1)
    design = youla.design(
        tank, dt=0.5, operating_point=([4.0], [1.0]), disturbance=youla.steps(0.6, 40),
        u_limits=(0.5, 1.4), noise=0.005,
    )  # fmt: skip
    assert_sound(design)
    assert "Proved for the linearised plant" in str(design)
    assert design.validation.cases["unseen"].lost == 0
    assert design.controller.step(4.0)[0] == 1.0
    # With the pump at its limit, the level settles where the square root says, not the tangent.
    held = design.simulate(np.full(600, 0.6))
    assert held.y[-1, 0] == pytest.approx((2 * (0.5 + 0.6)) ** 2, rel=1e-4)


def test_a_general_plant_with_a_recording():
    # z is a state that is not measured, and the disturbance enters apart from the input.
    plant = youla.Plant(
        [[0.9, 0.2], [0, 0.7]], B1=[0.1, 0], B2=[0, 0.3], C1=[[1, 0], [0, 0]], C2=[1, 0.5],
        D12=[[0], [0.05]], dt=1,
    )  # fmt: skip
    times = np.arange(3000)
    recording = np.sin(times / 9) * (1 + 0.5 * np.sin(times / 170))
    design = youla.design(plant, disturbance=recording, u_limits=(-0.6, 0.6), cost="peak")
    assert_sound(design)
    peaks = [np.abs(design.simulate(recording, law=law).z).max() for law in ("designed", "none")]
    assert peaks[0] < 0.5 * peaks[1]


def test_the_published_method():
    reservoir = youla.random_reservoir(10, 60)
    design = youla.design(**ECHO, reservoir=reservoir, samples=4000, model_error=0, delay_error=0)
    assert design.chosen == "random REN"
    assert design.certificate.verify()
    assert "on the exact model only" in str(design)
    (readout,) = design.readouts
    assert np.abs(readout.signals["u"]).max() == pytest.approx(5, abs=1e-6)
    waves = youla.catalogue.square_waves()
    assert np.abs(design.simulate(waves, law="base").z).sum() == pytest.approx(1274.6, abs=0.1)
    assert np.abs(design.simulate(waves).z).sum() < 600
    assert np.abs(design.simulate(100 * waves).u).max() == 5
    assert not design.simulate(0 * waves).u.any()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_random_reservoir_under_a_margin(activation):
    design = youla.design(**ECHO, reservoir=youla.random_reservoir(4, 12, activation), samples=2000)
    assert_sound(design)
    assert (design.chosen, design.certificate.delay_error) == ("random REN", 1)
