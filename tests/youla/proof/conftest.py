from dataclasses import dataclass
from functools import cache

import control
import numpy as np
import pytest

import youla
from youla.model.posing import pose
from youla.model.problem import Problem
from youla.proof.search import certify, with_region
from youla.synthesis import candidates
from youla.synthesis.base import base_draft, best_base
from youla.synthesis.draft import Draft
from youla.synthesis.threads import one_thread

B = [[0.3, 0.1], [-0.1, 0.4]]
PROBLEMS = {
    "stable": {
        "plant": control.ss([[0.7, 0.4], [-0.4, 0.6]], B, np.eye(2), 0, dt=1),
        "disturbance": youla.steps([2, 1], hold=25),
        "u_limits": ([-1, None], [0.5, None]),
        "noise": 0.01,
    },
    "unstable": {
        "plant": control.tf([0.2, 0.1], np.poly([1.05, 0.5]), dt=1),
        "disturbance": youla.steps(2, hold=5),
        "u_limits": (-2, 2.5),
        "noise": 0.01,
    },
}


@dataclass(frozen=True)
class Certified:
    problem: Problem
    draft: Draft
    certificate: youla.Certificate

    def controller(self):
        problem, plant = self.problem, self.problem.plant
        return youla.Controller(
            self.certificate.law, plant.dt, 0, 0, problem.u_limits, plant.inputs, plant.measured
        )


@cache
def _certified(plant, law):
    problem, rng = pose(**PROBLEMS[plant]), np.random.default_rng(0)
    with one_thread():
        if law == "linear":
            draft = base_draft(problem, best_base(problem, problem.scenarios(rng, 16))[0])
        else:
            made = candidates.tuned(problem, youla.tuned_reservoir(6), 4, rng, lambda *_: None)
            draft = made.drafts["tuned REN"]
        certificate = certify(problem, draft.wired.law, draft.multipliers)
    return Certified(problem, draft, with_region(problem, certificate))


@pytest.fixture(scope="session")
def certified():
    """Look up a "linear" or "neural" law for the "stable" or "unstable" plant, made once."""
    return _certified
