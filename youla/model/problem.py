"""One design problem, checked and complete."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from ren.explicit import Array
from youla.errors import InputError, PlantError
from youla.model import custom
from youla.model.arguments import per_channel, sizes
from youla.model.costs import NAMED, Cost
from youla.model.disturbances import Disturbance, as_disturbance
from youla.model.margin import Margin
from youla.model.nonlinear import NonlinearPlant
from youla.model.plant import MARGINAL, Plant
from youla.model.realisation import (
    Scales,
    balanced,
    natural_scales,
    require_stabilisable,
    slowest_time_constant,
    steady_reach,
)
from youla.model.sampling import sample

# Sensor noise is at least this share of a measurement's natural size, and a millionth of its
# range. Without any, the best gains are larger than single precision can carry.
NOISE_FLOOR = 3e-5


@dataclass(frozen=True, eq=False)
class Problem:
    """The plant, sampled and in deviations from `u_rest` and `y_rest`, and what is asked of it.

    `u_limits` is in the user's units. `norms` is the cost where that is built in, and otherwise
    the sum of built-in norms that is nearest to `own_cost`.
    """

    plant: Plant
    nonlinear: NonlinearPlant | None
    feedthrough: bool
    u_rest: Array
    y_rest: Array
    u_limits: tuple[Array, Array]
    disturbance: Disturbance
    noise: Array
    noise_raised: bool
    norms: Cost
    own_cost: Callable[..., Any] | None
    constraints: Callable[..., Any] | None
    margin: Margin
    scales: Scales

    @cached_property
    def model(self) -> Plant:
        """The plant in well-conditioned states: what the observer runs."""
        return balanced(self.plant, self.scales)

    @cached_property
    def horizon(self) -> int:
        """The number of samples in a scenario."""
        events = max(200, 4 * self.disturbance.timescale)
        return int(max(events, min(4 * slowest_time_constant(self.plant), 600)))

    @property
    def room(self) -> tuple[Array, Array]:
        """The input limits, as deviations from rest."""
        return self.u_limits[0] - self.u_rest, self.u_limits[1] - self.u_rest

    @property
    def limited(self) -> Array:
        """Which inputs have a limit."""
        return np.isfinite(self.u_limits[0]) | np.isfinite(self.u_limits[1])

    @cached_property
    def saturating(self) -> bool:
        """Whether there are limits that the proof can include. That takes a stable plant."""
        return bool(self.limited.any()) and self.plant.stable

    def scenarios(
        self, rng: Generator, count: int, shape: Disturbance | None = None, unseen: bool = False
    ) -> tuple[Array, Array]:
        """Draw disturbances and sensor noise, each of shape (time, channel, scenario)."""
        d = (shape or self.disturbance).draw(rng, (self.horizon, self.plant.nd, count), unseen)
        return d, self.noise[:, None] * rng.standard_normal((self.horizon, self.plant.ny, count))

    def cost(self, z: Array, u: Array, y: Array, theta: Array) -> Array:
        """Return each scenario's cost, from deviations of shape (time, channel, scenario)."""
        function = self.own_cost
        if function is None:
            return self.norms_cost(z, u)
        signals = self.as_seen(z, u, y)
        return custom.evaluate(lambda s: [custom.stated_cost(function, s)], signals, theta)[0]

    def norms_cost(self, z: Array, u: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.norms.per_scenario(z, u), nan=np.inf, posinf=np.inf)

    @cached_property
    def can_run_away(self) -> bool:
        """Whether a run may diverge exponentially, even under a law that is certified."""
        return self.nonlinear is not None or self.plant.radius > 1 + MARGINAL

    def ceiling(self, costs: Array) -> float:
        """Return the most that one scenario is charged, given a reference controller's `costs`.

        Without it, the mean cost would only measure how far the one worst run had diverged.
        """
        if not self.can_run_away:
            return np.inf
        # Where the linearisation cannot explode, a long saturation is costly but is no loss.
        factor, share = (100, 0.4) if self.plant.radius > 1 + MARGINAL else (1_000, 0.8)
        return float(factor * np.quantile(np.abs(costs), share, method="lower"))

    def excess(self, z: Array, u: Array, y: Array, theta: Array) -> Array:
        """Return by how much each constraint is broken in each scenario; below 0 where it holds."""
        function = self.constraints
        if function is None:
            return np.zeros((0, z.shape[2]))
        signals = self.as_seen(z, u, y)
        return custom.evaluate(lambda s: custom.stated_excesses(function, s), signals, theta)

    def excess_at_rest(self, theta: Array) -> Array:
        """Return `excess` for one scenario in which nothing moves."""
        plant = self.plant
        z, u, y = (np.zeros((self.horizon, n, 1)) for n in (plant.nz, plant.nu, plant.ny))
        return self.excess(z, u, y, theta)

    def as_seen(self, z: Any, u: Any, y: Any) -> dict[str, Any]:
        """Return deviations, in numpy or cvxpy, as a user's cost and constraints see them."""

        def absolute(signal: Any, rest: Array) -> Any:
            rest = rest.reshape(-1, *[1] * (signal.ndim - 2))
            return signal + np.broadcast_to(rest, signal.shape) if rest.any() else signal

        return {"z": z, "u": absolute(u, self.u_rest), "y": absolute(y, self.y_rest)}


