"""The observers' constants, from a problem."""

from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg
from numpy.random import Generator

from attacks.detection.isolation import WINDOW, Sifter
from attacks.detection.modes import Switch
from attacks.detection.observer import Model, Observer
from ren.explicit import Array
from youla.model.nonlinear import jacobians
from youla.model.problem import Problem
from youla.model.scenarios import Run
from youla.synthesis.lqg import disturbance_models

_ABSENT = float(np.finfo(np.float32).max)  # a limit that is not there
_WATERMARK = 0.05  # of half the input's range, at most
_TERMS = 8  # of the curvature, at most
_LOAD_POLE, _LOAD_STEP = 0.98, 0.3  # of an unknown load, whose white part has its full size


def fit_switch(problem: Problem) -> Switch:
    """Return the limits, with the largest watermark. That takes at most a fifth of a move."""
    down, up = np.clip(problem.du_limits, -_ABSENT, _ABSENT) * (1 - 1e-9)
    size = np.minimum(_WATERMARK * problem.half_range, np.minimum(-down, up) / 10)
    return Switch(*np.array(problem.room), down, up, size, problem.horizon // 8)  # type: ignore[call-arg]


def fit_observers(problem: Problem, run: Run, rng: Generator) -> tuple[Model, Observer, Sifter]:
    """Return the observers, given a `run` of normal operation."""
    plant, R = problem.plant, np.diag(problem.noise**2)
    nx, everything = plant.nx, np.ones(plant.ny, bool)
    load = disturbance_models(problem, problem.scenarios(rng, 64).d)[0]
    A = np.block([[plant.A, plant.B1 @ load.E], [np.zeros((len(load.S), nx)), load.S]])
    B, C = np.pad(plant.B2, ((0, len(load.S)), (0, 0))), np.hstack([plant.C2, plant.D21 @ load.E])
    # A little noise at the inputs too, so that no mode is taken to be known.
    drive = scipy.linalg.block_diag(1e-2 * plant.B2 * problem.scales.u, load.drive)
    Q = drive @ drive.T
    gain, whiten, P = _riccati(A, C, Q, R, 0 * Q, everything, 2_000)

    target = _target(problem)
    states, state = np.empty((len(run.y), nx, run.y.shape[2])), np.zeros((len(A), run.y.shape[2]))
    for t, (y, u) in enumerate(zip(run.y, run.u, strict=True)):
        state = state + gain @ (y - C @ state)
        states[t], state = state[:nx], A @ state + B @ u
    floor = 3 * np.sqrt(np.diag(P)[:nx]) + 1e-12
    extent, envelope = (
        np.abs(x).max(axis=(0, 2)) + floor for x in (states, states - target @ run.r)
    )

    model = Model(*_plain(A, B, C), *_curvature(problem, extent, rng))
    unexplained = np.hstack([np.zeros((nx, nx)), A[:nx, nx:], gain[:nx]])
    force = np.linalg.lstsq(plant.B2 / floor[:, None], unexplained / floor[:, None])[0]
    along = force[:, len(A) :] @ np.linalg.inv(whiten)
    along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-300
    observer = Observer(*_plain(gain, whiten, force, along, target, envelope))
    without = [_riccati(A, C, Q, R, P, kept, WINDOW)[:2] for kept in ~np.eye(plant.ny, dtype=bool)]
    return model, observer, _sifter(problem, extent, *map(np.array, zip(*without, strict=True)))


def _sifter(problem: Problem, extent: Array, gains: Array, whitens: Array) -> Sifter:
    plant, nx, ny = problem.plant, problem.plant.nx, problem.plant.ny
    G, H = plant.B2, np.zeros((ny, plant.nu))
    size = problem.half_range
    if plant.D21.any() or not np.array_equal(plant.B1, plant.B2):
        G, H = np.hstack([G, plant.B1]), np.hstack([H, plant.D21])
        size = np.append(size, problem.scales.d)
    A = scipy.linalg.block_diag(plant.A, _LOAD_POLE * np.eye(len(size)), np.eye(ny))
    A[:nx, nx:-ny] = G
    B, C = np.pad(plant.B2, ((0, len(size) + ny), (0, 0))), np.hstack([plant.C2, H, np.eye(ny)])
    drive = scipy.linalg.block_diag(G * size, np.diag(_LOAD_STEP * size), np.zeros((ny, 0)))
    Q, R = drive @ drive.T, problem.noise**2 + H**2 @ size**2
    _, whiten, P = _riccati(A, C, Q, np.diag(R), 0 * Q, np.ones(ny, bool), 2_000)
    usual = 1 / (whiten**2).sum(axis=0)

    safe_low, safe_high = problem.y_room
    room = np.minimum(-safe_low, safe_high)
    span = np.where(problem.y_limited, np.abs(problem.y_room).min(axis=0), 0)
    seen = np.maximum(np.abs(plant.C2) @ extent, problem.scales.y)
    wide = np.maximum(span, seen)
    low = np.where(np.isfinite(safe_low), safe_low - wide, -100 * wide)
    high = np.where(np.isfinite(safe_high), safe_high + wide, 100 * wide)
    tolerated = np.minimum(room / 4, 10 * wide) ** 2

    restarts, spare = [], []
    for j, kept in enumerate(~np.eye(ny, dtype=bool)):
        restarts.append(_riccati(A, C, Q, np.diag(R), P, kept, WINDOW)[2])
        later = _riccati(A, C, Q, np.diag(R), P, kept, problem.horizon // 4)[2]
        spare.append(C[j] @ later @ C[j] < tolerated[j])
    unknown = np.pad(extent**2, (0, len(A) - nx))
    safe = np.clip([safe_low, safe_high], -_ABSENT, _ABSENT)
    arrays = A, B, C, Q, R, P, unknown, low, high, usual, spare, gains, whitens, restarts, *safe
    return Sifter(*_plain(*arrays, tolerated))


def _riccati(
    A: Array, C: Array, Q: Array, R: Array, P: Array, kept: Array, steps: int
) -> tuple[Array, Array, Array]:
    """Filter the `kept` readings from the covariance `P`. Return the last gain, whitening and P."""
    pick = np.eye(len(C))[kept]
    C, R = pick @ C, pick @ R @ pick.T
    for _ in range(steps):
        P = A @ P @ A.T + Q
        whiten = np.linalg.inv(np.linalg.cholesky(C @ P @ C.T + R))
        gain = P @ C.T @ whiten.T @ whiten
        left = np.eye(len(A)) - gain @ C
        P = left @ P @ left.T + gain @ R @ gain.T
    return gain @ pick, pick.T @ whiten @ pick, (P + P.T) / 2


def _target(problem: Problem) -> Array:
    """Return the plant's steady state for each channel of the reference."""
    plant = problem.plant
    if not problem.nr:
        return np.zeros((plant.nx, 0))
    u, y = problem.steady.u @ problem.steady.aim, problem.steady.y @ problem.steady.aim
    balance = np.vstack([plant.A - np.eye(plant.nx), plant.C2])
    return np.linalg.lstsq(balance, np.vstack([-plant.B2 @ u, y]))[0]


def _curvature(problem: Problem, extent: Array, rng: Generator) -> tuple[Array, ...]:
    """Fit what the linearisation leaves out, with the few products that explain most of it."""
    plant, true, size = problem.plant, problem.nonlinear, problem.half_range
    if true is None or plant.B0.shape[1] != len(true.x):
        reads = np.eye(plant.nu, plant.nx + plant.nu, plant.nx)
        return reads, size, np.zeros((0, 3), np.int64), np.zeros((plant.nx, 0))
    n, own = len(true.x), np.linalg.pinv(plant.B0)
    A, B = jacobians(true.advance, true.x, true.u)
    # Behind a delay, the input that acts is one of the plant's states.
    acting = np.linalg.pinv(B) @ np.hstack([own @ plant.A - A @ own, own @ plant.B2])
    reads = np.vstack([np.pad(own, ((0, 0), (0, plant.nu))), acting])
    reach = np.append(3 * np.abs(own) @ extent, size) + 1e-12
    unit = rng.uniform(-1, 1, (len(reach), 1_000))
    x, u = np.split(reach[:, None] * unit, [n])
    with np.errstate(all="ignore"):
        moved = true.advance(true.x[:, None] + x, true.u[:, None] + u)
    missed = (moved - true.x[:, None] - A @ x - B @ u) / reach[:n, None]
    valid = np.isfinite(missed).all(axis=0)
    missed, unit = missed[:, valid].T, np.vstack([unit, np.ones(unit.shape[1])])[:, valid]

    triples = combinations_with_replacement(range(len(unit)), 3)
    factors = np.array([triple for triple in triples if triple[1] < len(reach)], np.int64)
    terms = unit[factors].prod(axis=1).T
    chosen: list[int] = []
    left, others = missed, terms
    while len(chosen) < _TERMS and (left**2).sum() > 1e-5 * (missed**2).sum() + 1e-18:
        lengths = np.linalg.norm(others, axis=0) + 1e-9
        chosen.append(int((np.linalg.norm(left.T @ others, axis=0) / lengths).argmax()))
        new = others[:, chosen[-1], None] / lengths[chosen[-1]]
        left, others = left - new @ (new.T @ left), others - new @ (new.T @ others)
    weights = np.linalg.lstsq(terms[:, chosen], missed)[0].T * reach[:n, None]
    weights /= np.append(reach, 1)[factors[chosen]].prod(axis=1)
    reads, reach, weights = _plain(reads, np.append(2 * reach[:n], size), plant.B0 @ weights)
    return reads, reach, factors[chosen], weights


def _plain(*arrays: object) -> list[Array]:
    """Return arrays of the one type that the steps are compiled for."""
    return [np.array(array, float, order="C") for array in arrays]
