"""A user's own costs and constraints, and the refusals of what cannot be had."""

import re
from pathlib import Path

import control
import cvxpy as cp
import numpy as np
import pytest

import youla

ECHO = youla.catalogue.problem("echo")
UNSTABLE = {"plant": control.tf(1, [1, -1.5], dt=1), "disturbance": youla.steps(1)}
INTEGRATOR = control.tf(1, [1, -1], dt=1)
CUBIC = control.nlsys(lambda t, x, u, p: u - x**3, None, states=1, inputs=1, outputs=1, dt=1)


def test_a_load_that_the_limits_cannot_hold_is_reported_as_growing():
    design = youla.design(INTEGRATOR, disturbance=youla.steps(3, 2), u_limits=(-1, 1))
    assert design.validation.offset[0] == np.inf
    assert "growing" in str(design)


def test_a_design_for_sines_does_not_amplify_a_constant_load():
    design = youla.design(**ECHO | {"disturbance": youla.sines(6, (10, 40)), "cost": "l2"})
    load = np.full(600, 2.4)
    assert abs(design.simulate(load).z[-1, 0]) < abs(design.simulate(load, law="none").z[-1, 0])


def test_a_law_does_not_learn_the_clock_of_its_disturbance():
    example = Path(__file__).parents[3] / "examples" / "cartpole.toml"
    design = youla.design(**youla.read_problem(example))
    cases = design.validation.cases
    irregular, fixed = (cases[k].lost / len(cases[k].costs) for k in ("irregular timing", "unseen"))
    assert irregular < 2 * fixed


def test_a_constraint_shapes_the_law():
    design = youla.design(**ECHO, constraints=lambda u: [cp.abs(cp.diff(u, axis=0)) <= 3])
    assert design.certificate.verify()
    unseen = design.validation.cases["unseen"]
    assert design.candidates["base controller"].cases["unseen"].broken[0] > 0.5
    assert unseen.broken[0] < 0.1
    assert np.abs(np.diff(design.simulate(seed=8).u, axis=0)).max() < 3.1
    assert "Constraint 1" in str(design)


def test_an_own_cost_is_the_one_minimised():
    def one_sided(z):
        return cp.sum(cp.pos(z)) + 0.02 * cp.sum(cp.neg(z))

    design = youla.design(**ECHO | {"cost": one_sided, "disturbance": youla.steps(4)})
    z = design.simulate(seed=2).z
    assert z.clip(min=0).sum() < 0.5 * -z.clip(max=0).sum()
    assert design.validation.cost < 0.8 * design.candidates["base controller"].cost


def test_the_readout_takes_what_tuning_cannot():
    # Tuning knows neither this atom nor theta.
    design = youla.design(
        **ECHO | {"cost": lambda z: cp.sum_largest(cp.abs(z), 20)},
        constraints=lambda theta: [cp.abs(theta) <= 0.02],
        reservoir=youla.tuned_reservoir(0),
        samples=1200,
    )
    assert design.certificate.verify()
    assert design.candidates["linear Q"].cases["unseen"].broken[0] == 1
    assert design.candidates["linear Q + convex readout"].cases["unseen"].broken[0] == 0


def test_a_constraint_that_cannot_be_met_is_named():
    with pytest.raises(youla.InfeasibleError, match="constraint 2 is still broken") as refusal:
        youla.design(
            **ECHO, constraints=lambda z, u: [u <= 6, cp.abs(z) <= 0.1], samples=1000,
            reservoir=youla.tuned_reservoir(0),
        )  # fmt: skip
    assert "constraint 1" not in str(refusal.value)


def test_a_margin_that_cannot_be_met_names_one_that_can():
    # Any controller has ‖W·T‖∞ ≥ |W(p)|·p = (1.1 − 1/p)·p, which is 2.3 at p = 3.
    asked = UNSTABLE | {"plant": control.tf(1, [1, -3], dt=1)}
    with pytest.raises(youla.MarginError, match="cannot be proved") as refusal:
        youla.design(**asked)
    gain, delay = re.findall(r"model_error=([\d.]+), delay_error=(\d+)", str(refusal.value))[1]
    design = youla.design(**asked, model_error=float(gain), delay_error=int(delay))
    assert design.certificate.verify()


def test_a_margin_near_the_least_possible_is_reached():
    # Here the least possible gain is 1.1·p − 1 = 0.925.
    design = youla.design(**UNSTABLE | {"plant": control.tf(1, [1, -1.75], dt=1)})
    assert design.certificate.verify()


def test_a_margin_is_refused_cleanly_where_the_multipliers_have_no_best_value():
    # The second input drives the first's state but not the reverse, so their scales drift apart.
    plant = control.ss([[3, 1], [0, 0.5]], np.eye(2), np.eye(2), 0, dt=1)
    with pytest.raises(youla.MarginError):
        youla.design(plant, disturbance=youla.steps(1))


def test_limits_that_cannot_hold_the_plant_are_refused():
    with pytest.raises(youla.InfeasibleError, match="too large for the limits"):
        youla.design(**UNSTABLE, u_limits=(-0.1, 0.1))


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"cost": lambda z: -cp.sum_squares(z)}, youla.InputError, "not convex"),
        ({"cost": lambda z: cp.abs(z)}, youla.InputError, "scalar"),
        ({"cost": lambda z: cp.norm1(z[:, 3])}, youla.InputError, r"z \(200, 1\)"),
        ({"cost": lambda z: cp.norm1(z - cp.Variable())}, youla.InputError, "variables of its own"),
        ({"cost": "l3"}, youla.InputError, "cost must be"),
        ({"cost": youla.l1(z=[1, 2])}, youla.InputError, "weight on z"),
        ({"constraints": lambda z: [z <= 20, cp.abs(z) >= 1]}, youla.InputError, "constraint 2"),
        ({"constraints": lambda z: [True]}, youla.InputError, "cvxpy constraint"),
        ({"constraints": lambda z: [z <= cp.Variable()]}, youla.InputError, "variables of its own"),
        ({"constraints": lambda u: [-1 <= u <= 1]}, youla.InputError, "fail on the cvxpy signals"),
        ({"noise": youla.noise(0.1)}, youla.InputError, "standard deviation"),
        ({"plant": INTEGRATOR, "u_limits": (0, 2)}, youla.PlantError, "pushed one way"),
        ({"plant": CUBIC, "operating_point": {"y": 1}}, youla.PlantError, "must give its state"),
        ({"plant": CUBIC, "operating_point": {"x": 0, "y": 1}}, youla.PlantError, "y is"),
        ({"reservoir": 32}, youla.InputError, "reservoir must be"),
        ({"seed": -1}, youla.InputError, "seed"),
        ({"samples": 10**11}, youla.TooLargeError, "memory"),
    ],
)
def test_bad_input_is_refused_before_any_work(change, error, cause):
    stages = []
    with pytest.raises(error, match=cause):
        youla.design(**ECHO | change, progress=lambda stage, done: stages.append(stage))
    assert not stages
