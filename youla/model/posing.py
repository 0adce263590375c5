"""From the arguments of `youla.design` to a checked `Problem`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.errors import InputError, PlantError
from youla.model import custom, disturbances
from youla.model.arguments import limits, per_channel, sizes
from youla.model.costs import NAMED, Cost
from youla.model.disturbances import Disturbance, as_disturbance
from youla.model.margin import Margin
from youla.model.plant import Plant
from youla.model.problem import Problem
from youla.model.realisation import load_like, natural_scales, require_stabilisable, steady_reach
from youla.model.sampling import Sampled, sample
from youla.model.scenarios import Run

# Sensor noise is at least this share of a measurement's natural size, and a millionth of its
# range. Without any, the best gains are larger than single precision can carry.
NOISE_FLOOR = 3e-5
# Where no disturbance is given, the feedback is tuned on a load of this share of the task's size.
_LOAD = 0.05


def pose(
    plant: Any,
    *,
    disturbance: Any = None,
    reference: Any = None,
    tracked: Any = None,
    initial_state: Any = None,
    dt: Any = None,
    operating_point: Any = None,
    input_delay: Any = 0,
    u_limits: Any = None,
    du_limits: Any = None,
    y_limits: Any = None,
    cost: Any = "l2",
    constraints: Any = None,
    noise: Any = 0.0,
    model_error: Any = 0.1,
    delay_error: Any = 1,
) -> Problem:
    """Check the arguments of `youla.design`, and gather them."""
    margin = Margin(model_error, delay_error)
    sampled = sample(plant, dt, operating_point, input_delay)
    linear = sampled.plant
    u_limits, du_limits, y_limits = _limits(sampled, u_limits, du_limits, y_limits)
    channels = _tracked(tracked, linear.measured, reference is not None)
    start = _start(initial_state, sampled)
    # How far the task, apart from the disturbance, moves each measurement.
    moved = np.abs(linear.C2 @ linear.B0) @ start if start.size else np.zeros(linear.ny)
    if reference is not None:
        reference = as_disturbance(reference, "reference").about(sampled.y[channels])
        moved[channels] += (amplitude := reference.size(len(channels), "reference"))
        if not amplitude.any():
            raise InputError("the reference is zero, so there is nothing to track; leave it out")
    require_stabilisable(linear)
    _require_way_back(linear, u_limits[0] < sampled.u, u_limits[1] > sampled.u)

    load = _load(sampled, moved, start, u_limits)
    if disturbance is None and reference is None and not start.any():
        raise InputError(
            "a disturbance or a reference is needed to design for: give youla.steps(amplitude, "
            "hold), another generator, or an array of shape (time, channel)"
        )
    given = None if disturbance is None else as_disturbance(disturbance)
    if given is None or not given.size(linear.nd).any():
        if reference is None and not load.any():
            cause = (
                "no sensor shows the initial_state" if start.any() else "the disturbance is zero"
            )
            raise InputError(f"{cause}, so there is nothing to design for")
        given = None
    hold = int(np.clip(reference.timescale if reference else 0, 50, 1_000))
    signal = given or disturbances.steps(load, hold).retimed()
    size = np.maximum(signal.size(linear.nd), load)
    scales = natural_scales(linear, size)

    if isinstance(noise, Disturbance):
        raise InputError("noise is the sensors' standard deviation: give a number, not a generator")
    sensors = per_channel(sizes(0.0 if noise is None else noise, "noise"), linear.ny, "noise")
    floor = NOISE_FLOOR * (scales.y + (steady_reach(linear, size) + moved) / 30)
    cost = _cost(cost)
    if not (constraints is None or callable(constraints)):
        raise InputError(
            "constraints must be a function from the signals to a list of cvxpy constraints, such "
            f"as lambda z: [cp.abs(z) <= 1]; found {type(constraints).__name__}"
        )
    problem = Problem(
        plant=linear,
        nonlinear=sampled.nonlinear,
        feedthrough=sampled.feedthrough,
        input_delay=per_channel(input_delay, linear.nu, "input_delay").astype(int),
        x_rest=sampled.x,
        u_rest=sampled.u,
        y_rest=sampled.y,
        u_limits=u_limits,
        du_limits=du_limits,
        y_limits=y_limits,
        disturbance=signal,
        disturbed=given is not None,
        reference=reference,
        tracked=channels,
        initial_state=start,
        noise=np.maximum(sensors, floor),
        noise_raised=bool((sensors < floor).any()),
        norms=(cost if isinstance(cost, Cost) else NAMED["l2"]()).sized(linear.nz, linear.nu),
        own_cost=None if isinstance(cost, Cost) else cost,
        constraints=constraints,
        margin=margin,
        scales=scales,
    )
    if problem.nr:
        _require_trackable(problem)
    # Evaluated once at rest, so that a faulty function is refused before any work.
    problem.excess_at_rest(np.zeros(1))
    return problem if problem.own_cost is None else replace(problem, norms=_nearest(problem))


def _cost(cost: Any) -> Any:
    if isinstance(cost, str) and cost in NAMED:
        cost = NAMED[cost]
    if any(cost is norm for norm in NAMED.values()):
        cost = cost()
    if not (isinstance(cost, Cost) or callable(cost)):
        raise InputError(
            'cost must be "l1", "l2", "peak", a weighted one such as youla.l1(z=[1, 2], u=0.1), or '
            f"a function from the signals to a cvxpy expression; found {cost!r:.80}"
        )
    return cost


def _limits(sampled: Sampled, on_u: Any, on_du: Any, on_y: Any) -> list[tuple[Array, Array]]:
    u_limits = limits(on_u, "u_limits", "input", len(sampled.u))
    du_limits = limits(on_du, "du_limits", "input", len(sampled.u))
    y_limits = limits(on_y, "y_limits", "output", len(sampled.y))
    for i, (low, high, rest) in enumerate(zip(*u_limits, sampled.u, strict=True)):
        if not low <= rest <= high:
            raise InputError(
                f"u_limits [{low:g}, {high:g}] of input {i} exclude its resting value "
                f"{rest:g}; give the resting input as operating_point={{'u': ...}}"
            )
    for i, (low, high) in enumerate(zip(*du_limits, strict=True)):
        if not low < 0 < high:
            raise InputError(
                f"du_limits [{low:g}, {high:g}] of input {i} must let it fall and rise: they bound "
                "its change in one sample, as in (-0.5, 0.5)"
            )
    for i, (low, high, rest) in enumerate(zip(*y_limits, sampled.y, strict=True)):
        if not low <= rest <= high:
            raise InputError(
                f"y_limits [{low:g}, {high:g}] of output {i} exclude its resting value "
                f"{rest:g}; give the resting output as operating_point={{'y': ...}}"
            )
    return [u_limits, du_limits, y_limits]


def _tracked(given: Any, names: Sequence[str], wanted: bool) -> Array:
    """Return the numbers of the tracked measurements."""
    if not wanted:
        if given is not None:
            raise InputError("tracked needs a reference, such as youla.steps(amplitude, hold)")
        return np.zeros(0, dtype=int)
    given = range(len(names)) if given is None else given
    given = given.tolist() if isinstance(given, np.ndarray) else given
    channels = []
    for one in given if isinstance(given, list | tuple | range) else [given]:
        if isinstance(one, str) and one in names:
            channels.append(names.index(one))
        elif (
            isinstance(one, Integral)
            and not isinstance(one, bool)
            and int(one) in range(len(names))
        ):
            channels.append(int(one))
        else:
            raise InputError(
                f"tracked must hold measured outputs, by name ({', '.join(names)}) or by number "
                f"from 0 to {len(names) - 1}; found {one!r:.80}"
            )
    if not channels or len(set(channels)) < len(channels):
        raise InputError(f"tracked must name at least one output, and none twice; found {given!r}")
    return np.array(channels)


def _start(given: Any, sampled: Sampled) -> Array:
    if given is None:
        return np.zeros(0)
    if sampled.x is None:
        raise InputError(
            "a transfer function has no state; for initial_state, give control.ss(...)"
        )
    return per_channel(sizes(given, "initial_state"), len(sampled.x), "initial_state")


def _load(sampled: Sampled, moved: Array, start: Array, u_limits: tuple[Array, Array]) -> Array:
    """Return the size of a disturbance that is small beside the rest of the task."""
    plant = sampled.plant
    if start.any() and not moved.any():  # no sensor shows the initial state at once
        later = accumulate([plant.A] * plant.nx, np.matmul, initial=plant.C2)
        moved = np.max([np.abs(seen @ plant.B0) @ start for seen in later], axis=0)
    load = load_like(plant, moved)
    as_inputs = load_like(plant, moved, inputs=True)
    # Where the inputs cannot do that much, neither should the load.
    room = (u_limits[1] - u_limits[0]) / 2
    return _LOAD * load * min(1.0, (room / (as_inputs + 1e-300 * room.clip(max=1))).max())


def _require_trackable(problem: Problem) -> None:
    steady, size = problem.steady, problem.reference_size
    missed = np.abs(steady.y[problem.tracked] @ steady.aim - np.eye(problem.nr)) @ size
    if (wrong := missed > 1e-6 * np.where(size > 0, size, size.max())).any():
        names = ", ".join(problem.plant.measured[i] for i in problem.tracked[wrong])
        raise PlantError(
            f"no constant value of the plant's {problem.plant.nu} input(s) holds {names} at a "
            "freely chosen reference. Name the outputs to follow with tracked=[...]: at most one "
            "for each input, and none with a zero at steady state"
        )


def _nearest(problem: Problem) -> Cost:
    plant = problem.plant
    # A cost on y is read as one on the z that it is a combination of.
    to_y = plant.C2 @ np.linalg.pinv(plant.C1)

    def cost(z: Array, u: Array) -> Array:
        return problem.cost(
            Run(z, u, to_y @ z, np.zeros((len(z), problem.nr, z.shape[2]))), np.zeros(1)
        )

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
