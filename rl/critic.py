"""The trained critic: plain data that rates every action in a state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ren.explicit import Array, Explicit
from ren.kernel import Program
from rl import ranking
from youla.errors import InputError
from youla.laws import files
from youla.laws.records import ExplicitRecord, Limits, Vector
from youla.laws.writing import StrPath
from youla.model.arguments import limits, per_channel, real_array, whole_number

KIND = "sarsa-critic"
LEVELS = 81


@dataclass(frozen=True, eq=False)
class Critic:
    """Ratings of `levels` evenly spaced values of each input, between its `u_limits`.

    `network` has no state. It maps the plant's state, as a deviation from its target in the
    coordinates of `problem.plant`, to polynomial coefficients: see `rl.ranking`. `u_rest`,
    `u_limits` and `x_rest` are in the user's units. Only `step` reads `x_rest`.
    """

    network: Explicit
    u_rest: Array
    u_limits: tuple[Array, Array]
    levels: int = LEVELS
    x_rest: Any = 0.0

    def __post_init__(self) -> None:
        u_rest, network = real_array(self.u_rest, "u_rest").ravel(), self.network
        if network.nx or not (len(u_rest) and network.ny) or network.ny % len(u_rest):
            raise InputError(
                "a critic's network needs no state, and as many coefficients for each of the "
                f"{len(u_rest)} input(s); found {network.nx} states and {network.ny} outputs"
            )
        checked = {
            "u_rest": u_rest,
            "u_limits": limits(self.u_limits, "u_limits", "input", len(u_rest)),
            "levels": whole_number(self.levels, "levels", 2, 10_000),
            "x_rest": per_channel(self.x_rest, network.nu, "x_rest"),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        require_range(self.u_limits)

    @cached_property
    def room(self) -> tuple[Array, Array]:
        """The input limits, as deviations from rest."""
        return self.u_limits[0] - self.u_rest, self.u_limits[1] - self.u_rest

    def coefficients(self, states: Any) -> Array:
        """Return the network's output, (coefficient, scenario); NaN for a state not finite."""
        states = _batch(states, self.network.nu, "states")
        if not states.size:
            return np.zeros((self.network.ny, 0))
        outputs = self._program.run(states[None])[0][0]
        return np.where(np.isfinite(states).all(axis=0), outputs, np.nan)

    def health(self, states: Any, u: Any) -> Array:
        """Return, for each scenario, the percentage of actions that are rated no higher than `u`.

        Both arguments are deviations of shape (channel, scenario). With several inputs it is the
        lowest percentage. A scenario with NaN or infinity scores 0.
        """
        rows, u = self.coefficients(states).T.copy(), _batch(u, len(self.u_rest), "u")
        if u.shape[1] != len(rows):
            raise InputError(
                f"states and u need as many scenarios; found {len(rows)} and {u.shape[1]}"
            )
        return ranking.score_each(rows, u.T.copy(), *self.room, self.levels)

    def greedy(self, states: Any) -> Array:
        """Return the best-rated inputs. Both are deviations of shape (channel, scenario)."""
        return ranking.choose_each(self.coefficients(states).T.copy(), *self.room, self.levels).T

    def reset(self) -> None:
        """Do nothing, since a critic has no memory. Every law has this method."""

    def step(self, state: Any) -> Array:
        """Return the best-rated input, of shape (nu,), for one state; both in the user's units."""
        state = real_array(state, "the state")
        if state.size != self.network.nu:
            raise InputError(
                f"the critic needs the plant's whole state, shape ({self.network.nu},); "
                f"found shape {state.shape}"
            )
        u = self.greedy((state.ravel() - self.x_rest)[:, None])[:, 0]
        if np.isnan(u).any():
            raise InputError(f"the state {state} overflows the critic's network; check its units")
        return np.clip(u + self.u_rest, *self.u_limits)

    def save(self, path: StrPath) -> None:
        """Write the critic, for `rl.load`."""
        files.save(path, KIND, CriticRecord.of(self))

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Critic":
        return CriticRecord.model_validate(content).build()

    @cached_property
    def _program(self) -> Program:
        return Program(self.network)


class CriticRecord(files.Record):
    """A critic as it is stored, by itself or inside another law's file."""

    network: ExplicitRecord
    x_rest: Vector
    u_rest: Vector
    u_limits: Limits
    levels: files.Whole

    @classmethod
    def of(cls, critic: Critic) -> Self:
        return cls(
            network=ExplicitRecord.of(critic.network),
            x_rest=critic.x_rest.tolist(),
            u_rest=critic.u_rest.tolist(),
            u_limits=Limits.of(*critic.u_limits),
            levels=critic.levels,
        )

    def build(self) -> Critic:
        u_rest, u_limits = np.array(self.u_rest), self.u_limits.build()
        return Critic(self.network.build(), u_rest, u_limits, self.levels, self.x_rest)


def require_range(u_limits: tuple[Array, Array]) -> None:
    """Refuse inputs that cannot be divided into levels."""
    if not np.isfinite(u_limits).all():
        raise InputError(
            "actions are levels between an input's limits, and a limit is missing; give u_limits "
            "on both sides of every input"
        )


def _batch(value: Any, channels: int, name: str) -> Array:
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers; found {value!r:.80}") from None
    if array.ndim != 2 or len(array) != channels:
        raise InputError(f"{name} must have shape ({channels}, scenarios); found {array.shape}")
    return array
