"""Tuning the governor, on the model alone.

Each lesson starts from a state that the governor really visits, and holds one reference to the end.
On a whole sequence of set-points it would learn to stop short, since the next one tends to point
back.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.errors import PlantError
from youla.laws.loop import tapped
from youla.model import disturbances
from youla.model.problem import Problem
from youla.synthesis.draft import second_moments, whiten
from youla.synthesis.governor import Governor, Policy, amplitudes
from youla.synthesis.loss import Loss
from youla.synthesis.lqg import DisturbanceModel, regulator
from youla.synthesis.optimiser import Descent

import os

_STEPS = int(os.environ.get("GS", 1000))
_BATCH = 32
_RATE = float(os.environ.get("GR", 0.02))
_SETTLE = float(os.environ.get("GT", 0.03))


class Lessons:
    """States to start from, references to go to, and the loss of going there."""

    def __init__(self, problem: Problem, governor: Governor, rng: Generator) -> None:
        assert problem.reference is not None
        self._problem, self._rng, self._loss = problem, rng, Loss(problem)
        system, model = governor.system, problem.model
        signals, distance = np.split(
            system.weights[system.rows["y"]], [model.nz + model.nu + model.ny]
        )
        signals, self._channels = signals[: self._loss.channels], self._loss.channels
        self._program = Program(tapped(system, signals), governor.entries, np.float32)
        states = np.eye(system.nx, system.weights.shape[1])
        self._watcher = Program(
            tapped(system, np.vstack([signals, states, distance])), governor.entries
        )
        self._nx = system.nx
        own = problem.own_cost is not None or problem.constraints is not None
        self._length = problem.horizon - 1 if own else problem.horizon // 2

        time = int(np.clip(problem.reference.timescale, 4, problem.horizon // 4))
        size, shape = amplitudes(problem), (problem.horizon, problem.nr, 64)
        others = (
            disturbances.steps(size, (time // 2, 2 * time)),
            disturbances.sines(size, (time, 4 * time)),
            disturbances.ramps(size, (time // 2, 2 * time)),
        )
        kinds = [problem.reference.retimed()] * 4 + [others[0], *others]
        self._references = np.concatenate([kind.draw(rng, shape) for kind in kinds], axis=2)
        self._references *= rng.choice(
            [1, 1, 1, 1, 1, 1.5, 1.5, 0.3, 0.1], self._references.shape[2]
        )
        self.level = 0.0

    def visit(self, values: Array, count: int = 64) -> tuple[Array, Array]:
        """Note the states that these weights lead to. Return each run's loss, and its distances."""
        self._r = r = self._references[
            :, :, self._rng.integers(self._references.shape[2], size=count)
        ]
        seen = self._watcher.run(r, values=values)[0]
        self._signals, self._states, distance = np.split(
            seen, [self._channels, self._channels + self._nx], axis=1
        )
        with np.errstate(all="ignore"):
            costs = np.nan_to_num(self._loss.cost(self._signals, r)[0], nan=np.inf, posinf=np.inf)
        self._sound = np.flatnonzero(costs <= 30 * np.quantile(costs, 0.6, method="lower"))
        return costs, distance[:, :, self._sound]

    def gradient(self, values: Array) -> Array:
        """Return the gradient of a new batch's loss by the governor's weights, for each lesson."""
        rng, nz = self._rng, self._problem.plant.nz
        run, now, other = (
            rng.choice(self._sound, _BATCH),
            *rng.integers(1, len(self._r), (2, _BATCH)),
        )
        # Most lessons are a jump to another set-point of the same run. The rest carry on.
        level = self._r[np.where(rng.uniform(size=_BATCH) < 0.8, other, now), :, run].T
        r = np.broadcast_to(level.astype(np.float32), (self._length + 1, *level.shape))
        x0 = self._states[now, :, run].T
        x0[-1] = 1  # the timer
        outputs, x, tape = self._program.record(r[1:], x0, values)
        # The sample before is put in front, so that the first move is charged too.
        outputs = np.concatenate(
            [self._signals[now - 1, :, run].T[None], outputs], dtype=np.float32
        )
        with np.errstate(all="ignore"):
            costs, slopes = self._loss.cost(outputs, r)
            usual = np.nanquantile(costs, 0.7)
            self.level += (usual - self.level) * (0.05 if self.level else 1)
            # Small moves count for more than their cost, so that they are learnt too.
            slopes /= np.sqrt((costs + 0.01 * self.level) * self.level).astype(np.float32)
            slopes += self._loss.penalty(outputs, r)
            slopes[:, :nz] += self._settling(outputs[:, :nz], r)
        return self._program.gradients(
            tape, slopes[1:], np.zeros_like(x), inputs=False, apart=True
        )[0]

    def _settling(self, z: Array, r: Array) -> Array:
        """Return the slope of a charge on late errors, which a squared cost all but ignores."""
        problem = self._problem
        weights = problem.quadratic_weights[0][:, None]
        size = np.linalg.norm(weights * problem.steady.z @ problem.steady.aim * amplitudes(problem))
        error = weights / size * problem.errors(z, r)[0]
        late = np.linspace(0, 1, len(z))[:, None, None] ** 2 * 3 / len(z)
        return _SETTLE * late * weights / size * error / (np.abs(error) + 1e-4) * 10


