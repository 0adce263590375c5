"""Running an attacked loop: a policy for youla's simulator, with a hook at each point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from attacks.detection import modes
from attacks.models import POINTS, Attack
from attacks.models.attack import (
    ACTUATOR,
    COMMAND,
    SENSOR,
    Batch,
)
from attacks.rehearsal import limited, started
from attacks.trace import Trace
from ren.explicit import Array
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import Feedback, simulate

if TYPE_CHECKING:
    from attacks.loop import Loop

# Samples of all the runs that are simulated at once, which bounds the memory.
_AT_ONCE = 1_500_000
# Some runs under one attack: the attack, and the scenario of each.
_Group = tuple[Attack, Array]


@dataclass(frozen=True, eq=False)
class Trial:
    """A loop with its scenarios drawn."""

    loop: "Loop"
    scenarios: Scenarios
    seed: int
    mirrored: bool

    @property
    def at_once(self) -> int:
        """How many runs to simulate side by side."""
        return max(_AT_ONCE // self.scenarios.length, 1)

    def simulate(self, groups: list[_Group]) -> Trace:
        """Run the groups side by side. The trace names the first one's attack."""
        problem, policy = self.loop.problem, _Attacked(self, groups)
        scenarios = self.scenarios.pick(np.concatenate([origin for _, origin in groups]))
        run = simulate(problem.nonlinear or problem.plant, policy, scenarios)
        signals = run.y, run.r, scenarios.d, policy.honest, policy.attacked
        scores = dict(zip(policy.detectors, policy.scores, strict=True))
        return Trace(problem, groups[0][0], *signals, *policy.decisions, scores)

    def watching(self, length: int) -> "Trial":
        """Return the first `length` samples, with a supervisor that never steps in."""
        loop = replace(self.loop, detector=None, perfect=False)
        return replace(self, loop=loop, scenarios=first_samples(self.scenarios, length))


class _Attacked:
    """The `Policy`: everything between the plant's outputs and its inputs. It keeps the signals."""

    def __init__(self, trial: Trial, groups: list[_Group]) -> None:
        self.trial, self.groups = trial, groups
        plant, supervisor = trial.loop.problem.plant, trial.loop.supervisor
        length, count = trial.scenarios.length, sum(len(origin) for _, origin in groups)
        self.detectors = tuple(supervisor.detectors) if supervisor else ()
        channels = {SENSOR: plant.ny, COMMAND: plant.nu, ACTUATOR: plant.nu}
        self.honest, self.attacked = (
            {point: np.empty((length, channels[point], count)) for point in POINTS} for _ in "ab"
        )
        self.decisions = (
            np.full((length, count), np.nan),
            np.zeros((length, count), bool),
            np.full((length, count), modes.NOMINAL, np.int8),
        )
        self.scores = np.empty((len(self.detectors), length, count))

    def start_batch(self, count: int) -> Feedback:
        loop, problem = self.trial.loop, self.trial.loop.problem
        nominal, applied = (
            started(loop.nominal, problem, count),
            np.zeros((problem.plant.nu, count)),
        )
        through, decide = self._hooks(applied), self._guard(count, applied)
        reading, t = np.zeros((problem.plant.ny, count)), -1

        def feedback(given: Array) -> Array:
            nonlocal t
            t += 1
            y, r = through(SENSOR, t, given[: len(reading)]), given[len(reading) :]
            # The nominal controller works on with the last reading that arrived.
            np.copyto(reading, y, where=np.isfinite(y))
            command = through(COMMAND, t, nominal.step(reading, r, applied))
            applied[:] = decide(t, y, command, r)
            return through(ACTUATOR, t, applied)

        return feedback

    def _hooks(self, applied: Array) -> Callable[[str, int, Array], Array]:
        trial, first = self.trial, 0
        hooks: dict[str, list[tuple[slice, Any]]] = {point: [] for point in POINTS}
        for attack, origin in self.groups:
            runs = slice(first, first := first + len(origin))
            drawn = trial.seed, trial.scenarios.count, origin, trial.mirrored
            batch = Batch(trial.loop.problem, *drawn, applied[:, runs])
            for number, part in enumerate(attack.parts):
                hooks[part.point].append((runs, part.hook(batch, number)))

        def through(point: str, t: int, signal: Array) -> Array:
            changed = self.attacked[point][t]
            self.honest[point][t] = changed[:] = signal
            for runs, hook in hooks[point]:
                hook(t, changed[:, runs])
            return changed

        return through

    def _guard(self, count: int, applied: Array) -> Callable[[int, Array, Array, Array], Array]:
        loop = self.trial.loop
        if loop.supervisor is None:
            return lambda t, y, command, r: limited(loop.problem, command, applied)
        corrective = loop.corrective(count) if callable(loop.corrective) else loop.corrective
        running = loop.supervisor.start_batch(count, detector=loop.detector, corrective=corrective)
        # A scenario has the same watermark under every attack, and wherever it lies in the batch.
        marks = modes.at_rest(
            len(applied), self.trial.scenarios.count, loop.supervisor.seed + self.trial.seed
        )
        running.switched.random[:] = marks.random[np.concatenate([o for _, o in self.groups])]
        length, (health, alarm, mode) = self.trial.scenarios.length, self.decisions
        truth = np.hstack([np.outer(a.active(length), origin >= 0) for a, origin in self.groups])

        def decide(t: int, y: Array, command: Array, r: Array) -> Array:
            made = running.step(y, command, r, alarm=truth[t] if loop.perfect else None)
            health[t], alarm[t], mode[t] = made.health, made.alarm, made.mode
            self.scores[:, t] = made.scores
            return made.u

        return decide


def first_samples(scenarios: Scenarios, length: int) -> Scenarios:
    """Return the scenarios, cut short."""
    d, noise, r = (signal[:length] for signal in (scenarios.d, scenarios.noise, scenarios.r))
    return Scenarios(d, noise, r, scenarios.x0)
