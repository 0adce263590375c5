from pathlib import Path

import control
import numpy as np
import pytest

import youla
from youla.model.posing import pose
from youla.result import Design
from youla.simulation.validation import Exam

MOTOR = {
    "plant": control.ss([[-10, 1], [-0.02, -2]], [0, 2], [1, 0], 0, outputs=["speed"]),
    "dt": 0.02,
    "operating_point": {"u": 20, "y": 1.998},
    "u_limits": (0, 60),
    "du_limits": (-2, 2),
    "reference": youla.steps(1.5, hold=(40, 60)),
    "disturbance": youla.steps(3),
    "noise": 1e-3,
}


@pytest.fixture(scope="module")
def motor():
    """Return a function from changes in the problem to a design, whose law is a saved one."""
    controller = youla.load(Path(__file__).parents[1] / "laws" / "saved" / "controller-2.json")

    def design(**changes):
        problem, law = pose(**MOTOR | changes), controller.law
        tested = Exam(problem, np.random.default_rng(0)).sit(law, np.zeros(1))
        return Design(
            controller, controller.certificate, problem, reservoir=None, samples=None, seed=0,
            chosen="saved", candidates={"saved": tested}, laws={"saved": law}, readouts=(),
            seconds=0,
        )  # fmt: skip

    return design
