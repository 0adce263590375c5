"""The attacks of a campaign: every kind at every point, from barely there to nearly too much."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from attacks.models import KINDS, POINTS, Attack, points_of
from attacks.models.attack import (
    SENSOR,
    Channels,
    channel_names,
    full_scale,
    require_known,
    rows_of,
)
from attacks.models.spelling import SIZELESS
from youla.errors import InputError
from youla.model.problem import Problem

# Shares of full scale at an input. The least is twice a harmless push of the built-in problems.
_SHARES = {
    "impulse": (0.2, 0.5, 0.8),
    "noise": (0.1, 0.3, 0.5),
    "bias": (0.2, 0.4, 0.6, 0.8),
    "ramp": (0.2, 0.5, 0.8),
    "sine": (0.2, 0.5, 0.8),
    "takeover": (0.2, 0.5, 1.0),
}
# The same at a sensor, whose full scale is the whole safe set.
_SENSOR_SHARES = (0.01, 0.05, 0.25)
_PLAIN = {"scaling": (0.5, 2, -1), "delay": (1, 3, 10), "denial": (0.25, 0.75, 1)}


def timing(problem: Problem, kind: str = "") -> dict[str, Any]:
    """Return when an attack starts and how long it lasts: a third of a scenario each."""
    third = problem.horizon // 3
    return {"start": third} if kind == "impulse" else {"start": third, "duration": third}


def typical(problem: Problem, kind: str, point: str, channel: Channels = None) -> dict[str, Any]:
    """Return the timing and the middle size of a campaign's attack, as its keywords."""
    if kind in SIZELESS:
        return timing(problem)
    sizes = sizes_of(problem, kind, point)
    size = sizes[len(sizes) // 2]
    if np.ndim(size):
        size = np.take(size, rows_of(problem, point, channel))
    return {"size": size, **timing(problem, kind)}


def sizes_of(problem: Problem, kind: str, point: str) -> list[Any]:
    """Return the sizes that are tried, mildest first. One in the signal's units is per channel."""
    if kind in _SHARES:
        shares = _SENSOR_SHARES if point == SENSOR else _SHARES[kind]
        return [_rounded(share * full_scale(problem, point)) for share in shares]
    if kind == "replay":
        return [problem.horizon // 12, problem.horizon // 3]
    return list(_PLAIN.get(kind, [None]))


def sweep(
    problem: Problem,
    kinds: Collection[str] = (),
    points: Collection[str] = (),
    sizes: Sequence[float] = (),
    detector: str = "fused",
) -> list[Attack]:
    """Return an attack for each kind, point, channel and size. None given means the usual ones.

    A stealthy attack, which hides from `detector`, takes a search for each run. So it is left out
    unless it is named.
    """
    require_known("attack", kinds, KINDS)
    require_known("point", points, POINTS)
    if sizes and (not kinds or set(kinds) & set(SIZELESS)):
        raise InputError("sizes are in an attack's own units; name attacks that take a size")
    found = [
        attack
        for point in POINTS
        for kind in KINDS
        if (kind in kinds if kinds else kind != "stealthy")
        and point in points_of(kind)
        and (not points or point in points)
        for attack in _of_a_kind(problem, kind, point, sizes, detector)
    ]
    if not found:
        raise InputError(
            f"{', '.join(kinds)} cannot act at the {' or the '.join(points)}; choose another point"
        )
    return found


def _of_a_kind(
    problem: Problem, kind: str, point: str, sizes: Sequence[float], detector: str
) -> list[Attack]:
    make, names, where = KINDS[kind], channel_names(problem, point), timing(problem, kind)
    if kind in SIZELESS:
        return [make(point, detector, **where) if kind == "stealthy" else make(point, **where)]
    channels: list[Any] = [None]
    if len(names) > 1:
        # Replaying all channels keeps them consistent with each other, which is the point of it.
        each = names if len(set(names)) == len(names) else range(len(names))
        channels = [*each, *[None] * (kind == "replay")]
    return [
        make(point, size[k] if isinstance(size, list) else size, channel=channel, **where)
        for k, channel in enumerate(channels)
        for size in sizes or sizes_of(problem, kind, point)
    ]


def _rounded(sizes: Any) -> list[float]:
    return [float(f"{size:.3g}") for size in sizes]
