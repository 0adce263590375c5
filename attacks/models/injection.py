"""Attacks that add a signal. `size` is in the signal's own units: one number, or one a channel."""

from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from attacks.models.attack import Attack, Stage, Tamper, Where, single
from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import real_array, sizes

IMPULSE = 5  # samples


def impulse(point: str, size: ArrayLike, **where: Unpack[Where]) -> Attack:
    """Add `size` briefly: for 5 samples, unless `duration` is given."""
    where.setdefault("duration", IMPULSE)
    return single("impulse", point, size, _constant, where)


def bias(point: str, size: ArrayLike, **where: Unpack[Where]) -> Attack:
    """Add `size` throughout."""
    return single("bias", point, size, _constant, where)


def noise(point: str, size: ArrayLike, **where: Unpack[Where]) -> Attack:
    """Add white Gaussian noise with the standard deviation `size`."""
    return single("noise", point, sizes(size, "the noise's size"), _white, where)


def ramp(point: str, size: ArrayLike, **where: Unpack[Where]) -> Attack:
    """Add a signal that grows evenly, and reaches `size` at the last sample."""
    return single("ramp", point, size, _growing, where)


def sine(point: str, size: ArrayLike, period: float = 50, **where: Unpack[Where]) -> Attack:
    """Add a sine with the amplitude `size`, and a `period` in samples."""
    checked = real_array(period, "period")
    if checked.ndim or not checked > 2:
        raise InputError(f"period must be a number of samples above 2; found {period!r:.80}")
    return single("sine", point, size, partial(_swinging, float(checked)), where)


def adding(wave: Array) -> Tamper:
    """Return what adds a wave, whose first axis is the samples of the attack."""
    return lambda age, signal: signal + wave[age] if age >= 0 else signal


def _shaped(stage: Stage, shape: Array) -> Tamper:
    size = stage.signed
    return lambda age, signal: signal + shape[age] * size if age >= 0 else signal


def _constant(stage: Stage) -> Tamper:
    return _shaped(stage, np.ones(stage.duration))


def _growing(stage: Stage) -> Tamper:
    return _shaped(stage, np.arange(1, stage.duration + 1) / stage.duration)


def _swinging(period: float, stage: Stage) -> Tamper:
    return _shaped(stage, np.sin(2 * np.pi / period * np.arange(1, stage.duration + 1)))


def _white(stage: Stage) -> Tamper:
    return adding(stage.size * stage.random(stage.rng.standard_normal))
