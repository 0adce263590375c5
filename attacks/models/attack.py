"""What an attack is: parts that each change one signal of the simulated loop for a while."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import per_channel, real_array, whole_number
from youla.model.problem import Problem

COMMAND, ACTUATOR, SENSOR = POINTS = ("command", "actuator", "sensor")
START = DURATION = 200  # samples
LONGEST = 1_000_000
# Keeps an attack's random numbers apart from all others that are drawn from the same seed.
_STREAM = 0xA77AC

Channels = int | str | Sequence[int | str] | None
# From the samples since the start (negative before it) and the honest signal to the attacked one,
# as deviations of shape (channel, scenario). It is called at every sample until the attack ends.
Tamper = Callable[[int, Array], Array]


class Where(TypedDict, total=False):
    """The keywords of every attack.

    `channel` is a name, a number or several, and all by default. `start` and `duration` are in
    samples.
    """

    channel: Channels
    start: int
    duration: int


@dataclass(frozen=True, eq=False)
class Batch:
    """The runs that one attack acts on. Run k repeats scenario `origin[k]`, of `scenarios`.

    If `mirrored`, what is added in every second scenario has the other sign. The loop keeps
    `applied` up to date: it is the last input that was sent to the actuator.
    """

    problem: Problem
    seed: int
    scenarios: int
    origin: Array
    mirrored: bool
    applied: Array


@dataclass(frozen=True, eq=False)
class Stage:
    """What a part is given when a run starts. `size` has shape (channel, 1)."""

    batch: Batch
    rng: Generator
    size: Array
    active: list[bool]

    @property
    def duration(self) -> int:
        return len(self.active)

    def acts(self, age: int) -> bool:
        """Whether the change is let through, `age` samples after the start."""
        return age >= 0 and self.active[age]

    @property
    def signed(self) -> Array:
        """The size in each run."""
        return self.size * np.where(self.batch.mirrored & (self.batch.origin % 2 == 1), -1, 1)

    def random(self, draw: Callable[..., Array]) -> Array:
        """Return draws of shape (sample, channel, run), the same in each run of a scenario."""
        return draw((self.duration, len(self.size), self.batch.scenarios))[..., self.batch.origin]


@dataclass(frozen=True, eq=False)
class Part:
    """One change of one signal. With a `beat` (on, off), it pauses within its duration."""

    kind: str
    point: str
    size: Array | None
    effect: Callable[[Stage], Tamper]
    channel: Channels
    start: int
    duration: int
    beat: tuple[int, int] | None = None

    def __str__(self) -> str:
        return f"{self.what} at the {self.point}"

    @property
    def family(self) -> str:
        """Its name, without its size and point."""
        remarks = [] if self.channel is None else list(map(str, _listed(self.channel)))
        remarks += ["{} on, {} off".format(*self.beat)] if self.beat else []
        return self.kind + f" ({', '.join(remarks)})" * bool(remarks)

    @property
    def sizes(self) -> str:
        return "" if self.size is None else "/".join(f"{size:g}" for size in self.size.flat)

    @property
    def what(self) -> str:
        return self.family + f" of {self.sizes}" * bool(self.sizes)

    def active(self, length: int) -> Array:
        """Return at which of the first `length` samples it acts."""
        age, (on, off) = np.arange(length) - self.start, self.beat or (1, 0)
        return (age >= 0) & (age < self.duration) & (age % (on + off) < on)

    def rows(self, problem: Problem) -> Array:
        """Return the numbers of its channels."""
        return rows_of(problem, self.point, self.channel)

    def hook(self, batch: Batch, number: int) -> Callable[[int, Array], None]:
        """Return what changes the signal in place at sample t. `number` picks a random stream."""
        rows, active = self.rows(batch.problem), self.active(self.start + self.duration).tolist()
        size = per_channel(
            0 if self.size is None else self.size, len(rows), f"the {self.kind}'s size"
        )
        rng = np.random.default_rng([batch.seed, _STREAM, number])
        tamper = self.effect(Stage(batch, rng, size[:, None], active[self.start :]))

        def apply(t: int, signal: Array) -> None:
            if t < len(active):
                changed = tamper(t - self.start, signal[rows])
                if active[t]:
                    signal[rows] = changed

        return apply


def _of_parts(name: str) -> Any:
    def joined(self: "Attack") -> str:
        return " + ".join(dict.fromkeys(filter(None, (getattr(p, name) for p in self.parts))))

    return property(joined, doc=f"The {name} of each part, in words.")


@dataclass(frozen=True, eq=False)
class Attack:
    """Parts that act in order. Two attacks add with `+`, and `Attack()` does nothing."""

    parts: tuple[Part, ...] = ()

    kind, point, family, sizes, what = map(_of_parts, ("kind", "point", "family", "sizes", "what"))

    def __add__(self, other: "Attack") -> "Attack":
        return Attack(self.parts + other.parts) if isinstance(other, Attack) else NotImplemented

    def __radd__(self, other: int) -> "Attack":
        return self if other == 0 else NotImplemented  # where `sum` starts

    def __str__(self) -> str:
        return " + ".join(map(str, self.parts)) or "no attack"

    @property
    def start(self) -> int:
        """The first sample at which it acts."""
        return min((part.start for part in self.parts), default=0)

    @property
    def end(self) -> int:
        """The sample after the last at which it acts."""
        ends = (np.flatnonzero(part.active(part.start + part.duration))[-1] for part in self.parts)
        return int(max(ends, default=-1)) + 1

    def active(self, length: int) -> Array:
        """Return at which of the first `length` samples any part acts."""
        return np.any([np.zeros(length, bool), *(part.active(length) for part in self.parts)], 0)


def single(
    kind: str, point: str, size: Any, effect: Callable[[Stage], Tamper], where: Where
) -> Attack:
    """Check the arguments that all kinds share, and return an attack of one part."""
    if point not in points_of(kind):
        raise InputError(
            f"the attack {kind!r} acts at the {' or the '.join(points_of(kind))}; "
            f"found point = {point!r:.80}"
        )
    if unknown := sorted(set(where) - set(Where.__annotations__)):
        raise InputError(f"the attack {kind!r} has no setting {unknown[0]!r}; leave it out")
    start = whole_number(where.get("start", START), "start", 0, LONGEST)
    duration = whole_number(where.get("duration", DURATION), "duration", 1, LONGEST)
    size = None if size is None else real_array(size, f"the {kind}'s size")
    return Attack((Part(kind, point, size, effect, where.get("channel"), start, duration),))


def points_of(kind: str) -> tuple[str, ...]:
    """Return where a kind of attack makes sense.

    A replay deceives whoever reads the signal, and nobody reads the force. Taking over the actuator
    would leave nothing to control with.
    """
    own = {"replay": (COMMAND, SENSOR), "takeover": (COMMAND,), "covert": (SENSOR,)}
    return own.get(kind, POINTS)


def on_off(attack: Attack, on: int, off: int) -> Attack:
    """Return the attack acting for `on` samples and pausing for `off`, throughout its duration."""
    beat = whole_number(on, "on", 1, LONGEST), whole_number(off, "off", 1, LONGEST)
    if not isinstance(attack, Attack) or any(part.beat for part in attack.parts):
        raise InputError(f"on_off takes an attack that does not pause yet; found {attack!s:.80}")
    return Attack(tuple(replace(part, beat=beat) for part in attack.parts))


def channel_names(problem: Problem, point: str) -> tuple[str, ...]:
    """Return the names of the channels at a point."""
    return tuple(problem.plant.measured if point == SENSOR else problem.plant.inputs)


def rows_of(problem: Problem, point: str, channel: Channels) -> Array:
    """Return the numbers of the channels that `channel` stands for."""
    names = channel_names(problem, point)
    if channel is None:
        return np.arange(len(names))
    known: dict[Any, int] = {k: k for k in range(len(names))}
    known |= {name: k for k, name in enumerate(names)}
    wanted = _listed(channel)
    if not wanted or not all(isinstance(c, str | int | np.integer) and c in known for c in wanted):
        raise InputError(
            f"the {point} has no channel {channel!r:.80}; choose from "
            f"{', '.join(names)}, or count them from 0"
        )
    return np.array([known[c] for c in wanted])


def full_scale(problem: Problem, point: str) -> Array:
    """Return what sizes at a point are measured against.

    That is half an input's range, and a reading's distance from rest to the edge of the safe set.
    A reading without a limit has ten times its natural size.
    """
    if point != SENSOR:
        return problem.half_range
    room = np.abs(problem.y_room).min(axis=0)
    return np.where(np.isfinite(room) & (room > 0), room, 10 * problem.scales.y)


def require_known(what: str, given: Collection[str], known: Collection[str]) -> None:
    """Refuse a name that is not among those `known`."""
    for name in given:
        if name not in known:
            raise InputError(f"there is no {what} {name!r:.80}; choose from {', '.join(known)}")


def _listed(channel: Any) -> list[Any]:
    return list(channel) if isinstance(channel, list | tuple | np.ndarray) else [channel]
