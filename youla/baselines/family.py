"""The LQG controllers among which the baselines choose, and their knobs."""

import itertools
from functools import cache
from typing import Any

import numpy as np

from ren.explicit import Array, Explicit
from youla.baselines.internal_model import internal_model
from youla.model.problem import Problem
from youla.synthesis.lqg import Base, DisturbanceModel, observer, regulator
from youla.synthesis.wiring import wire

# The knobs are the logarithms of effort, doubt and haste.
BOX = np.array([-14.0, -16.0, -8.0]), np.array([8.0, 8.0, 0.0])
MOVES = np.vstack([np.eye(3), [[1, -1, 0], [1, 0, 1], [0, 1, 1]]])
_AXES = (-10.0, -6.0, -3.0, 0.0, 3.0), (-13.0, -9.0, -5.0, -1.0), (0.0, -3.0)
GRID = [np.array(knobs) for knobs in itertools.product(*_AXES)]


class Family:
    """The LQG controllers for one disturbance model and one modelled delay."""

    def __init__(self, problem: Problem, disturbance: DisturbanceModel, delay: float) -> None:
        self.problem = inside = internal_model(problem, delay)
        self.disturbance, self.delay = disturbance, delay
        self._gains = cache(lambda effort: regulator(inside, disturbance, 10**effort))
        self._filters = cache(lambda *knobs: observer(inside, disturbance, *10 ** np.array(knobs)))

    def base(self, knobs: Array) -> Base | None:
        """Return the gains, or None where round-off defeats a Riccati equation."""
        try:
            base = Base(self.disturbance, self._filters(*knobs[1:3]), *self._gains(knobs[0]))
        except (np.linalg.LinAlgError, ValueError):
            return None
        return base if all(np.isfinite(gain).all() for gain in (base.L, base.K, base.Kd)) else None

    def law(self, knobs: Array) -> Explicit | None:
        """Return u = clip(−K x̂ − Kd ξ̂), with the observer fed that u."""
        base = self.base(knobs)
        return wire(self.problem, base, K=base.K).law if base else None

    def settings(self, knobs: Array) -> dict[str, Any]:
        named = zip(("effort", "doubt", "haste"), (10 ** knobs[:3]).tolist(), strict=True)
        poles = np.abs(np.linalg.eigvals(self.disturbance.S))
        kind = "white" if not poles.any() else "held" if poles.max() > 0.9999 else "fitted"
        return {**dict(named), "disturbance model": kind, "modelled delay": self.delay}
