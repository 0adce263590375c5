from collections.abc import Callable

import control
import numpy as np
import pytest

import youla
from youla.baselines import objective
from youla.model.posing import pose
from youla.model.problem import Problem


@pytest.fixture(scope="package", autouse=True)
def short_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objective, "_SAMPLES", {False: 2_000, True: 2_000})
        yield


@pytest.fixture(scope="package")
def coupled() -> Callable[..., Problem]:
    """Two coupled channels with unequal limits, resting away from zero."""

    def make(pole: float = 0.9, **options) -> Problem:
        A = [[pole, 0.2, 0.0], [0.0, 0.7, 0.1], [0.0, 0.0, 0.8]]
        B = [[0.1, 0.0], [0.5, 0.2], [-0.2, 0.4]]
        plant = control.ss(A, B, [[1, 0, 0], [0, 0.5, 1]], np.zeros((2, 2)), dt=0.1)
        defaults = {
            "disturbance": youla.steps(1.2, hold=30),
            "operating_point": {"u": [1.0, -2.0]},
            "u_limits": ([0.0, -3.0], [1.8, -0.5]),
            "noise": 0.01,
            "delay_error": 0,
        }
        return pose(plant, **defaults | options)

    return make
