"""How often and how far a controller breaks the output limits, by itself and beside another."""

from dataclasses import dataclass

import numpy as np

from ren.explicit import Array
from youla.comparison.estimates import Estimate, mean
from youla.simulation.validation import Outcome


@dataclass(frozen=True)
class Breaches:
    """Means over the scenarios of one case, or the paired differences of two entries' means.

    `often` is the share of samples with an output past its limit. `far` is a run's largest excess,
    for each limited output by name, in the user's units. It leaves out lost runs, whose excess only
    measures how far they diverged.
    """

    often: Estimate
    far: dict[str, Estimate]

    @property
    def positive(self) -> bool:
        """Whether any figure lies above zero by more than its 95% interval."""
        return any(found.value > found.error for found in (self.often, *self.far.values()))


def breaches(
    outputs: dict[str, int], ceiling: float, own: Outcome | None, other: Outcome | None = None
) -> Breaches:
    """Return the breaches in `own`, less those in `other`. `outputs` numbers the limited ones."""
    if own is None:
        return Breaches(Estimate(), dict.fromkeys(outputs, Estimate()))
    often, far, counted = own.beyond, own.beyond_by, kept(own, ceiling)
    if other is not None:
        with np.errstate(invalid="ignore"):
            often, far = often - other.beyond, far - other.beyond_by
        counted = counted & kept(other, ceiling)
    return Breaches(mean(often), {name: mean(far[k, counted]) for name, k in outputs.items()})


def kept(outcome: Outcome, ceiling: float) -> Array:
    """Return which scenarios were not lost."""
    return outcome.costs < ceiling
