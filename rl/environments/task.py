"""What an episode of a problem is: where it starts, how it moves, what it costs, when it fails."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from rl.critic import require_range
from youla.errors import InputError
from youla.model.problem import Problem
from youla.model.realisation import slowest_time_constant

STEPS = 900  # in a full episode
REACH = 0.5  # the size of its start
LOST = 15.0  # a state this many times its `scale` is beyond recovery
# A push lasts this share of the time in which the plant diverges e-fold. At full force for 0.69 of
# that time, no input within the limits could bring it back.
_PUSH, _LONGEST_PUSH = 0.5, 20
_INSIDE = 0.7  # the share of the safe set that starts keep to
_WORST = 4.0  # the most that a sample is charged, over the cost of a state of size `scale`


@dataclass(frozen=True, eq=False)
class Task:
    """Bring the plant of `problem` to rest, and keep its outputs within `y_limits`.

    States are in the coordinates of `problem.plant`, so they include the inputs that are on their
    way. States and inputs are deviations from rest, of shape (channel, scenario).
    """

    problem: Problem

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError(
                "expected a Problem, as youla.model.posing.pose(plant, ...) returns; found "
                f"{type(self.problem).__name__}"
            )
        require_range(self.problem.u_limits)

    @cached_property
    def x_rest(self) -> Array:
        """The resting state, in the user's units."""
        problem, plant = self.problem, self.problem.plant
        rest = np.zeros(plant.nx) if problem.x_rest is None else plant.B0 @ problem.x_rest
        kept = np.append(
            problem.u_rest[: plant.nu * problem.feedthrough],
            np.repeat(problem.u_rest, problem.input_delay),
        )
        rest[plant.nx - len(kept) :] = kept
        return rest

    def inputs(self, actions: Array) -> Array:
        """Return the inputs for `actions`, which run from −1 at the lower limit to 1."""
        low, high = (end[:, None] for end in self.problem.room)
        return low + (high - low) * (actions + 1) / 2

    def actions(self, u: Array) -> Array:
        """The inverse of `inputs`."""
        low, high = (end[:, None] for end in self.problem.room)
        return 2 * (u - low) / (high - low) - 1

    @cached_property
    def fingerprint(self) -> str:
        """A hash of how some episodes begin, which tells this task from any other."""
        rng, problem, count = np.random.default_rng(0), self.problem, 16
        loads = self.loads(rng, count)
        states, d = self.starts(rng, count), loads[0]
        u = self.inputs(rng.uniform(-1, 1, (problem.plant.nu, count)))
        with np.errstate(all="ignore"):
            parts = [self.advance(states, u, d), self.cost(states, u, d), loads, *problem.y_limits]
            # Single precision hides another machine's round-off.
            data = b"".join(part.astype(np.float32).tobytes() for part in (*parts, self.x_rest))
        return hashlib.sha256(data).hexdigest()[:16]

    def loads(self, rng: Generator, count: int) -> Array:
        """Draw the problem's disturbance for a full episode, (time, channel, scenario)."""
        problem = self.problem
        return problem.disturbance.draw(rng, (STEPS, problem.plant.nd, count)) * problem.disturbed

    def starts(self, rng: Generator, count: int, reach: float | Array = 1.0) -> Array:
        """Draw states that follow a change of set-point and a push, scaled by `reach`.

        A push is two random levels in a row of each input and each disturbance, over their whole
        range. The problem's `initial_state` adds to it.
        """
        (responses, low, high), offsets = self._pushes, self._offsets
        first, second = rng.uniform(low, high, (2, count, len(low))).transpose(0, 2, 1)
        late = np.arange(len(responses))[:, None] < rng.integers(len(responses), size=count)
        states = np.einsum("txc,tcs->xs", responses, np.where(late[:, None], second, first))
        states += offsets @ rng.uniform(-1, 1, (offsets.shape[1], count))
        states *= reach
        y = self.problem.plant.C2 @ states
        low, high = (_INSIDE * end[:, None] for end in self.problem.y_room)
        # A limit on which the plant rests is left alone: it would shrink the start to nothing.
        room = np.abs(np.where(y > 0, high, low))
        used = np.divide(np.abs(y), room, out=np.zeros_like(y), where=room > 0).max(axis=0)
        return states / np.maximum(used, 1.0)

    @cached_property
    def scale(self) -> Array:
        """The size of each state while the plant recovers from a large start."""
        states, A = self.starts(np.random.default_rng(0), 1_000), self.problem.plant.A
        later = accumulate([A] * len(self._pushes[0]), lambda x, A: A @ x, initial=states)
        size = np.max([np.quantile(np.abs(x), 0.95, axis=1) for x in later], axis=0)
        return np.where(size > 0, size, 1.0)

    def advance(self, states: Array, u: Array, d: Array) -> Array:
        """Return the states one sample later."""
        plant, real = self.problem.plant, self.problem.nonlinear
        moved = plant.A @ states + plant.B1 @ d + plant.B2 @ u
        if real is not None:
            # The states past the plant's own only hold inputs, which the linear model does exactly.
            n, x = len(real.x), real.x[:, None]
            moved[:n] = real.advance(states[:n] + x, self._acting(states, u) + d) - x
        return moved

    def cost(self, states: Array, u: Array, d: Array) -> Array:
        """Return the problem's cost of one sample, as a share of `worst`, and at most 1."""
        plant = self.problem.plant
        if self.problem.nonlinear is None:
            z = plant.C1 @ states + plant.D11 @ d + plant.D12 @ u
        else:
            z = self._output(states, self._acting(states, u) + d)
        return np.fmin(self.problem.norms.per_scenario(z[None], u[None]) / self.worst, 1.0)

    @cached_property
    def worst(self) -> float:
        """The most that a sample is charged. Every sample after a failure is charged as much."""
        plant, u = self.problem.plant, np.abs(self.problem.room).max(axis=0)
        z = np.linalg.norm(np.hstack([plant.C1 * self.scale, plant.D12 * u]), axis=1)
        large = self.problem.norms.per_scenario(z[None, :, None], u[None, :, None])[0]
        return _WORST * float(large) or 1.0

    def failed(self, states: Array, d: Array) -> Array:
        """Return which states are not finite, or have an output past its limit."""
        plant, real = self.problem.plant, self.problem.nonlinear
        if real is None:
            y = plant.C2 @ states + plant.D21 @ d
        else:
            last = states[len(real.x) :][: plant.nu] if real.feedthrough else 0.0
            y = self._output(states, real.u[:, None] + last + d)
        low, high = (end[:, None] for end in self.problem.y_room)
        return ~(((low <= y) & (y <= high)).all(axis=0) & np.isfinite(states).all(axis=0))

    def lost(self, states: Array) -> Array:
        """Return which states have run away. That ends training's episodes where no limit does."""
        farthest = np.abs(states.T / self.scale).max(axis=1)
        return (farthest > LOST) & self.problem.can_run_away

    def _output(self, states: Array, acting: Array) -> Array:
        real = self.problem.nonlinear
        assert real is not None
        y = real.output(states[: len(real.x)] + real.x[:, None], acting)
        return y - self.problem.y_rest[:, None]

    def _acting(self, states: Array, u: Array) -> Array:
        """The inputs that reach the plant in this sample, in the user's units."""
        delay = self.problem.input_delay
        if delay.any():
            oldest = len(states) - delay.sum() + delay.cumsum() - 1
            u = np.where(delay[:, None] > 0, states[oldest], u)
        return u + self.problem.u_rest[:, None]

    @cached_property
    def _pushes(self) -> tuple[Array, Array, Array]:
        """The effect of [u, d] at each age, (age, state, channel), and the channels' ranges."""
        problem, plant = self.problem, self.problem.plant
        growth = np.log(max(plant.radius, 1.0))
        span = slowest_time_constant(plant) if plant.stable else _PUSH / max(growth, 1e-9)
        # A push must outlast the delay, or the plant would not have felt it.
        ages = [plant.A] * max(round(min(span, _LONGEST_PUSH)) - 1, problem.input_delay.max())
        B = np.hstack([plant.B2, plant.B1])
        responses = np.array(list(accumulate(ages, lambda x, A: A @ x, initial=B)))
        d = problem.disturbance.size(plant.nd) * problem.disturbed
        return responses, np.append(problem.room[0], -d), np.append(problem.room[1], d)

    @cached_property
    def _offsets(self) -> Array:
        """Columns that span the starts at rest: old and new set-points, and `initial_state`."""
        problem, plant, start = self.problem, self.problem.plant, self.problem.initial_state
        columns = [plant.B0[:, : len(start)] * start]
        if problem.nr:
            steady, n = problem.steady, plant.nx
            # `steady` is in other coordinates, so the state is found from its input and output.
            u, y = (signal @ steady.aim * problem.reference_size for signal in (steady.u, steady.y))
            balance = np.vstack([np.eye(n) - plant.A, plant.C2])
            columns += [np.linalg.lstsq(balance, np.vstack([plant.B2 @ u, y]))[0]] * 2
        return np.hstack(columns)
