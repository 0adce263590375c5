"""Families of disturbances and references. All times are in samples, at most 2,000."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import per_channel, real_array, sizes, whole_number

Shape = tuple[int, int, int]  # time, channel, scenario
LONGEST = 2_000  # samples of a hold, period or gap


class Disturbance(ABC):
    """A family of random signals. Two of them add with `+`."""

    @abstractmethod
    def draw(self, rng: Generator, shape: Shape, unseen: bool = False) -> Array:
        """Return scenarios of shape (time, channel, scenario); `unseen` ones are for validation."""

    @abstractmethod
    def size(self, channels: int, name: str = "disturbance") -> Array:
        """Return the peak of each channel, or three standard deviations where it has none."""

    @property
    @abstractmethod
    def timescale(self) -> float:
        """The number of samples from one event to the next."""

    @property
    def holds(self) -> bool:
        """Whether the signal stays at a level, so that a controller should leave no offset."""
        return False

    def retimed(self) -> "Disturbance":
        """Return the signal with a fixed hold or gap varied by ±40%; else this one."""
        return self

    def about(self, rest: Array) -> "Disturbance":
        """Return the signal as a deviation from `rest`, which a generated one is already."""
        return self

    def __add__(self, other: "Disturbance") -> "Disturbance":
        return Sum(self, other) if isinstance(other, Disturbance) else NotImplemented

    def __radd__(self, other: int) -> "Disturbance":
        return self if other == 0 else NotImplemented  # where `sum` starts


@dataclass(frozen=True, eq=False)
class _Generated(Disturbance):
    """A signal of unit size, times an amplitude per channel; `span` is a range of times."""

    amplitude: Array
    span: tuple[float, float]

    @abstractmethod
    def _unit(self, rng: Generator, shape: Shape) -> Array: ...

    def draw(self, rng: Generator, shape: Shape, unseen: bool = False) -> Array:
        return self._unit(rng, shape) * self.size(shape[1])[:, None]

    def size(self, channels: int, name: str = "disturbance") -> Array:
        return per_channel(self.amplitude, channels, f"the {name}'s amplitude")

    @property
    def timescale(self) -> float:
        return sum(self.span) / 2

    def retimed(self) -> Disturbance:
        shortest, longest = self.span
        if shortest != longest or shortest < 3 or isinstance(self, Noise | Sines):
            return self
        return replace(self, span=(round(0.6 * shortest), round(1.4 * longest)))

    def _events(self, rng: Generator, shape: Shape) -> tuple[Array, Array]:
        """Return at each sample the level of the latest event, and the time since it."""
        shortest, longest = map(int, self.span)
        count = shape[0] // shortest + 1
        gaps = rng.integers(shortest, longest + 1, (count, *shape[1:]))
        starts = np.cumsum(gaps, axis=0) - gaps
        begins = np.zeros((shape[0] + 1, *shape[1:]), dtype=int)
        np.put_along_axis(begins, np.minimum(starts, shape[0]), 1, axis=0)
        event = np.cumsum(begins[:-1], axis=0) - 1
        level = np.take_along_axis(rng.uniform(-1, 1, gaps.shape), event, axis=0)
        return level, np.arange(shape[0])[:, None, None] - np.take_along_axis(starts, event, axis=0)


class Steps(_Generated):
    @property
    def holds(self) -> bool:
        return self.timescale >= 10

    def _unit(self, rng: Generator, shape: Shape) -> Array:
        return self._events(rng, shape)[0]


class Ramps(_Generated):
    def _unit(self, rng: Generator, shape: Shape) -> Array:
        levels, ages = self._events(rng, (shape[0] + int(self.span[1]), *shape[1:]))
        signal = np.empty(shape)
        for k in np.ndindex(shape[1:]):
            corners = np.flatnonzero(ages[:, *k] == 0)
            signal[:, *k] = np.interp(range(shape[0]), corners, [0, *levels[corners[1:], *k]])
        return signal


@dataclass(frozen=True, eq=False)
class Impulses(_Generated):
    width: int

    def _unit(self, rng: Generator, shape: Shape) -> Array:
        level, age = self._events(rng, shape)
        return level * (age < self.width)


class Sines(_Generated):
    def _unit(self, rng: Generator, shape: Shape) -> Array:
        shortest, longest = np.log(self.span)
        period = np.exp(rng.uniform(shortest, longest, shape[1:]))
        turns = np.arange(shape[0])[:, None, None] / period + rng.uniform(size=shape[1:])
        return rng.uniform(size=shape[1:]) * np.sin(2 * np.pi * turns)


class Noise(_Generated):
    def _unit(self, rng: Generator, shape: Shape) -> Array:
        signal = rng.standard_normal(shape) / 3
        if self.timescale:
            pole = np.exp(-1 / self.timescale)
            for t in range(1, len(signal)):
                signal[t] = pole * signal[t - 1] + np.sqrt(1 - pole**2) * signal[t]
        return signal


@dataclass(frozen=True, eq=False)
class Sum(Disturbance):
    first: Disturbance
    second: Disturbance

    def draw(self, rng: Generator, shape: Shape, unseen: bool = False) -> Array:
        return self.first.draw(rng, shape, unseen) + self.second.draw(rng, shape, unseen)

    def size(self, channels: int, name: str = "disturbance") -> Array:
        return self.first.size(channels, name) + self.second.size(channels, name)

    @property
    def timescale(self) -> float:
        return max(self.first.timescale, self.second.timescale)

    @property
    def holds(self) -> bool:
        return self.first.holds or self.second.holds

    def retimed(self) -> Disturbance:
        first, second = self.first.retimed(), self.second.retimed()
        return self if first is self.first and second is self.second else Sum(first, second)

    def about(self, rest: Array) -> Disturbance:
        first = self.first.about(rest)
        # The sum holds the resting value once, however many recordings are in it.
        second = self.second.about(rest if first is self.first else 0 * rest)
        return self if first is self.first and second is self.second else Sum(first, second)


@dataclass(frozen=True, eq=False)
class Recording(Disturbance):
    """Windows of a user's array (time, channel). Its last quarter is kept for validation.

    `values` are as the user gave them until `about` makes them `relative`.
    """

    values: Array
    relative: bool = False

    def about(self, rest: Array) -> Disturbance:
        self.size(len(rest), "reference")
        return self if self.relative else Recording(self.values - rest, relative=True)

    @property
    def held_out(self) -> bool:
        """Whether both parts have something in them. If not, all of it serves for both."""
        parts = np.split(self.values, [len(self.values) * 3 // 4])
        return all(np.ptp(part, axis=0).any() for part in parts)

    def draw(self, rng: Generator, shape: Shape, unseen: bool = False) -> Array:
        part = self.values
        if self.held_out:
            part = np.split(part, [len(part) * 3 // 4])[unseen]
        # A part shorter than a scenario is played in a loop.
        last = len(part) - shape[0] if len(part) >= 2 * shape[0] else len(part) - 1
        times = np.arange(shape[0])[:, None] + rng.integers(0, last + 1, shape[2])
        return np.ascontiguousarray(part[times % len(part)].transpose(0, 2, 1))

    def size(self, channels: int, name: str = "disturbance") -> Array:
        if self.values.shape[1] != channels:
            raise InputError(
                f"the {name} must have shape (time, channel) = (any, {channels}); "
                f"found {self.values.shape}"
            )
        return np.abs(self.values).max(axis=0)

    @property
    def timescale(self) -> float:
        """The time over which the most persistent channel forgets its past."""
        centred = self.values - self.values.mean(axis=0)
        power = np.abs(np.fft.rfft(centred, 2 * len(centred), axis=0)) ** 2
        correlation = np.fft.irfft(power, axis=0)[: len(centred)]
        return float(min(np.argmax(correlation <= 0.1 * correlation[0], axis=0).max(), LONGEST))


def steps(amplitude: Any, hold: int | tuple[int, int] = 50) -> Disturbance:
    """Levels drawn evenly from ±`amplitude`, each held for `hold` samples.

    `amplitude` is one number or one per channel. `hold=(shortest, longest)` gives random holds.
    """
    return Steps(sizes(amplitude, "amplitude"), _span(hold, "hold"))


def ramps(amplitude: Any, every: int | tuple[int, int] = 50) -> Disturbance:
    """Straight lines from zero through levels drawn evenly from ±`amplitude`, `every` so often."""
    return Ramps(sizes(amplitude, "amplitude"), _span(every, "every"))


def impulses(amplitude: Any, every: int | tuple[int, int] = 50, width: int = 1) -> Disturbance:
    """Pulses of `width` samples, drawn evenly from ±`amplitude`, `every` so many samples."""
    span = _span(every, "every")
    return Impulses(sizes(amplitude, "amplitude"), span, whole_number(width, "width", 1, span[0]))


def sines(amplitude: Any, period: float | tuple[float, float] = 50) -> Disturbance:
    """One sine a channel, of random phase and a size of up to `amplitude`.

    `period=(shortest, longest)` gives random periods, even on a logarithmic scale.
    """
    return Sines(sizes(amplitude, "amplitude"), _span(period, "period", least=2, whole=False))


def noise(std: Any, correlation: float = 0) -> Disturbance:
    """Gaussian noise: white, or low-passed with a time constant of `correlation` samples."""
    return Noise(3 * sizes(std, "std"), _span(correlation, "correlation", least=0, whole=False))


def as_disturbance(given: Any, name: str = "disturbance") -> Disturbance:
    """Accept a generator, or the user's own array."""
    if isinstance(given, Disturbance):
        return given
    values = real_array(given, f"the {name}")
    if values.ndim not in (1, 2) or len(values) < 20:
        raise InputError(
            f"the {name} must be a generator, such as youla.steps(amplitude, hold), or an array of "
            f"shape (time, channel) with at least 20 samples; found shape {values.shape}"
        )
    return Recording(values.reshape(len(values), -1))


def _span(given: Any, name: str, least: int = 1, whole: bool = True) -> tuple[float, float]:
    ends = real_array(given, name).ravel()
    if (
        ends.size not in (1, 2)
        or not least <= ends[0] <= ends[-1] <= LONGEST
        or (whole and (ends % 1).any())
    ):
        raise InputError(
            f"{name} must be a {'whole ' * whole}number of samples from {least} to {LONGEST:,}, or "
            f"(shortest, longest); found {given!r}"
        )
    return float(ends[0]), float(ends[-1])
