"""What goes into the convex step, and what comes out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Link:
    """A signal that is affine in the readout: signal = offset + Phi @ theta.

    `offset` has any shape, usually (time, channel), and `Phi` has shape `offset.shape + (P,)`.
    The solver reads a C-contiguous float64 `Phi` in place, and copies any other.
    """

    offset: np.ndarray
    Phi: np.ndarray

    def signal(self, theta: np.ndarray) -> np.ndarray:
        """The signal under the readout `theta`."""
        return self.offset + self.Phi @ theta


class Residuals(NamedTuple):
    """How far a point is from the optimality conditions, each relative to the problem's scale."""

    primal: float
    dual: float
    gap: float


@dataclass(frozen=True, eq=False)
class Readout:
    """The solution of a readout problem. `objective` includes the regulariser."""

    theta: np.ndarray
    signals: dict[str, np.ndarray]
    objective: float
    solver: Literal["structured", "clarabel"]
    iterations: int
    residuals: Residuals
    seconds: float
