"""How one controller did."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from youla.comparison.timing import StepTime
from youla.model.scenarios import Run
from youla.simulation.simulator import Law
from youla.simulation.validation import Validation

OURS = "Youla-REN"
# Only the design has a θ, so a user's cost or constraint on it is left out for every entry.
NO_READOUT = np.zeros(1)


@dataclass(frozen=True, eq=False)
class Entry:
    """One row of a comparison. A baseline that cannot hold the plant has only its name.

    Attributes
    ----------
    settings
        The tuned knobs.
    validation
        The outcome of each case, with the cost of each scenario.
    run
        The closed loops that were timed, in deviations from rest.
    past_limits, past_limits_by
        The share of all commands that lay past an input limit, and the most that one did.
    past_rate_limits, past_rate_limits_by
        The same for the move from one command to the next.
    offset_share
        Where there is a reference, the error left in the tracked outputs, as a share of the step.
    fault
        The first exception or bad answer of a user's controller.
    """

    name: str
    law: Law | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    validation: Validation | None = None
    run: Run | None = None
    step_time: StepTime = field(default_factory=StepTime)
    past_limits: float = 0.0
    past_limits_by: float = 0.0
    past_rate_limits: float = 0.0
    past_rate_limits_by: float = 0.0
    offset_share: float = np.nan
    fault: str | None = None