def tune_governor(
    problem: Problem, neurons: int, rng: Generator, progress: Callable[[float], None]
) -> Explicit:
    """Return the governor, from the reference to its `Plan`."""
    model = problem.model
    size = _input_size(problem)
    gains = _linear_laws(problem)
    fallback = 0 * gains[0] if model.stable else gains[len(gains) // 2]
    governor = Governor(problem, fallback, size, neurons)
    lessons = Lessons(problem, governor, rng)

    def linear(K: Array) -> tuple[float, Array, Array]:
        K, same = np.pad(K, ((0, 0), (0, model.nu))), np.eye(model.nx + model.nu)
        lessons._rng = np.random.default_rng(0)
        costs, distance = lessons.visit(governor.values(governor.start(rng, K, same), same).numpy())
        return float(np.mean(costs)), K, distance

    _, K, distance = min(map(linear, gains), key=lambda found: found[0])
    lessons._rng = rng
    whitening = whiten(second_moments(distance), 1e-6)
    policy = Policy(*(value.requires_grad_() for value in governor.start(rng, K, whitening)))
    descents = [Descent(tuple(value.shape)) for value in policy]
    usual = 0.0
    for step in range(_STEPS):
        values = governor.values(policy, whitening)
        if step % 20 == 0:
            progress(step / _STEPS)
            c = lessons.visit(values.detach().numpy())[0]
            if os.environ.get("V") and step % 100 == 0:
                print(step, c.mean(), np.median(c), lessons.level)
        gradients = lessons.gradient(values.detach().numpy()).astype(float)
        gradients[:, ~np.isfinite(gradients.sum(axis=0))] = 0
        lengths = np.linalg.norm(gradients, axis=0)
        usual += (np.quantile(lengths, 0.7) - usual) * (0.1 if usual else 1)
        shares = 1 / np.maximum(lengths / (5 * usual + 1e-300), 1)
        found = torch.autograd.grad(values, policy, torch.from_numpy(gradients @ shares))
        pace = _RATE * min(1, (step + 1) / 30, 1.3 * (1 - step / _STEPS) + 0.005)
        for value, gradient, descent in zip(policy, found, descents, strict=True):
            value.detach().numpy()[:] -= pace * descent.direction(gradient.numpy())
    return governor.finish(governor.values(policy, whitening).detach().numpy())


def _linear_laws(problem: Problem) -> list[Array]:
    """Return LQ gains from bold to gentle."""
    nd = problem.model.nd
    nothing = DisturbanceModel(np.zeros((1, 1)), np.zeros((nd, 1)), np.zeros((1, 1)))
    gains = []
    for effort in np.logspace(-6, 6, 25):
        try:
            gains.append(regulator(problem, nothing, effort)[0])
        except (np.linalg.LinAlgError, ValueError):
            continue
    if not gains:
        raise PlantError(
            "no feedback could be computed: the plant is within round-off of being unstabilisable"
        )
    return gains


def _input_size(problem: Problem) -> Array:
    """Return about how much of each input a change of set-point takes."""
    model, steady, size = problem.model, problem.steady, amplitudes(problem)
    from youla.model.realisation import load_like

    moved = np.zeros(model.ny)
    moved[problem.tracked] = size
    quick = load_like(replace(model, B1=model.B2, D11=None, D21=None), moved)
    wanted = np.maximum(
        np.abs(steady.u @ steady.aim) @ size, np.where(quick > 0, quick, problem.scales.u)
    )
    moves = (problem.du_limits[1] - problem.du_limits[0]) * 3
    return np.minimum(wanted, np.minimum((problem.room[1] - problem.room[0]) / 2, moves))
