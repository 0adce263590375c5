"""The model error that a certificate covers."""

from dataclasses import dataclass

import numpy as np

from youla.errors import InputError
from youla.model.arguments import real_array, whole_number

MAX_DELAY = 20


@dataclass(frozen=True)
class Corner:
    """One actuator inside the margin: every input times `gain`, `delay` samples late."""

    gain: float = 1.0
    delay: int = 0

    def __str__(self) -> str:
        parts = [f"gain {self.gain - 1:+.0%}"] * (self.gain != 1)
        return ", ".join(parts + [f"delay {self.delay}"] * bool(self.delay)) or "exact model"


@dataclass(frozen=True)
class Margin:
    """Each input u becomes u + W·Δ(u), for any causal Δ of incremental gain at most 1.

    W = a − b·z⁻¹ has |W|² = e² + (1 + e)·n²·|1 − z⁻¹|², where e is `model_error` and n is
    `delay_error`. That is at least |g·z⁻ᵏ − 1|² for every gain g within 1 ± e and delay k ≤ n.
    Both are constant and k is whole: jitter, and a gain that varies behind a delay, lie outside.
    """

    model_error: float
    delay_error: int

    def __post_init__(self) -> None:
        error = real_array(self.model_error, "model_error")
        if error.ndim or not 0 <= error < 1:
            raise InputError(
                "the margin model_error is a fraction from 0 up to, but not including, 1 "
                f"(0.1 is ±10%); found {self.model_error!r}"
            )
        delay = whole_number(self.delay_error, "the margin delay_error, in samples,", 0, MAX_DELAY)
        object.__setattr__(self, "model_error", float(error))
        object.__setattr__(self, "delay_error", delay)

    def __str__(self) -> str:
        return f"model_error={self.model_error:g}, delay_error={self.delay_error}"

    @property
    def weight(self) -> tuple[float, float]:
        """The coefficients of 1 and z⁻¹ in W."""
        e, n = self.model_error, self.delay_error
        a = (e + np.sqrt(e**2 + 4 * (1 + e) * n**2)) / 2
        return float(a), float(e - a)

    @property
    def corners(self) -> list[Corner]:
        """The extremes of gain and delay, without the exact model."""
        gains = sorted({1 - self.model_error, 1 + self.model_error})
        corners = [Corner(g, k) for k in sorted({0, self.delay_error}) for g in gains]
        return [corner for corner in corners if corner != Corner()]
