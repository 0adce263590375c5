"""A tuned baseline."""

from dataclasses import dataclass
from typing import Any

from ren.explicit import Explicit
from youla.laws.controller import Controller
from youla.model.problem import Problem
from youla.simulation.simulator import Policy, Stepping


@dataclass(frozen=True, eq=False)
class Baseline:
    """A controller to compare with.

    `law` is what `simulate` takes, and `controller` is the same law with `reset` and `step` in the
    user's units. Both are None where no setting held the plant. `settings` are the tuned knobs.
    """

    name: str
    law: Explicit | Policy | None
    controller: Stepping | None
    settings: dict[str, Any]


def unable(name: str) -> Baseline:
    """The baseline that cannot hold the plant."""
    return Baseline(name, None, None, {})


def explicit(name: str, problem: Problem, law: Explicit, settings: dict[str, Any]) -> Baseline:
    """The baseline that runs an explicit law."""
    plant = problem.plant
    assert plant.dt
    at_rest = problem.u_rest, problem.y_rest
    names, tracked = (plant.inputs, plant.measured), problem.tracked.tolist()
    controller = Controller(law, plant.dt, *at_rest, problem.u_limits, *names, tracked=tracked)
    return Baseline(name, law, controller, settings)
