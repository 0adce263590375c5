"""A tracking controller, as a user runs it. Its law is a plain LQG, so nothing is tuned here."""

import copy
import pickle
from functools import cache

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import youla
from youla.laws.circuit import Circuit
from youla.laws.controller import Controller
from youla.laws.loop import actuate
from youla.model.posing import pose
from youla.synthesis import lqg
from youla.synthesis.wiring import wire

A = np.array([[0.8, 0.1], [0.0, 0.7]])
B = np.array([[0.2, 0.05], [0.1, 0.3]])
LIMITS = {"u_limits": (0, 10), "du_limits": (-0.3, 0.7), "operating_point": {"u": 3.1, "y": 6.2}}
PLANTS = {
    "square": (A, B, np.eye(2)),
    "mixed units": (A, B, np.diag([1e4, 1e-2])),
    "single": (A, B[:, :1], np.eye(2)[:1]),
    "integrating": (np.array([[1, 0.1], [0, 0.7]]), B[:, :1], np.eye(2)[:1]),
    "unstable": (np.array([[1.02, 0.1], [0, 0.7]]), B[:, :1], np.eye(2)[:1]),
}


@cache
def built(name):
    system = control.ss(*PLANTS[name], 0, dt=1, outputs=["p", "q"][: len(PLANTS[name][2])])
    unit = system.C.sum(axis=1)
    problem = pose(
        system, reference=youla.steps(unit), disturbance=youla.steps(0.3), noise=0.01 * unit,
        cost=youla.l2(z=1 / unit, u=1), **LIMITS,
    )  # fmt: skip
    held = lqg.disturbance_models(problem, problem.scenarios(np.random.default_rng(0), 2).d)[0]
    K, Kd = lqg.regulator(problem, held, 1.0)
    base = lqg.Base(disturbance=held, K=K, Kd=Kd, L=lqg.observer(problem, held, 1.0, 1.0))
    plant = problem.plant
    return Controller(
        wire(problem, base).law, 1, problem.u_rest, problem.y_rest, problem.u_limits,
        plant.inputs, plant.measured, tracked=problem.tracked,
    )  # fmt: skip


def fresh(name="square"):
    return copy.deepcopy(built(name))


def closed(controller, name, reference, load=0.0, gain=1.0, x=(0, 0), samples=1200):
    """Return y and u of the loop, written out by hand. The reference is given only once."""
    (A, B, C), x, log = PLANTS[name], np.array(x, float), []
    for t in range(samples):
        y = C @ x + 6.2
        u = controller.step(y, None if t else reference)
        x = A @ x + B @ (gain * (u - 3.1) + load)
        log.append((y, u))
    return np.swapaxes(log, 0, 1)


@pytest.mark.parametrize("name", PLANTS)
def test_no_offset_under_a_load_and_a_gain_error(name):
    controller, unit = fresh(name), PLANTS[name][2].sum(axis=1)
    reference = 6.2 + unit * [0.5, 0.0][: len(unit)]
    y, _ = closed(controller, name, reference, load=0.2, gain=1.1)
    assert_allclose((y[-1] - reference) / unit, 0, atol=1e-6)
    assert_array_equal(controller.reference, reference)
    assert not controller.unreachable


def test_an_unreachable_reference_gives_the_nearest_level_and_a_flag():
    controller = fresh("single")
    y, u = closed(controller, "single", 100.0, load=0.5)
    gain = control.dcgain(control.ss(*PLANTS["single"], 0, dt=1))
    assert (u[-1], y[-1]) == (10, pytest.approx(6.2 + gain * (6.9 + 0.5)))
    assert controller.unreachable
    controller.step(y[-1], 6.5)
    assert not controller.unreachable


def test_a_load_can_put_a_reference_out_of_reach():
    flags = []
    for load in (0, -8):
        closed(controller := fresh(), "square", [6.5, 6.5], load=load)
        flags.append(controller.unreachable)
    assert flags == [False, True]


def test_the_flag_sees_a_small_unit_beside_a_large_one():
    controller = fresh("mixed units")
    controller.step([6.2, 6.2], 6.2 + np.array([1e4, 0.01]))
    assert not controller.unreachable
    controller.step([6.2, 6.2], 6.2 + np.array([1e4, -0.05]))
    assert controller.unreachable


@pytest.mark.parametrize("name", ["square", "unstable"])
def test_limits_hold_for_wild_readings_references_and_applied_inputs(name):
    controller, rng = fresh(name), np.random.default_rng(0)
    assert_allclose(controller.du_limits, np.outer([-0.3, 0.7], np.ones(controller.nu)))
    before, moves = controller.u_rest, []
    for t in range(2000):
        y, r = rng.standard_normal((2, controller.ny)) * 10.0 ** rng.integers(-2, 35, (2, 1))
        applied = rng.uniform(0, 10, controller.nu) if t % 7 == 0 else None
        u = controller.step(y, r, applied)
        assert ((u >= 0) & (u <= 10)).all()
        moves.append(u - (before if applied is None else applied))
        before = u
    assert -0.3 <= np.min(moves) < -0.2999
    assert 0.6999 < np.max(moves) <= 0.7


