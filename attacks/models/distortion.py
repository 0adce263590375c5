"""Attacks that pass the honest signal on wrongly: too large, late, not at all, or again."""

from collections import deque
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from attacks.models.attack import (
    ACTUATOR,
    LONGEST,
    START,
    Attack,
    Stage,
    Tamper,
    Where,
    single,
)
from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import sizes, whole_number

_FILLS = ("hold", "rest", "missing")


def scaling(point: str, size: ArrayLike, **where: Unpack[Where]) -> Attack:
    """Multiply the signal's deviation from rest by `size`."""
    return single("scaling", point, size, _scaled, where)


def delay(point: str, size: int, **where: Unpack[Where]) -> Attack:
    """Pass the signal on `size` samples late."""
    late = whole_number(size, "the delay's size, in samples,", 1, LONGEST)
    return single("delay", point, late, partial(_late, late), where)


def denial(point: str, size: ArrayLike = 1, fill: str = "hold", **where: Unpack[Where]) -> Attack:
    """Denial of service: lose each sample with the probability `size`.

    In its place comes the last that arrived (`fill="hold"`), the resting value ("rest"), or NaN
    ("missing").
    """
    chance = sizes(size, "the denial's size")
    if (chance > 1).any():
        raise InputError(f"the denial's size is a probability, from 0 to 1; found {size!r:.80}")
    fills = _FILLS[:2] if point == ACTUATOR else _FILLS  # some force always acts
    if fill not in fills:
        raise InputError(f"at the {point}, fill must be one of {fills}; found {fill!r:.80}")
    return single("denial", point, chance, partial(_lossy, fill), where)


def replay(point: str, size: int, **where: Unpack[Where]) -> Attack:
    """Record the `size` samples before the start, and play them over and over."""
    length = whole_number(size, "the replay's size, in samples,", 1, LONGEST)
    attack = single("replay", point, length, partial(_looped, length), where)
    if length > attack.start:
        raise InputError(
            f"a replay of {length} samples must record them first, but starts at sample "
            f"{where.get('start', START)}; start later, or make it shorter"
        )
    return attack


def _scaled(stage: Stage) -> Tamper:
    return lambda age, signal: stage.size * signal


def _late(samples: int, stage: Stage) -> Tamper:
    line: deque[Array] = deque()

    def tamper(age: int, signal: Array) -> Array:
        line.append(signal)
        return line.popleft() if len(line) > samples else np.zeros_like(signal)

    return tamper


def _lossy(fill: str, stage: Stage) -> Tamper:
    lost = stage.random(stage.rng.random) < stage.size
    last = np.zeros(lost.shape[1:])

    def tamper(age: int, signal: Array) -> Array:
        nonlocal last
        spare = last if fill == "hold" else 0.0 if fill == "rest" else np.nan
        last = np.where(lost[age], spare, signal) if stage.acts(age) else signal
        return last

    return tamper


def _looped(length: int, stage: Stage) -> Tamper:
    tape: list[Array] = []

    def tamper(age: int, signal: Array) -> Array:
        if -length <= age < 0:
            tape.append(signal)
        return tape[age % length] if age >= 0 else signal

    return tamper
