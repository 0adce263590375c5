"""A law on its way to a certificate: its readout can change, and its bound follows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ren.explicit import Array
from youla.synthesis.bound import Added, Bound
from youla.synthesis.wiring import Wired

# How much a feature's gain from the model error counts beside its size.
ROBUSTNESS = 0.1


@dataclass(frozen=True, eq=False)
class Draft:
    """`added` maps a readout, in units of `bound.size`, to what Q then adds.

    `metric` measures a change of the readout, by its effect on the input and on the bound.
    """

    wired: Wired
    bound: Bound
    added: Callable[[Tensor], Added]
    scaling: Tensor
    metric: Array

    @cached_property
    def whitening(self) -> Array:
        return whiten(self.metric)

    @property
    def whitened(self) -> Array:
        """The readout on whitened features, in units of input size: a user's `theta`."""
        weights = self.wired.theta @ self.metric @ self.whitening.T / self.bound.size[:, None]
        return weights.ravel() if weights.size else np.zeros(1)

    def gains(self, theta: Tensor) -> Tensor:
        """Return the bound at each frequency, for a readout in the user's units."""
        size = torch.from_numpy(self.bound.size[:, None])
        K = torch.from_numpy(self.wired.K) / size
        return self.bound.gains(self.added(theta / size), K, self.scaling)

    @property
    def gain(self) -> float:
        return float(self.gains(torch.from_numpy(self.wired.theta)).max())

    @property
    def multipliers(self) -> Array:
        theta = torch.from_numpy(self.wired.theta / self.bound.size[:, None])
        return self.bound.multipliers(self.added(theta), self.scaling)

    def with_readout(self, theta: Array) -> "Draft":
        return replace(self, wired=self.wired.with_readout(theta))


def whiten(covariance: Array, floor: float = 1e-7) -> Array:
    """Return W with W·covariance·Wᵀ = I, without the directions that are nearly dependent."""
    size = np.sqrt(np.diag(covariance))
    size = np.where(size > 0, size, np.inf)
    variances, directions = np.linalg.eigh(covariance / size / size[:, None])
    keep = variances > floor * variances.max(initial=0)
    return (directions[:, keep] / np.sqrt(variances[keep]) / size[:, None]).T


def second_moments(signals: Array) -> Array:
    """Return the mean of s·sᵀ over a (time, channel, scenario) array."""
    flat = signals.transpose(1, 0, 2).reshape(signals.shape[1], len(signals) * signals.shape[2])
    return flat @ flat.T / flat.shape[1]
