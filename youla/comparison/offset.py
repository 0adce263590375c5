"""The error that is left in the tracked outputs under a reference that is held."""

import numpy as np

from ren.explicit import Array
from youla.model.margin import Corner
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import Law, simulate
from youla.simulation.validation import HELD_SHARE

LENGTHS = 10  # of a scenario
LOAD_SHARE = HELD_SHARE / 2  # of the disturbance's amplitude


def offsets(problem: Problem, law: Law, load: float = 0.0, gain: float = 1.0) -> Array:
    """Return the offset, as a share of the step, after each of `LENGTHS` scenario lengths.

    The step is `HELD_SHARE` of the reference's amplitude, up and down, without noise. The offset is
    the largest error of a tracked output in the last tenth of that length; a reference past an
    output limit counts as at it. `load` is the share of the disturbance that is held meanwhile.
    """
    plant, tracked, length = problem.plant, problem.tracked, problem.horizon
    signs = np.tile([1.0, -1.0], (LENGTHS * length, 1, 1))
    step = HELD_SHARE * problem.reference_size[:, None]
    d = signs * load * problem.disturbance.size(plant.nd)[:, None]
    held = Scenarios.of(d, np.zeros((len(d), plant.ny, 2)), signs * step)
    y = simulate(problem.nonlinear or plant, law, held, Corner(gain)).y[:, tracked]
    target = np.clip(held.r, *(end[tracked, None] for end in problem.y_room))
    with np.errstate(all="ignore"):
        # An output that is only asked to stay at rest is measured by the largest step.
        shares = np.abs(y - target) / np.where(step > 0, step, step.max())
    shares = np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max(axis=(1, 2))
    return shares.reshape(LENGTHS, length)[:, -length // 10 :].max(axis=1)
