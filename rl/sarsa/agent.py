"""The action-value function, and its SARSA update.

The discounted cost of action a in state s, where a runs from −1 to 1 over each input's range, is

    J(s, a) = |f(s)|² + Σᵢ pᵢ(s) · [(aᵢ − μᵢ(s))² − (clip(μᵢ(s)) − μᵢ(s))²],    p > 0.

That form is exact for a linear plant with one input and a quadratic cost, and J cannot go below 0.
One network gives μ, and another f and log p. Ranking actions takes μ alone, so only that is saved.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from rl.critic import LEVELS, Critic
from rl.environments.task import Task
from rl.network import Network
from rl.sarsa.exploration import explore

DISCOUNT = 0.99
_PEAK_LAYERS, _VALUE_LAYERS = (32, 32), (64, 64)
# Fixed gains on the outputs, so that one learning rate suits f and log p.
_ROOT_GAIN, _BEND_GAIN, _FIRST_BEND = 0.1, 3.0, -7.0
# J spans four decades, so an error counts relative to J + _FLOOR, and for at most _OUTLIER.
_FLOOR, _OUTLIER = 1e-3, 0.05
_FARTHEST = 50.0  # in units of the task's scale


class Agent:
    """Learns from the last `capacity` steps. J is scaled so that a failure costs 1."""

    def __init__(self, task: Task, rng: Generator, capacity: int) -> None:
        nx, nu = task.problem.plant.nx, task.problem.plant.nu
        self.task, self.rng, self._roots = task, rng, max(8, nx)
        self._peak = Network(rng, nx, _PEAK_LAYERS, nu)
        self._value = Network(rng, nx, _VALUE_LAYERS, self._roots + nu)
        # At f = 0 the gradient of |f|² would vanish.
        self._value.bypass[:, : self._roots] = rng.normal(0, 0.2, (nx, self._roots))
        # A row is [s, a, s′, a′, cost, failed].
        self._steps = np.zeros((capacity, 2 * (nx + nu) + 2), np.float32)
        self._stored = self._updates = 0

    def act(self, states: Array, spread: float) -> Array:
        """Return exploring actions. Both arrays are (channel, scenario)."""
        return explore(self._peak.forward(self._seen(states))[-1].T, spread, self.rng)

    def remember(
        self, states: Array, actions: Array, costs: Array, failed: Array, *following: Array
    ) -> None:
        """Store steps, with the states and the actions that were `following` them."""
        next_states, next_actions = following
        parts = (self._seen(states), actions.T, self._seen(next_states), next_actions.T)
        places = (self._stored + np.arange(len(costs))) % len(self._steps)
        self._steps[places] = np.column_stack([*parts, costs, failed])
        self._stored += len(costs)

    def update(self, count: int, rate: float) -> None:
        """Move J(s, a) towards cost + γ·J(s′, a′) on `count` of the stored steps.

        a′ is the action that was really taken next, exploration included.
        """
        drawn = self._steps[self.rng.integers(min(self._stored, len(self._steps)), size=count)]
        pairs = np.concatenate(np.hsplit(drawn[:, :-2], 2))
        states, actions = np.hsplit(pairs, [len(self.task.scale)])
        costs, failed = drawn[:, -2:].T

        peaks, values = self._peak.forward(states), self._value.forward(states)
        roots = _ROOT_GAIN * values[-1][:, : self._roots]
        bends = np.exp(np.minimum(_BEND_GAIN * values[-1][:, self._roots :] + _FIRST_BEND, 0))
        best = peaks[-1].clip(-1, 1)
        off = actions - best
        regrets = bends * off * (off + 2 * (best - peaks[-1]))
        J = np.einsum("sk,sk->s", roots, roots) + regrets.sum(axis=1)

        now, then = J[:count], np.where(failed, 1, np.minimum(J[count:], 1))
        target, size = (1 - DISCOUNT) * costs + DISCOUNT * then, now + _FLOOR
        slope = (((now - target) / size).clip(-_OUTLIER, _OUTLIER) / size)[:, None]
        by_value = np.hstack([2 * _ROOT_GAIN * roots[:count], _BEND_GAIN * regrets[:count]])
        self._updates += 1
        self._value.descend(values, slope * by_value, rate, self._updates)
        self._peak.descend(peaks, -2 * slope * bends[:count] * off[:count], rate, self._updates)

    def critic(self) -> Critic:
        """Return the ratings 2μa − a². They are −J but for an offset and a positive factor."""
        task, problem, nu = self.task, self.task.problem, self.task.problem.plant.nu
        readout, offset = np.kron(np.eye(nu), [[2.0], [0.0]]), np.tile([0.0, -1.0], nu)
        network = self._peak.explicit(task.scale, readout, offset)
        return Critic(network, problem.u_rest, problem.u_limits, LEVELS, task.x_rest)

    def snapshot(self) -> dict[str, Any]:
        """Return all that learning has changed."""
        networks = {"peak": self._peak.memory, "value": self._value.memory}
        return networks | {"steps": self._steps, "counts": [self._stored, self._updates]}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        self._peak.memory[:], self._value.memory[:] = snapshot["peak"], snapshot["value"]
        self._steps[:] = snapshot["steps"]
        self._stored, self._updates = snapshot["counts"].tolist()

    def _seen(self, states: Array) -> Array:
        # fmin also turns the NaN of a failed plant into a number.
        scaled = np.fmin(states.T / self.task.scale, _FARTHEST)
        return np.maximum(scaled, -_FARTHEST).astype(np.float32, order="C")
