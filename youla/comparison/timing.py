"""The time of one `step` from Python, on the readings of the controller's own closed loop."""

import copy
import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.comparison.guests import Watch, install
from youla.model.problem import Problem
from youla.model.scenarios import Run, Scenarios
from youla.simulation.simulator import Stepping, simulate

REPEATS = 7


@dataclass(frozen=True)
class StepTime:
    """Seconds for one step. They include reading the clock once. NaN stands for unknown."""

    median: float = np.nan
    mean: float = np.nan
    worst: float = np.nan


class Recorder(Watch):
    """Keeps the readings and references of each run, as far as the controller answered them.

    They came from this very `step`, so a replay repeats its commands to the last bit. It needs no
    `applied`, even for a controller that is unstable by itself, and takes the path that a user's
    loop takes.
    """

    def __init__(self, controller: Stepping, problem: Problem) -> None:
        super().__init__(controller, problem)
        self.runs: list[list[tuple[Array, Array | None]]] = []

    def reset(self) -> None:
        self.runs.append([])
        super().reset()

    def step(self, y: Array, reference: Array | None = None) -> Array:
        given, u = _copies(y, reference), super().step(y, reference)
        if np.isfinite(u).all():
            self.runs[-1].append(given)
        return u


def record(controller: Stepping, problem: Problem, scenarios: Scenarios) -> tuple[Run, Recorder]:
    """Close the loop through the controller's `step`."""
    recorder = Recorder(controller, problem)
    plant = problem.nonlinear or problem.plant
    return simulate(plant, install(recorder, problem), scenarios), recorder


def step_times(recorders: Mapping[str, Recorder]) -> dict[str, StepTime]:
    """Replay each recording several times, taking turns so that all meet the same machine.

    A sample's time is its least over the repeats. An interruption seldom hits the same sample each
    time, whereas a hard QP does.
    """
    repeats: dict[str, list[list[int]]] = {name: [] for name in recorders}
    with _without_collection():
        for _ in range(REPEATS):
            for name, recorder in recorders.items():
                if times := _replay(recorder):
                    repeats[name].append(times)
    found = dict.fromkeys(recorders, StepTime())
    for name, rows in repeats.items():
        if rows:
            least = 1e-9 * np.min(rows, axis=0)
            found[name] = StepTime(*(float(f(least)) for f in (np.median, np.mean, np.max)))
    return found


def _replay(recorder: Recorder) -> list[int]:
    times: list[int] = []
    step: Any = recorder.controller.step
    # Otherwise the worst step would be the first, which finds the caches full of another's code.
    warm_up = recorder.runs[0][:20]
    try:
        for readings in [warm_up, *recorder.runs]:
            copies = [_copies(*given) for given in readings]
            recorder.controller.reset()
            for y, reference in copies:
                start = perf_counter_ns()
                if reference is None:
                    step(y)
                else:
                    step(y, reference=reference)
                times.append(perf_counter_ns() - start)
    except Exception:
        # Only a controller that does not repeat itself gets here, and it is left untimed.
        return []
    return times[len(warm_up) :]


def _copies(y: Array, reference: Array | None) -> tuple[Array, Array | None]:
    """A controller may write to its arguments."""
    return y.copy(), copy.copy(reference)


@contextmanager
def _without_collection() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
