"""`Design.simulate` and `Design.plot`, with a reference and an initial state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import youla
from youla.model.disturbances import as_disturbance

LEVELS = np.repeat([2.5, 1.0], 30)


@pytest.fixture(scope="module")
def design(motor):
    return motor(operating_point={"u": 20, "y": 1.998, "x": [1.998, 19.98]})


def test_a_run_is_the_controller_in_a_loop_by_hand(design):
    plant, controller, load = design.problem.plant, design.controller, np.sin(np.arange(60))
    run = design.simulate(load, reference=LEVELS, x0=[2.098, 20.98], gain=0.9)
    controller.reset()
    x, log = np.array([0.1, 1]), []
    for d, r in zip(load, LEVELS, strict=True):
        y = plant.C2 @ x + 1.998
        u = controller.step(y, r)
        x = plant.A @ x + plant.B2 @ (0.9 * (u - 20) + d)
        log.append((y, u, [r], y - r))
    assert_allclose([run.y, run.u, run.r, run.z], np.swapaxes(log, 0, 1), atol=1e-9)


def test_what_is_left_out_is_at_rest(design):
    run = design.simulate(x0=[3, 19.98])
    assert (run.y[0], run.d.any(), set(run.r.ravel())) == (3, False, {1.998})
    assert_allclose(design.simulate(np.zeros(9)).u, np.full((9, 1), 20))


def test_a_generator_moves_around_rest_and_a_recording_does_not(design):
    drawn = design.simulate(np.zeros(70), reference=youla.steps(0.5, hold=1)).r
    assert (len(drawn), drawn.min(), drawn.max()) == pytest.approx((70, 1.5, 2.5), abs=0.1)
    assert_allclose(np.unique(design.simulate(reference=as_disturbance(LEVELS)).r), [1, 2.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"disturbance": np.zeros(5), "reference": LEVELS}, r"differ in length: \[5, 60\]"),
        ({"reference": np.ones((5, 2))}, r"reference must have shape.*\(any, 1\)"),
        ({"reference": []}, "reference must have shape"),
        ({"reference": youla.steps([1, 2])}, "the reference's amplitude"),
        ({"x0": [1, 2, 3]}, r"x0.*found shape \(3,\)"),
    ],
)
def test_a_bad_scenario_is_named(design, arguments, message):
    with pytest.raises(youla.InputError, match=message):
        design.simulate(**arguments)


def test_the_plot_draws_the_given_run(design):
    output = design.plot(reference=LEVELS, x0=[3, 20]).axes[1]
    curves = {line.get_label(): line.get_ydata() for line in output.lines}
    assert_allclose(curves["reference"], LEVELS)
    assert curves["designed law"][0] == 3
