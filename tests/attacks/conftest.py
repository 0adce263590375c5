"""One small guard for all the tests: a cart on a spring, whose position and speed are measured."""

import numpy as np
import pytest

import rl
import youla
from attacks.build import build
from youla.baselines import Objective, tune_observer_lqg
from youla.model.posing import pose


@pytest.fixture(scope="session")
def problem():
    B = [[0.0], [4.0]]
    plant = youla.Plant([[0, 1], [-1, -1]], B, B, [[1, 0]], np.eye(2), dt=0)
    return pose(
        plant=plant,
        dt=0.05,
        disturbance=youla.impulses(0.1, (30, 70), 5) + youla.noise(0.02),
        reference=youla.steps(0.3, (40, 60)),
        tracked=[0],
        u_limits=(-1, 1),
        y_limits=([-1.5, None], [1.5, None]),
        noise=[1e-3, 4e-3],
        cost=youla.l2(z=1, u=0.1),
    )


@pytest.fixture(scope="session")
def guard(problem):
    """Calibrated for 10 false alarms an hour. One LQG, which is quick to tune, has both roles."""
    lqg = tune_observer_lqg(Objective(problem, np.random.default_rng(0))).controller
    critic = rl.train(problem, steps=900).critic
    return build(problem, nominal=lqg, critic=critic, fallback=lqg, false_alarms=10)