def test_a_law_that_overflows_keeps_its_rate_limit():
    circuit = Circuit(1, 2, 2)
    applied, growing = circuit.states(1), circuit.states(1)
    circuit.update(growing, 1e100 * growing + circuit.inputs)
    free, moves = (-np.inf, np.inf), (np.array([-1.0]), np.array([1.0]))
    law = circuit.finish(actuate(circuit, growing, applied, free, moves))
    controller = Controller(law, 1, 0, 0, free, ["u"], ["y"])
    assert_allclose([controller.step(5.0)[0] for _ in range(6)], [0, 1, 2, 3, 3, 2], atol=1e-8)


@pytest.mark.parametrize("held", [[6.5, 6.0], [500.0, 6.0]])
@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"y": [np.nan, 0], "reference": [7, 7]}, "y must be finite"),
        ({"y": [np.nan, 0], "reference": [900, 7], "applied": [1, 1]}, "y must be finite"),
        ({"y": [6, 6], "reference": [7, np.inf]}, "reference must be finite"),
        ({"y": [6, 6], "reference": 7.0}, r"reference must have shape \(2,\)"),
        ({"y": [6, 6], "reference": np.ones((2, 1))}, r"reference must have shape \(2,\)"),
        ({"y": [6, 6], "reference": "ab"}, "reference must be real"),
        ({"y": [6, 6], "reference": [7, 7], "applied": [np.nan, 1]}, "applied must be finite"),
        ({"y": [1e31, 6], "reference": [7, 7]}, None),
        ({"y": [1e31, 6], "reference": [900, 7]}, None),
        ({"y": [6, 6], "reference": [7, -1e31]}, None),
        ({"y": [6, 6], "reference": [7, 7], "applied": [1e31, 1]}, None),
    ],
)
def test_a_refused_or_absurd_sample_changes_nothing(held, arguments, refusal):
    controller = fresh()
    last = closed(controller, "square", held, samples=5)[1][-1]
    twin = copy.deepcopy(controller)
    if refusal:
        with pytest.raises(youla.InputError, match=refusal):
            controller.step(**arguments)
    else:
        assert_array_equal(controller.step(**arguments), last)
    assert controller.unreachable == (held[0] > 100)
    assert_array_equal(controller.reference, held)
    assert_array_equal(controller.step([6, 6]), twin.step([6, 6]))


@pytest.mark.parametrize("reference", [7, 7.0, [7], np.float32(7), np.array(7.0), np.array([7])])
def test_any_spelling_of_a_reference(reference):
    assert fresh("single").step(6.2, reference) == fresh("single").step(6.2, np.array([7.0])) > 3.1


@pytest.mark.parametrize("name", PLANTS)
def test_taking_over_a_running_plant_makes_no_bump(name):
    (A, B, C), controller, load = PLANTS[name], fresh(name), 0.4
    # Any steady state, under a load that the controller has not seen.
    steady = np.linalg.svd(np.hstack([A - np.eye(2), B]))[2][-1]
    x, u = steady[:2], 3.1 + steady[2:] - load
    controller.step(controller.y_rest, controller.y_rest + 1e6)
    controller.reset(C @ x + 6.2, u)
    assert not controller.unreachable
    assert_allclose(controller.reference, C @ x + 6.2)
    inputs = closed(controller, name, None, load=load, x=x, samples=100)[1]
    assert_allclose(inputs - u, 0, atol=1e-6)
    controller.reset()
    assert_array_equal(controller.step(controller.y_rest), controller.u_rest)


def test_a_copy_keeps_the_reference_and_a_file_does_not(tmp_path):
    controller = fresh()
    controller.save(tmp_path / "law.json")
    loaded = youla.load(tmp_path / "law.json")
    assert repr(loaded) == repr(controller)
    assert "tracks p, q" in repr(loaded)
    runs = [closed(one, "square", [90, 6], samples=20) for one in (controller, loaded)]
    assert_array_equal(*runs)
    twin = pickle.loads(pickle.dumps(controller))
    assert twin.unreachable
    assert_array_equal(twin.step([6, 6]), controller.step([6, 6]))
    controller.save(tmp_path / "law.json")
    assert_array_equal(youla.load(tmp_path / "law.json").reference, controller.y_rest)


def test_python_control_takes_the_reference_as_further_inputs():
    controller = fresh()
    law = controller.to_control()
    assert law.input_labels == ["p", "q", "p_ref", "q_ref"]
    given = 6.2 + np.random.default_rng(0).standard_normal((30, 4))
    response = control.input_output_response(law, np.arange(30), given.T)
    assert_allclose(response.outputs.T, [controller.step(row[:2], row[2:]) for row in given])


@pytest.mark.parametrize("tracked", [(0, 0), (0, 2), (-1, 0)])
def test_tracked_must_fit_the_law(tracked):
    c = built("square")
    with pytest.raises(youla.InputError, match="does not fit the law's readings"):
        Controller(c.law, 1, c.u_rest, c.y_rest, c.u_limits, c.inputs, c.measured, None, tracked)
