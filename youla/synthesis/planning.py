"""Tuning the governor, on the model alone.

Each lesson starts from a state that the governor really visits, and holds one reference to the end.
On a whole sequence of set-points it would learn to stop short, since the next one tends to point
back.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.errors import PlantError
from youla.laws.loop import tapped
from youla.model import disturbances
from youla.model.problem import Problem
from youla.model.realisation import gramian_factor, load_like
from youla.synthesis.draft import second_moments, whiten
from youla.synthesis.governor import Governor, Policy, amplitudes
from youla.synthesis.loss import Caution, Loss
from youla.synthesis.lqg import DisturbanceModel, regulator
from youla.synthesis.optimiser import Descent

_STEPS, _RATE = 1_000, 0.01
_BATCH, _WATCHED = 64, 64  # lessons in a step, and runs that they start from
_SETTLING = 0.6  # the charge for a late error as large as the amplitude, over the usual cost
_LONGEST = 12  # times the usual gradient
_CAUTION = Caution(inset=0.02, mean=1.0, peak=0.4)  # a plan can always keep the limits
_SHAKING = 0.15  # see `_shaken`


class Lessons:
    """States to start from, references to go to, and the loss of going there."""

    def __init__(self, problem: Problem, governor: Governor, rng: Generator) -> None:
        self._problem, self._rng, self._loss = problem, rng, Loss(problem, _CAUTION)
        system, model = governor.system, problem.model
        outputs = system.weights[system.rows["y"]]
        signals, distance = outputs[: self._loss.channels], outputs[-model.nx - model.nu :]
        states = np.eye(system.nx, system.weights.shape[1])
        self._program = Program(tapped(system, signals), governor.entries, np.float32)
        watched = tapped(system, np.vstack([signals, states, distance]))
        self._watcher = Program(watched, governor.entries, np.float32)
        self._ends = np.cumsum([len(signals), len(states)])
        # A user's function may rely on a scenario's length.
        own = problem.own_cost is not None or problem.constraints is not None
        self._length = problem.horizon - 1 if own else problem.horizon // 2
        self._again: list[Array] = []
        self._references, self._level = _references(problem, rng), 0.0

    def watch(self, values: Array, r: Array) -> tuple[Array, list[Array]]:
        """Return each run's loss, and its outputs, states and distances."""
        seen = np.split(self._watcher.run(r, values=values)[0], self._ends, axis=1)
        with np.errstate(all="ignore"):
            return np.nan_to_num(self._loss.cost(seen[0], r)[0], nan=1e30, posinf=1e30), seen

    def exam(self, values: Array) -> float:
        """Return the mean loss on the same references each time."""
        return float(self.watch(values, self._references[:, :, : 2 * _WATCHED])[0].mean())

    def visit(self, values: Array) -> Array:
        """Start later lessons from where these weights lead, and return the distances there."""
        r = self._rng.choice(self._references, _WATCHED, axis=2)
        costs, seen = self.watch(values, r)
        sound = costs <= 100 * np.quantile(costs, 0.6, method="lower")
        self._r, self._signals, self._states, distance = (s[:, :, sound] for s in (r, *seen))
        return distance

    def gradients(self, values: Array) -> Array:
        """Return the gradients, (weight, lesson), of a new batch's loss."""
        rng, nz = self._rng, self._problem.plant.nz
        run = rng.integers(self._r.shape[2], size=_BATCH)
        now, other = rng.integers(1, len(self._r), (2, _BATCH))
        # Most lessons are a jump to another set-point of the same run. The rest carry on.
        level = self._r[np.where(rng.uniform(size=_BATCH) < 0.8, other, now), :, run].T
        x0, before = self._states[now, :, run].T, self._signals[now - 1, :, run].T
        x0[-2] = 1  # the timer
        for new, old in zip((level, x0, before), self._again, strict=False):
            new[:, : old.shape[1]] = old
        r = np.broadcast_to(level, (self._length + 1, *level.shape))
        outputs, x, tape = self._program.record(r[1:], x0, values)
        # The sample before is put in front, so that the first move is charged too.
        outputs = np.concatenate([before[None], outputs])
        if self._problem.y_limited.any():
            # Lessons that break an output limit are rare, so a few are repeated, for a while.
            broken = self._problem.penalty(outputs[:, -self._problem.plant.ny :]) > 0
            again = np.flatnonzero(broken & (rng.uniform(size=_BATCH) < 0.8))[:4]
            self._again = [part[:, again] for part in (level, x0, before)]
        with np.errstate(all="ignore"):
            costs, slopes = self._loss.cost(outputs, r)
            usual = np.quantile(np.nan_to_num(costs, nan=1e30), 0.7, method="lower")
            self._level += (usual - self._level) * (0.05 if self._level else 1)
            # Small moves count for more than their cost, so that they are learnt too.
            slopes /= (self._level * (costs / self._level + 3e-4) ** 0.8).astype(np.float32)
            slopes += self._loss.penalty(outputs, r)
            slopes[:, :nz] += _SETTLING * self._loss.settling(outputs[:, :nz], r)
        back = partial(self._program.gradients, inputs=False, apart=True)
        gradients = back(tape, slopes[1:], np.zeros_like(x))[0].astype(float)
        gradients[:, ~np.isfinite(gradients.sum(axis=0))] = 0
        return gradients


