"""Means and ratios with 95% confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ren.explicit import Array


@dataclass(frozen=True)
class Estimate:
    """A value, and half the width of its 95% confidence interval. NaN stands for unknown."""

    value: float = np.nan
    error: float = np.nan

    def __str__(self) -> str:
        if not np.isfinite(self.value):
            return "–" if np.isnan(self.value) else "∞"
        return f"{self.value:#.4g}".rstrip(".") + f" ± {self.error:.2g}" * bool(self.error > 0)

    def brief(self, *, percent: bool = False, signed: bool = False) -> str:
        """Return it in few digits, for a figure that is often small or exactly zero."""
        if not np.isfinite(self.value):
            return str(self)
        if not self.value and not self.error > 0:
            return "0"
        scale, unit = (100, "%") if percent else (1, "")
        spread = f" ± {scale * self.error:.2g}{unit}" * bool(self.error > 0)
        return f"{scale * self.value:{'+' * signed}.3g}{unit}{spread}"


def mean(values: Array) -> Estimate:
    """Estimate the mean from independent scenarios."""
    count = len(values)
    with np.errstate(all="ignore"):
        if count < 2:
            return Estimate(*values.tolist())
        spread = values.std(ddof=1) / np.sqrt(count)
        return Estimate(float(values.mean()), float(stdtrit(count - 1, 0.975) * spread))


def ratio(above: Array, below: Array) -> Estimate:
    """Estimate mean(above) / mean(below), where both come from the same scenarios.

    To first order the error is that of mean(above − ratio·below), in which whatever makes a
    scenario hard for both cancels. It is unknown unless the mean below is positive.
    """
    scale = mean(below).value
    if not 0 < scale < np.inf:
        return Estimate()
    value = mean(above).value / scale
    with np.errstate(all="ignore"):
        return Estimate(value, mean(above - value * below).error / scale)
