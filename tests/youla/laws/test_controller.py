import copy
import pickle
from dataclasses import replace

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from youla.errors import InputError
from youla.laws.circuit import Circuit
from youla.laws.controller import Controller


def run(controller, readings):
    return np.array([controller.step(y) for y in readings])


def scalar_controller(pole):
    """u = pole·(previous u) + y, without limits."""
    circuit = Circuit(1, 1, 1)
    applied = circuit.states(1)
    u = circuit.neurons(pole * applied + circuit.inputs)
    circuit.update(applied, u)
    return Controller(circuit.finish(u), 1, 0, 0, (-np.inf, np.inf), ["u.1"], ["y"])


def test_steps_match_the_law_and_keep_the_limits_exactly(controller, by_hand, readings):
    u = run(controller, readings)
    low, high = controller.u_limits
    assert_allclose(u, by_hand(readings), atol=1e-9)
    assert ((low <= u) & (u <= high)).all()
    assert_allclose(u.max(axis=0), high)


def test_rest_is_exact(controller, readings):
    run(controller, readings)
    controller.reset()
    assert (run(controller, [controller.y_rest] * 20) == controller.u_rest).all()


def test_applied_replaces_the_previous_input(controller, by_hand, readings):
    applied = np.random.default_rng(1).standard_normal(readings.shape)
    u = [controller.step(y, applied=a) for y, a in zip(readings, applied, strict=True)]
    assert_allclose(u, by_hand(readings, applied), atol=1e-9)


@pytest.mark.parametrize("y", [2, 2.0, [2], (2.0,), np.float32(2), np.array(2.0), np.array([2])])
def test_any_spelling_of_a_reading(y):
    assert scalar_controller(0.5).step(y).tolist() == [2.0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [np.nan, 0]}, "y must be finite; found NaN"),
        ({"y": np.array([0, np.inf]), "applied": [0, 0]}, "found infinity"),
        ({"y": 1.0}, r"shape \(2,\); found shape \(\)"),
        ({"y": np.zeros(3)}, r"found shape \(3,\)"),
        ({"y": np.zeros((2, 1))}, r"found shape \(2, 1\)"),
        ({"y": "12"}, "real numbers"),
        ({"y": np.array([1j, 0])}, "real numbers"),
        ({"y": [0, 0], "applied": np.array([0, np.nan])}, "applied must be finite"),
        ({"y": [0, 0], "applied": 0}, "applied must have shape"),
        ({"y": [0, 0], "reference": 0}, "tracks no reference"),
    ],
)
def test_a_refusal_leaves_the_state(controller, readings, arguments, message):
    run(controller, readings)
    before = controller.state
    with pytest.raises(InputError, match=message):
        controller.step(**arguments)
    assert_array_equal(controller.state, before)


@pytest.mark.parametrize("size", [1e20, 1e29, 1e31, 1e308])
def test_huge_values_are_forgotten(controller, by_hand, readings, size):
    u = [controller.step([size * (-1) ** t, -size]) for t in range(50)]
    u.append(controller.step(readings[0], applied=[size, -size]))
    low, high = controller.u_limits
    assert (np.isfinite(u) & (low <= u) & (u <= high)).all()
    assert_allclose(run(controller, readings)[-20:], by_hand(readings)[-20:], atol=1e-9)


def test_an_absurd_reading_holds_the_input():
    controller = scalar_controller(0.5)
    assert run(controller, [2, 1e308, 0]).ravel().tolist() == [2, 2, 1]


def test_a_law_that_overflows_starts_again():
    u = run(scalar_controller(1e100), [1, 0, 0, 0, 0, 3])
    assert_allclose(u.ravel(), [1, 1e100, 1e200, 1e300, 0, 3])


def test_reset_to_a_running_plant(controller, by_hand):
    y, u = controller.y_rest + np.array([0.3, -0.2]), [0.5, 0.0]
    controller.reset(y, u)
    assert_allclose(controller.step(y), by_hand([y] * 200, [u] * 200)[-1], atol=1e-9)
    with pytest.raises(InputError, match="within 1e"):
        controller.reset([1e308, 0])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
def test_a_copy_carries_on_by_itself(controller, readings, clone):
    run(controller, readings)
    twin = clone(controller)
    assert_array_equal(run(twin, readings[::-1]), run(controller, readings[::-1]))


def test_python_control_runs_the_same_loop(controller, plant):
    bare = Controller(
        controller.law, 0.5, 0, 0, (controller.law.low[-2:], controller.law.high[-2:]),
        plant.inputs, plant.measured,
    )  # fmt: skip
    d = 10 * np.random.default_rng(2).standard_normal((40, 2))
    law = bare.to_control()
    names = {"inputs": ["a", "b", "d0", "d1"], "outputs": ["p", "θ"]}
    system = control.ss(plant.A, np.hstack([plant.B2, plant.B1]), plant.C2, 0, 0.5, **names)
    loops = (
        control.interconnect([system, law], inputs=["d0", "d1"], outputs=["p", "θ"]),
        control.feedback(system[:, :2], law, sign=+1),
    )
    outputs = [control.input_output_response(s, np.arange(40) / 2, d.T).outputs.T for s in loops]
    x, expected = np.zeros(2), []
    for push in d:
        expected.append(x)
        x = plant.A @ x + plant.B2 @ (bare.step(x) + push)
    assert_allclose(outputs, [expected, expected], atol=1e-12)


def test_a_name_that_python_control_forbids():
    assert scalar_controller(0.5).to_control().output_labels == ["u_1"]


def test_repr(controller):
    assert repr(controller) == (
        "<Controller from p, θ to a in [0.1, 0.9], b in [-inf, 0.1]; dt = 0.5, 4 states, "
        "global certificate>"
    )


def test_a_certificate_for_another_law_is_refused(controller):
    c = controller
    other = replace(c.law, weights=c.law.weights / 2)
    with pytest.raises(InputError, match="another law"):
        Controller(other, c.dt, c.u_rest, c.y_rest, c.u_limits, c.inputs, c.measured, c.certificate)