def tune_governor(
    problem: Problem, neurons: int, rng: Generator, progress: Callable[[float], None]
) -> Explicit:
    """Return the governor, from the reference to its `Plan`."""
    model, size, gains = problem.model, _input_size(problem), _linear_laws(problem)
    fallback = gains[len(gains) // 2][:, : model.nx] * (not model.stable)
    governor = Governor(problem, fallback, size, neurons)
    lessons = Lessons(problem, governor, rng)

    def linear(K: Array) -> Array:
        same = np.eye(K.shape[1])
        return governor.values(governor.start(rng, K, same), same).numpy()

    K = min(gains, key=lambda K: lessons.exam(linear(K)))
    first = linear(K)
    moments = second_moments(lessons.visit(first).astype(float))
    whitening = whiten(moments + _SHAKING * _shaken(problem, K, size))
    policy = Policy(*(value.requires_grad_() for value in governor.start(rng, K, whitening)))
    descents = [Descent(tuple(value.shape)) for value in policy]
    kept, usual = [first], 0.0
    for step in range(_STEPS):
        values = governor.values(policy, whitening)
        now = values.detach().numpy()
        if step % 40 == 0:
            progress(step / _STEPS)
            lessons.visit(now)
        if (_STEPS - 1 - step) % 100 == 0:
            kept.append(now)
        gradients = lessons.gradients(now)
        # A run at the edge of being lost has an enormous gradient.
        lengths = np.linalg.norm(gradients, axis=0)
        usual += (np.quantile(lengths, 0.7) - usual) * (0.1 if usual else 1)
        shares = 1 / np.maximum(lengths / (_LONGEST * usual + 1e-300), 1)
        found = torch.autograd.grad(values, policy, torch.from_numpy(gradients @ shares))
        pace = _RATE * min(1, (step + 1) / 30, 1.3 * (1 - step / _STEPS))
        for value, gradient, descent in zip(policy, found, descents, strict=True):
            value.detach().numpy()[:] -= pace * descent.direction(gradient.numpy())
    # The last is the most finished, unless tuning went astray or loses a run that another held.
    scores = np.array([lessons.exam(values) for values in kept])
    return governor.finish(kept[np.flatnonzero(scores <= 1.1 * scores.min())[-1]])


def _references(problem: Problem, rng: Generator) -> Array:
    """Return references of the requested kind and of others, in several sizes and no order."""
    assert problem.reference is not None
    time = int(np.clip(problem.reference.timescale, 4, problem.horizon // 4))
    size, shape = amplitudes(problem), (problem.horizon, problem.nr, _WATCHED)
    kinds = [
        *[problem.reference.retimed()] * 4,
        *[disturbances.steps(size, (time // 2, 2 * time))] * 2,
        disturbances.sines(size, (time, 4 * time)),
        disturbances.ramps(size, (time // 2, 2 * time)),
    ]
    drawn = np.concatenate([kind.draw(rng, shape) for kind in kinds], axis=2)
    drawn *= rng.choice([1, 1, 1, 1, 1, 1.5, 1.5, 0.3, 0.1], drawn.shape[2])
    return rng.permutation(drawn, axis=2).astype(np.float32)


def _linear_laws(problem: Problem) -> list[Array]:
    """Return LQ gains on the distance, from bold to gentle."""
    model, gains = problem.model, []
    nothing = DisturbanceModel(np.zeros((1, 1)), np.zeros((model.nd, 1)), np.zeros((1, 1)))
    for effort in np.logspace(-6, 6, 13):
        try:
            gains.append(np.pad(regulator(problem, nothing, effort)[0], ((0, 0), (0, model.nu))))
        except (np.linalg.LinAlgError, ValueError):
            continue
    if not gains:
        raise PlantError(
            "no feedback could be computed: the plant is within round-off of being unstabilisable"
        )
    return gains


def _shaken(problem: Problem, K: Array, size: Array) -> Array:
    """Return the distance's covariance under white noise of `size` at the inputs.

    A direction that the linear law happens to leave still must not be read with a huge gain.
    """
    model = problem.model
    B = np.vstack([model.B2, np.eye(model.nu)])
    factor = gramian_factor(np.pad(model.A, (0, model.nu)) - B @ K, B * size)
    return factor @ factor.T


def _input_size(problem: Problem) -> Array:
    """Return about how much of each input a change of set-point takes."""
    model, steady, size = problem.model, problem.steady, amplitudes(problem)
    moved = np.eye(model.ny)[:, problem.tracked] @ size
    quick = load_like(model, moved, inputs=True)
    holding = np.abs(steady.u @ steady.aim) @ size
    wanted = np.maximum(holding, np.where(quick > 0, quick, problem.scales.u))
    room, moves = (high - low for low, high in (problem.room, problem.du_limits))
    return np.min([wanted, room / 2, 3 * moves], axis=0)
