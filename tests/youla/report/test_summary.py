import json
from dataclasses import replace

import numpy as np
import pytest

from youla.simulation.simulator import simulate
from youla.simulation.validation import Exam


def words(design, **claims):
    """Return what is printed as proved and as tested, each on one line."""
    design = replace(design, certificate=replace(design.certificate, **claims))
    return " ".join(str(design).split()).split("Tested in simulation")


def test_what_a_reference_a_rate_limit_and_an_operating_point_do_to_the_proof(motor):
    proved, tested = words(motor())
    assert "While no input is at a limit of size or rate" in proved
    assert "any reference if the controller was reset alike in both" in proved
    assert "-2 ≤ the change of u in one sample ≤ 2 for every measurement" in proved
    assert "u = 20 and y = 1.998, only shifts" in proved
    assert "ffset" not in proved
    assert "20% of the disturbance's amplitude and 10% more gain" in tested
    assert "tested, not proved" in tested
    for absent in ("Output limits", "beyond", "known input delay", "initial state", "assumed"):
        assert absent not in proved + tested


def test_a_known_delay_initial_states_and_a_linearisation(motor):
    design = motor(input_delay=2, initial_state=0.1)
    proved = words(design)[0]
    assert "delay of 2 samples is part of the certified plant; the extra delay is on top" in proved
    assert "not proved that the inputs stay off their limits from an initial state" in proved
    proved = words(design, scope="global", delay_error=0, linearised=True)[0]
    assert "Any initial state is covered" in proved
    assert "on top" not in proved
    assert "linearised at its operating point" in proved


def test_an_assumed_load_is_not_printed_as_requested(motor):
    bounds = {"scope": "regional", "disturbance_bound": np.ones(1), "noise_bound": np.ones(1)}
    assert (
        "reference at rest, no input reaches a limit while |d| ≤ 1 (requested: 3)"
        in (words(motor(), **bounds)[0])
    )
    design = motor(disturbance=None)
    proved, tested = words(design, **bounds)
    assert "requested" not in proved
    assert "was assumed for tuning" in tested
    data = design.summary()
    assert data["proved"]["disturbance_requested"] is None
    assert data["disturbance_assumed"] == design.problem.disturbance.size(1).tolist()


@pytest.mark.parametrize(("high", "broken"), [(9, False), (2.5, True)])
def test_output_limits_are_only_tested(motor, high, broken):
    design = motor(y_limits=(None, high))
    proved, tested = words(design)
    data = json.loads(json.dumps(design.summary(), allow_nan=False))["tested"]
    share, (excess,) = (data["cases"]["unseen"][key] for key in ("beyond", "beyond_by"))
    assert data["y_limits"] == [[None], [high]]
    assert "utput limit" not in proved
    assert "Output limits are not proved" in tested
    assert ("Warning: the output limits" in tested) == broken
    assert (f"{share:.1%} lay beyond one, by up to {excess:.3g} in speed" in tested) == broken
    unseen = Exam(design.problem, np.random.default_rng(0)).cases["unseen"].scenarios
    y = 1.998 + simulate(design.problem.plant, design.controller.law, unseen).y
    assert (share, excess) == pytest.approx((np.mean(y > high), max(y.max() - high, 0)))
