"""Attack-free runs of a problem under its nominal controller, for a guard to learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from attacks.detection.calibration import BLOCK
from attacks.detection.following import Copies, Follower, follower
from attacks.running import Parts, Running
from ren.explicit import Array
from youla.errors import InputError
from youla.laws.controller import Controller
from youla.model.problem import Problem
from youla.model.scenarios import Run, Scenarios
from youla.simulation.simulator import Feedback, Stepping, simulate

# From this sample's readings, command, reference and previous input, to its input.
Between = Callable[[Array, Array, Array, Array], Array]

_BATCHED = 64  # scenarios that a nonlinear plant must afford, to be rehearsed on


@dataclass(frozen=True, eq=False)
class Rehearsal:
    problem: Problem
    nominal: Stepping

    def draw(self, rng: Generator, count: int, joined: int = 1) -> Scenarios:
        """Return scenarios that are each `joined` of the problem's, one after another."""
        drawn = [self.problem.scenarios(rng, count) for _ in range(joined)]
        d, noise, r = (np.concatenate([getattr(s, k) for s in drawn]) for k in ("d", "noise", "r"))
        return Scenarios(d, noise, r, drawn[0].x0)

    def plain(self, scenarios: Scenarios, dither: Array | None = None) -> tuple[Run, Array]:
        """Return the run with `dither` added to the commands, and the commands without it."""
        problem, commands = self.problem, list[Array]()

        def between(y: Array, command: Array, r: Array, last: Array) -> Array:
            wanted = command if dither is None else command + dither[len(commands)]
            commands.append(command)
            return limited(problem, wanted, last)

        return self._run(scenarios, between), np.array(commands)

    def watched(self, scenarios: Scenarios, parts: Parts, seed: int) -> tuple[Run, Array, Array]:
        """Return the run under a supervisor that only watches, its peaks, and its health."""
        running = Running(parts, scenarios.count, None, _Idle(), seed)
        statistics, health = running.evidence.statistics, list[Array]()
        peaks = np.zeros((-(-scenarios.length // BLOCK), *statistics.shape))

        def between(y: Array, command: Array, r: Array, last: Array) -> Array:
            decided, peak = running.step(y, command, r), peaks[len(health) // BLOCK]
            np.maximum(peak, statistics, out=peak)
            health.append(decided.health)
            return decided.u

        return self._run(scenarios, between), np.concatenate(peaks), np.array(health)

    def require_safe(self, run: Run) -> None:
        """Refuse a nominal controller that fails with nobody attacking."""
        with np.errstate(invalid="ignore"):
            failed = (self.problem.beyond(run.y) != 0).any(axis=(0, 1))
        if failed.any():
            raise InputError(
                f"without any attack, the nominal controller leaves the safe set in {failed.sum()} "
                f"of {len(failed)} runs. Give a better one, wider y_limits, or a smaller "
                "disturbance or reference: they should describe normal operation"
            )

    def _run(self, scenarios: Scenarios, between: Between) -> Run:
        problem, true = self.problem, self.problem.nonlinear
        controller = started(self.nominal, problem, scenarios.count)
        plant = true if true and true.scenarios >= _BATCHED else problem.plant
        return simulate(plant, _Loop(problem, controller, between), scenarios)


@dataclass(frozen=True, eq=False)
class _Loop:
    problem: Problem
    controller: Follower
    between: Between

    def start_batch(self, count: int) -> Feedback:
        ny, applied = self.problem.plant.ny, np.zeros((self.problem.plant.nu, count))

        def feedback(given: Array) -> Array:
            nonlocal applied
            y, r = given[:ny], given[ny:]
            applied = self.between(y, self.controller.step(y, r, applied), r, applied)
            return applied

        return feedback


class _Idle:
    """A corrective controller that costs nothing, for runs in which it never drives."""

    def step(self, y: Array, r: Array, applied: Array) -> Array:
        return applied


def started(nominal: Stepping, problem: Problem, count: int) -> Follower:
    """A saved law for this very operating point runs compiled, and any other as copies."""
    if not isinstance(nominal, Stepping):
        raise InputError(
            f"nominal needs the methods reset() and step(y); found {type(nominal).__name__}"
        )
    if isinstance(nominal, Controller) and all(
        np.array_equal(getattr(nominal, part), getattr(problem, part))
        for part in ("u_rest", "y_rest", "tracked")
    ):
        return follower(nominal.law, count, problem.plant.ny, problem.nr, problem.plant.nu)
    return Copies(nominal, count, problem.u_rest, problem.y_rest, problem.tracked)


def limited(problem: Problem, wanted: Array, last: Array) -> Array:
    """Return what the actuator makes of inputs of shape (..., channel, scenario), after `last`.

    Where none arrives, it holds the last.
    """
    moved = np.clip(
        np.where(np.isnan(wanted), last, wanted),
        *(last + end[:, None] for end in problem.du_limits),
    )
    return np.clip(moved, *(end[:, None] for end in problem.room))
