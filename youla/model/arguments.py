"""Turning a user's numbers into arrays, or into an error that names the argument."""

from numbers import Integral
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.errors import InputError


def real_array(value: Any, name: str, *, infinite: bool = False) -> Array:
    """Return `value` as a new float array without NaN and, unless allowed, without infinities."""
    try:
        given = np.asarray(value)
        if given.dtype.kind not in "biuf":
            raise TypeError
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be real numbers, in rows of equal length; found {value!r:.80}"
        ) from None
    array = given.astype(float)
    bad = np.isnan(array) if infinite else ~np.isfinite(array)
    if bad.any():
        index = np.argwhere(bad)[0].tolist()
        where = f" at index {index}" if index else ""
        found = "NaN" if np.isnan(array[tuple(index)]) else "infinity"
        raise InputError(f"{name} must be finite; found {found}{where}")
    return array


def per_channel(value: Any, channels: int, name: str, *, infinite: bool = False) -> Array:
    """Spread one number over all channels, or check that there is one for each."""
    array = real_array(value, name, infinite=infinite)
    if array.ndim > 1 or array.size not in (1, channels):
        raise InputError(
            f"{name} must be one number or one per channel, shape ({channels},); "
            f"found shape {array.shape}"
        )
    return np.broadcast_to(array, (channels,)).copy()


def sizes(value: Any, name: str) -> Array:
    """Return one or several numbers that may not be negative, as a vector."""
    array = np.atleast_1d(real_array(value, name))
    if array.ndim > 1 or not array.size or (array < 0).any():
        raise InputError(f"{name} must be a number >= 0, or one per channel; found {value!r:.80}")
    return array


def whole_number(value: Any, name: str, least: int, most: float = np.inf) -> int:
    """Return a count, such as a number of samples."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not least <= value <= most:
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}; found {value!r:.80}")
    return int(value)


def limits(given: Any, name: str, kind: str, channels: int) -> tuple[Array, Array]:
    """Return (low, high) with one entry for each channel of this `kind`, infinite where absent."""
    if given is None:
        given = (None, None)
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"{name} must be (low, high); found {given!r:.80}")
    low, high = (
        per_channel(_or(end, absent), channels, f"{name}' {side}", infinite=True)
        for end, absent, side in zip(given, (-np.inf, np.inf), ("low", "high"), strict=True)
    )
    for i in np.flatnonzero(low >= high):
        raise InputError(
            f"{name} are crossed for {kind} {i}: low = {low[i]:g} is not below high = "
            f"{high[i]:g}. Give (low, high), each a number or one per {kind}"
        )
    return low, high


def _or(end: Any, absent: float) -> Any:
    if isinstance(end, tuple | list):
        return [absent if value is None else value for value in end]
    return absent if end is None else end
