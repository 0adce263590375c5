"""Adam in the eigenbasis of each matrix's gradient covariance (SOAP, arXiv 2409.11321).

A closed loop couples its weights strongly, and plain Adam needs several times the steps.
"""

import numpy as np

from ren.explicit import Array

_MOMENTUM, _MEMORY, _REFRESH = 0.9, 0.97, 8


class Descent:
    """The optimiser's state for one matrix of parameters."""

    def __init__(self, shape: tuple[int, ...], rotate: bool = True) -> None:
        self._mean, self._square = np.zeros(shape), np.zeros(shape)
        self._covariances = [np.zeros((n, n)) for n in shape]
        self._bases = [np.eye(n) for n in shape]
        self._rotate, self._steps = rotate and all(shape), 0

    def direction(self, gradient: Array) -> Array:
        """Return the step to take against `gradient`, with entries of about unit size."""
        if self._rotate:
            self._follow(gradient)
        self._steps += 1
        left, right = self._bases
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * ((left.T @ gradient @ right) ** 2 - self._square)
        mean = left.T @ self._mean @ right / (1 - _MOMENTUM**self._steps)
        spread = np.sqrt(self._square / (1 - _MEMORY**self._steps))
        floor = 1e-5 * spread.max(initial=0) + 1e-30
        return left @ np.clip(mean / (spread + floor), -3, 3) @ right.T

    def _follow(self, gradient: Array) -> None:
        for axis, product in enumerate((gradient @ gradient.T, gradient.T @ gradient)):
            self._covariances[axis] += (1 - _MEMORY) * (product - self._covariances[axis])
            if self._steps % _REFRESH == 0:
                basis = np.linalg.eigh(self._covariances[axis])[1]
                overlap = (basis.T @ self._bases[axis]) ** 2
                self._square = self._square @ overlap.T if axis else overlap @ self._square
                self._bases[axis] = basis