def pose(
    plant: Any,
    *,
    disturbance: Any = None,
    dt: Any = None,
    operating_point: Any = None,
    u_limits: Any = None,
    cost: Any = "l2",
    constraints: Any = None,
    noise: Any = 0.0,
    model_error: Any = 0.1,
    delay_error: Any = 1,
) -> Problem:
    """Check the arguments of `youla.design`, and gather them."""
    margin = Margin(model_error, delay_error)
    sampled = sample(plant, dt, operating_point)
    linear = sampled.plant
    limits = _limits(u_limits, sampled.u)
    signal = as_disturbance(disturbance)
    size = signal.size(linear.nd)
    if not size.any():
        raise InputError("the disturbance is zero, so there is nothing to design for")
    require_stabilisable(linear)
    _require_way_back(linear, limits[0] < sampled.u, limits[1] > sampled.u)
    scales = natural_scales(linear, size)
    if isinstance(noise, Disturbance):
        raise InputError("noise is the sensors' standard deviation: give a number, not a generator")
    sensors = per_channel(sizes(0.0 if noise is None else noise, "noise"), linear.ny, "noise")
    floor = NOISE_FLOOR * (scales.y + steady_reach(linear, size) / 30)
    if isinstance(cost, str) and cost in NAMED:
        cost = NAMED[cost]()
    if any(cost is norm for norm in NAMED.values()):
        cost = cost()
    if not (isinstance(cost, Cost) or callable(cost)):
        raise InputError(
            'cost must be "l1", "l2", "peak", a weighted one such as youla.l1(z=[1, 2], u=0.1), or '
            f"a function from the signals to a cvxpy expression; found {cost!r:.80}"
        )
    if not (constraints is None or callable(constraints)):
        raise InputError(
            "constraints must be a function from the signals to a list of cvxpy constraints, such "
            f"as lambda z: [cp.abs(z) <= 1]; found {type(constraints).__name__}"
        )
    problem = Problem(
        plant=linear,
        nonlinear=sampled.nonlinear,
        feedthrough=sampled.feedthrough,
        u_rest=sampled.u,
        y_rest=sampled.y,
        u_limits=limits,
        disturbance=signal,
        noise=np.maximum(sensors, floor),
        noise_raised=bool((sensors < floor).any()),
        norms=(cost if isinstance(cost, Cost) else NAMED["l2"]()).sized(linear.nz, linear.nu),
        own_cost=None if isinstance(cost, Cost) else cost,
        constraints=constraints,
        margin=margin,
        scales=scales,
    )
    # Evaluated once at rest, so that a faulty function is refused before any work.
    problem.excess_at_rest(np.zeros(1))
    return problem if problem.own_cost is None else replace(problem, norms=_nearest(problem))


def _nearest(problem: Problem) -> Cost:
    plant = problem.plant
    # A cost on y is read as one on the z that it is a combination of.
    to_y = plant.C2 @ np.linalg.pinv(plant.C1)

    def cost(z: Array, u: Array) -> Array:
        return problem.cost(z, u, to_y @ z, np.zeros(1))

    return custom.nearest_norms(cost, problem.scales.z, problem.scales.u, problem.horizon)


def _require_way_back(plant: Plant, can_fall: Array, can_rise: Array) -> None:
    """Refuse limits under which a mode that does not decay can only be pushed one way."""
    poles, modes = np.linalg.eig(plant.A.T)
    for pole, mode in zip(poles, modes.T, strict=True):
        push = (mode @ plant.B2).real
        directions = np.concatenate([push[can_rise], -push[can_fall]])
        one_way = not ((directions > 0).any() and (directions < 0).any())
        if pole.imag == 0 and pole.real >= 1 - 1e-9 and push.any() and one_way:
            raise PlantError(
                "the input rests on one of its u_limits, so the plant's mode at z = "
                f"{pole.real:.6g}, which does not decay, can only be pushed one way. Give the "
                "input that holds the plant at rest as operating_point={'u': ...}"
            )


def _limits(given: Any, rest: Array) -> tuple[Array, Array]:
    if given is None:
        given = (None, None)
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"u_limits must be (low, high); found {given!r:.80}")
    low, high = (
        per_channel(_or(end, absent), len(rest), f"u_limits' {name}", infinite=True)
        for end, absent, name in zip(given, (-np.inf, np.inf), ("low", "high"), strict=True)
    )
    for i in range(len(rest)):
        if low[i] >= high[i]:
            raise InputError(
                f"u_limits are crossed for input {i}: low = {low[i]:g} is not below high = "
                f"{high[i]:g}. Give (low, high), each a number or one per input"
            )
        if not low[i] <= rest[i] <= high[i]:
            raise InputError(
                f"u_limits [{low[i]:g}, {high[i]:g}] of input {i} exclude its resting value "
                f"{rest[i]:g}; give the resting input as operating_point={{'u': ...}}"
            )
    return low, high


def _or(end: Any, absent: float) -> Any:
    if isinstance(end, tuple | list):
        return [absent if value is None else value for value in end]
    return absent if end is None else end
