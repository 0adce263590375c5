import json
from pathlib import Path

import control
import numpy as np
import pytest

from youla import catalogue
from youla.model.posing import pose

SOURCES = Path(__file__).parents[4] / "shared" / "plants"
FILES = {
    "afti16": "afti16",
    "crazyflie": "crazyflie_20hz",
    "dc-motor": "dc_motor_speed",
    "oscillating-masses": "oscillating_masses_3",
    "quadruple-tank": "quadruple_tank_min_phase",
    "simplex-pendulum": "simplex_pendulum",
}


@pytest.mark.skipif(not SOURCES.is_dir(), reason="the published plants are not in ../shared/plants")
@pytest.mark.parametrize("name", FILES)
def test_the_catalogue_has_the_published_numbers(name):
    source = json.loads((SOURCES / f"{FILES[name]}.json").read_text())
    problem = pose(**catalogue.problem(name))
    plant = problem.plant
    system = control.ss(source["A"], source["B"], source["C"], 0, dt=source["dt"])
    if not source["dt"]:
        system = control.c2d(system, plant.dt)
    assert plant.dt == system.dt
    for found, wanted in ((plant.A, system.A), (plant.B2, system.B), (plant.C2, system.C)):
        np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-14)
    if "u_max" in source:
        np.testing.assert_array_equal(problem.u_limits, np.outer([-1, 1], source["u_max"]))


def test_the_echo_plant_has_its_published_poles():
    poles = np.linalg.eigvals(pose(**catalogue.problem("echo")).plant.A)
    np.testing.assert_allclose(np.sort(poles), 0.8 * np.exp([-0.2j * np.pi, 0.2j * np.pi]))
