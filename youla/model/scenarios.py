"""What happens to a loop from outside, and what the loop does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ren.explicit import Array


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Disturbance, sensor noise and reference, as deviations of shape (time, channel, scenario).

    `x0` is the plant's first state, (state, scenario); with no rows, the plant starts at rest.
    """

    d: Array
    noise: Array
    r: Array
    x0: Array

    @classmethod
    def of(
        cls, d: Array, noise: Array, r: Array | None = None, x0: Array | None = None
    ) -> "Scenarios":
        return cls(d, noise, d[:, :0] if r is None else r, d[0, :0] if x0 is None else x0)

    @property
    def length(self) -> int:
        return len(self.d)

    @property
    def count(self) -> int:
        return self.d.shape[2]

    @property
    def inputs(self) -> Array:
        """The inputs of `close_loop`."""
        return np.concatenate([self.d, self.noise, self.r], axis=1)

    def pick(self, which: Any) -> "Scenarios":
        """Return the scenarios that a slice, a mask or a list of numbers selects."""
        return Scenarios(*(part[..., which] for part in (self.d, self.noise, self.r, self.x0)))

    def scaled(self, factor: Any) -> "Scenarios":
        """Return the scenarios with all but the noise times `factor`, which may be one for each."""
        return Scenarios(factor * self.d, self.noise, factor * self.r, factor * self.x0)


@dataclass(frozen=True, eq=False)
class Run:
    """The performance output, the commanded input, the noise-free measurement and the reference.

    All are deviations from rest, of shape (time, channel, scenario).
    """

    z: Array
    u: Array
    y: Array
    r: Array
