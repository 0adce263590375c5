"""The closed-loop simulator. It runs many scenarios side by side."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.errors import InputError
from youla.laws.loop import EXACT, close_loop
from youla.model.margin import Corner
from youla.model.nonlinear import NonlinearPlant
from youla.model.plant import Plant

# From this sample's readings to its inputs, both deviations of shape (channel, scenario).
Feedback = Callable[[Array], Array]


@runtime_checkable
class Policy(Protocol):
    """A law that is not an explicit form, but can run many scenarios side by side."""

    def start_batch(self, count: int) -> Feedback:
        """Return the feedback for `count` scenarios, at rest."""


@runtime_checkable
class Stepping(Protocol):
    """A controller that runs one scenario, in the user's units."""

    def reset(self) -> Any: ...

    def step(self, y: Any) -> Any: ...


def command(controller: Stepping, y: Array, inputs: int) -> Array:
    """Step a user's controller, and return its answer with shape (inputs,)."""
    answer = controller.step(y)
    try:
        return np.asarray(answer).astype(float, casting="same_kind").reshape(inputs)
    except (TypeError, ValueError):
        raise InputError(
            f"the controller's step must return {inputs} real number(s), one per input; "
            f"found {answer!r:.80}"
        ) from None


@dataclass(frozen=True, eq=False)
class Installed:
    """A user's controller at an operating point, behind an actuator that clips at `u_limits`."""

    controller: Stepping
    u_rest: Array
    y_rest: Array
    u_limits: tuple[Any, Any] = (-np.inf, np.inf)

    def feedback(self, y: Array) -> Array:
        """Step the controller for one scenario. It is spared the readings of a lost run."""
        if not np.isfinite(y).all():
            return np.full((len(self.u_rest), 1), np.nan)
        u = command(self.controller, y[:, 0] + self.y_rest, len(self.u_rest))
        return (np.clip(u, *self.u_limits) - self.u_rest)[:, None]


Law = Explicit | Policy | Installed | Stepping


@dataclass(frozen=True, eq=False)
class Run:
    """The performance output, the commanded input, and the measured output without its noise."""

    z: Array
    u: Array
    y: Array


def simulate(
    plant: Plant | NonlinearPlant, law: Law, d: Array, noise: Array, corner: Corner = EXACT
) -> Run:
    """Run the loop from rest. All signals are deviations, of shape (time, channel, scenario).

    An explicit law on a linear plant is compiled; the rest is interpreted. A linear `Plant` does
    not know its operating point, so a bare controller runs at its own `u_rest` and `y_rest`, or
    else at zero. Wrap it in `Installed` to give it another, and the input limits.
    """
    if isinstance(law, Explicit):
        if isinstance(plant, Plant):
            loop = Program(close_loop(plant, law, corner))
            outputs = np.asarray(loop.run(np.concatenate([d, noise], axis=1))[0], dtype=np.float64)
            return Run(*np.split(outputs, [plant.nz, plant.nz + plant.nu], axis=1))
        return _interpret(plant, _stepped(law), d, noise, corner)
    if isinstance(law, Policy):
        return _interpret(plant, law.start_batch(d.shape[2]), d, noise, corner)
    installed = law if isinstance(law, Installed) else _install(plant, law)
    runs = []
    for k in range(d.shape[2]):
        installed.controller.reset()
        run = _interpret(plant, installed.feedback, d[:, :, [k]], noise[:, :, [k]], corner)
        runs.append((run.z, run.u, run.y))
    return Run(*(np.concatenate(signal, axis=2) for signal in zip(*runs, strict=True)))


def _stepped(law: Explicit) -> Feedback:
    program, state = Program(law), None

    def feedback(y: Array) -> Array:
        nonlocal state
        u, state = program.run(y[None], state)
        return u[0]

    return feedback


def _install(plant: Plant | NonlinearPlant, controller: Stepping) -> Installed:
    if not isinstance(controller, Stepping):
        raise InputError(
            f"a controller needs the methods reset() and step(y); found {type(controller).__name__}"
        )
    if isinstance(plant, NonlinearPlant):
        return Installed(controller, plant.u, _Nonlinear(plant, 1).y_rest[:, 0])
    u_rest, y_rest = (getattr(controller, name, 0.0) for name in ("u_rest", "y_rest"))
    return Installed(controller, u_rest + np.zeros(plant.nu), y_rest + np.zeros(plant.ny))


class _Linear:
    """A batch of linear plants in motion."""

    def __init__(self, plant: Plant, count: int) -> None:
        self.nu, self.plant, self.x = plant.nu, plant, np.zeros((plant.nx, count))
        self.system = np.block([[plant.A, plant.B1, plant.B2], [plant.C1, plant.D11, plant.D12]])

    def measure(self, d: Array) -> Array:
        return self.plant.C2 @ self.x + self.plant.D21 @ d

    def advance(self, d: Array, u: Array) -> Array:
        """Move on by one sample, and return the z of the sample that has ended."""
        moved = self.system @ np.concatenate([self.x, d, u])
        self.x = moved[: len(self.x)]
        return moved[len(self.x) :]


class _Nonlinear:
    """A batch of nonlinear plants in motion, seen in deviations from rest."""

    def __init__(self, plant: NonlinearPlant, count: int) -> None:
        self.nu, self.plant, self.x = len(plant.u), plant, np.tile(plant.x[:, None], count)
        self.acting = self.rest = np.tile(plant.u[:, None], count)
        self.y_rest = plant.output(self.x, self.rest)

    def measure(self, d: Array) -> Array:
        self.y = self.plant.output(self.x, self.acting + d) - self.y_rest
        return self.y

    def advance(self, d: Array, u: Array) -> Array:
        self.acting = self.rest + u
        z = self.measure(d) if self.plant.feedthrough else self.y
        self.x = self.plant.advance(self.x, self.acting + d)
        return z


def _interpret(
    plant: Plant | NonlinearPlant, feedback: Feedback, d: Array, noise: Array, corner: Corner
) -> Run:
    count = d.shape[2]
    moving = _Linear(plant, count) if isinstance(plant, Plant) else _Nonlinear(plant, count)
    nz = plant.nz if isinstance(plant, Plant) else noise.shape[1]
    run = Run(*(np.empty((len(d), size, count)) for size in (nz, moving.nu, noise.shape[1])))
    on_its_way = deque([np.zeros((moving.nu, count))] * corner.delay)
    with np.errstate(all="ignore"):
        for t in range(len(d)):
            run.y[t] = moving.measure(d[t])
            run.u[t] = feedback(run.y[t] + noise[t])
            on_its_way.append(corner.gain * run.u[t])
            run.z[t] = moving.advance(d[t], on_its_way.popleft())
    return run
