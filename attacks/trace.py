"""What happened in a batch of attacked runs."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from attacks.models import Attack
from ren.explicit import Array
from youla.model.problem import Problem


@dataclass(frozen=True, eq=False)
class Trace:
    """Signals are deviations from rest, of shape (time, channel, run).

    Attributes
    ----------
    y, reference, disturbance
        The true outputs, what they should be, and the pushes of normal operation.
    honest, attacked
        The signal at each point, by name, before and after the attacker. At the actuator, these
        are what was sent and what acted.
    health, alarm, mode
        The supervisor's decisions, of shape (time, run). Without one, the health is NaN.
    scores
        Each detector's score by name, of shape (time, run). Its threshold is 1.
    """

    problem: Problem
    attack: Attack
    y: Array
    reference: Array
    disturbance: Array
    honest: dict[str, Array]
    attacked: dict[str, Array]
    health: Array
    alarm: Array
    mode: Array
    scores: dict[str, Array]

    @cached_property
    def reach(self) -> Array:
        """How far each sample lies from rest, where the edge of the safe set is 1."""
        low, high = (end[:, None] for end in self.problem.y_room)
        with np.errstate(all="ignore"):
            shares = np.where(self.y == 0, 0, np.abs(self.y / np.where(self.y > 0, high, low)))
        return np.nan_to_num(shares.max(axis=1), nan=np.inf, posinf=np.inf)

    @cached_property
    def safe(self) -> Array:
        """Whether a run has stayed in the safe set up to and including each sample."""
        return np.logical_and.accumulate(self.reach <= 1)

    @property
    def damage(self) -> Array:
        """Each run's largest `reach` from the start of the attack on, and at most 1."""
        return np.minimum(self.reach[self.attack.start :].max(axis=0), 1)

    @property
    def dt(self) -> float:
        assert self.problem.plant.dt
        return self.problem.plant.dt

    def lasted(self, run: int = 0) -> int:
        """Return for how many samples a run stayed in the safe set."""
        return int(self.safe[:, run].sum())

    def peak(self, detector: str, start: int = 0) -> Array:
        """Return each run's highest score from sample `start` on, while it was in the safe set."""
        return np.where(self.safe, self.scores[detector], 0)[start:].max(axis=0)

    def pick(self, runs: slice, attack: Attack) -> "Trace":
        """Return some of the runs, which were under `attack`."""

        def cut(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: cut(signal) for name, signal in value.items()}
            return value[..., runs] if isinstance(value, np.ndarray) else value

        parts = {field.name: cut(getattr(self, field.name)) for field in fields(self)}
        return replace(Trace(**parts), attack=attack)
