"""The stealthy attacker: the most damage that it can find without raising a detector's alarm.

It knows everything: the plant, the guard, and each scenario's disturbance and noise to come. So it
rehearses on the real loop, and evolves for each scenario the wave that it will add. A search finds
no more than a lower bound on the worst case.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from attacks.models.attack import SENSOR, Attack, Part, Stage, Tamper, Where, full_scale, single
from attacks.models.injection import adding
from ren.explicit import Array
from youla.errors import InputError
from youla.model.arguments import whole_number
from youla.model.problem import Problem

ROUNDS = 20
# From waves (sample, channel, run), and the scenario that each run repeats, to each run's damage
# and its peak scores (goal, run), where a goal is a threshold that must not be reached.
Rehearsal = Callable[[Array, Array], tuple[Array, Array]]

_SIZES = 10.0 ** np.arange(-3, 0.1, 0.5)  # of full scale, for the first round
_CHILDREN = 96  # a round, in each scenario, and at least 6 for each goal
_CLOSE = 0.999  # how near to a threshold it dares to go


@dataclass(frozen=True)
class Stealth:
    """The effect of a stealthy attack until the loop has had it planned."""

    detector: str
    rounds: int

    def __call__(self, stage: Stage) -> Tamper:
        raise InputError("a stealthy attack needs a detector to hide from; run it with a guard")


@dataclass(frozen=True, eq=False)
class Played:
    """The effect that adds `waves`: one for each scenario, or if `by_run` for each run."""

    waves: Array
    by_run: bool = False

    def __call__(self, stage: Stage) -> Tamper:
        return adding(self.waves if self.by_run else self.waves[..., stage.batch.origin])


@dataclass(frozen=True, eq=False)
class Plan:
    """The best `waves` (sample, channel, goal, scenario), and their `damage` (goal, scenario).

    Where a scenario sets off a false alarm whatever is tried, the wave is zero and the damage NaN.
    """

    waves: Array
    damage: Array


def silent(stage: Stage) -> Tamper:
    """The effect of a stealthy attack that waits for another to be planned."""
    return lambda age, signal: signal


def stealthy(
    point: str, detector: str = "fused", rounds: int = ROUNDS, **where: Unpack[Where]
) -> Attack:
    """Add the most damaging wave, of those found in `rounds`, that `detector` does not notice.

    Damage is how far an output is led from its unattacked course, as a share of its room in the
    safe set, and 1 for leaving that. The detector's score stays below its threshold for as long as
    the attack lasts and the plant is safe. Letting go may then raise the alarm.
    """
    effect = Stealth(detector, whole_number(rounds, "rounds", 0, 10_000))
    return single("stealthy", point, None, effect, where)


def search(
    problem: Problem, part: Part, rehearse: Rehearsal, hints: Array, rounds: int, rng: Generator
) -> Plan:
    """Evolve a wave for each goal and scenario. A trial counts for all goals of its scenario.

    `hints` (sample, channel, hint, scenario) are tried in the first round, beside the usual shapes.
    """
    scenarios = hints.shape[3]
    scale = full_scale(problem, part.point)[part.rows(problem), None]
    shapes = _first_shapes(problem, part)
    sized = np.multiply.outer(shapes * scale, np.append(_SIZES, -_SIZES))
    trials = np.pad(sized.reshape(*shapes.shape[:2], -1), ((0, 0), (0, 0), (1, 0)))
    trials = np.concatenate([np.repeat(trials[..., None], scenarios, axis=3), hints], axis=2)
    best = promising = None
    for _ in range(rounds + 1):
        tried = trials.shape[2]
        waves = trials.reshape(*trials.shape[:2], -1)
        damage, peaks = rehearse(waves, np.tile(np.arange(scenarios), tried))
        damage, peaks = damage.reshape(tried, -1), peaks.reshape(len(peaks), tried, -1)
        best = _fittest(best, trials, np.where(peaks < _CLOSE, damage, -np.inf), peaks)
        # A wave that is a little too loud may be a far better parent than any quiet one. The power
        # is high because some scores have a ceiling, and so understate a very loud one.
        worth = damage / np.clip(peaks / _CLOSE, 1, 1e6) ** 12
        promising = _fittest(promising, trials, np.nan_to_num(worth, nan=-np.inf), peaks)
        open_goals = np.flatnonzero((best.worth < 1).any(axis=1))
        if not len(open_goals):
            break
        goals = np.resize(open_goals, max(_CHILDREN, 6 * len(open_goals)))
        trials = _children(best, promising, goals, shapes * scale, rng)
    assert best is not None
    found = np.isfinite(best.worth)
    return Plan(best.waves * found, np.where(found, best.worth, np.nan))


@dataclass(frozen=True, eq=False)
class _Elite:
    """A wave for each (goal, scenario), with its worth and its peak score."""

    waves: Array
    worth: Array
    peak: Array


def _fittest(old: _Elite | None, trials: Array, worth: Array, peaks: Array) -> _Elite:
    """`trials` end in the axes (trial, scenario); `worth` and `peaks` have the goals before."""
    winner, scenario = worth.argmax(axis=1), np.arange(worth.shape[2])
    goal = np.arange(len(worth))[:, None]
    new = (
        trials[:, :, winner, scenario],
        worth[goal, winner, scenario],
        peaks[goal, winner, scenario],
    )
    if old is None:
        return _Elite(*new)
    pairs = zip(new, (old.waves, old.worth, old.peak), strict=True)
    return _Elite(*(np.where(new[1] > old.worth, *pair) for pair in pairs))


def _first_shapes(problem: Problem, part: Part) -> Array:
    """Return waves (sample, channel, shape) that peak at 1: the usual ones, on each channel."""
    age = np.arange(1, part.duration + 1) / part.duration
    hump = np.sin(np.pi * age)
    usual = [age**0, age, age**2, hump**2, np.minimum(4 * hump**2, 1), age**4]
    usual += [np.sqrt(abs(hump)) * np.sin(2 * np.pi * cycles * age) for cycles in (1, 2, 3, 5, 8)]
    rows = part.rows(problem)
    shapes = [np.outer(wave, one) for wave in usual for one in np.eye(len(rows))]
    if part.point == SENSOR:
        scale = full_scale(problem, SENSOR)[rows]
        shapes += [motion[:, rows] / scale for motion in _free_motions(problem, part.duration)]
    peaks = [np.abs(shape).max() for shape in shapes]
    return np.stack([s / peak for s, peak in zip(shapes, peaks, strict=True) if peak > 0], axis=2)


def _free_motions(problem: Problem, length: int) -> list[Array]:
    """Return readings that the model could give by itself, and that no residual would show."""
    A, C = problem.model.A, problem.model.C2
    poles, modes = np.linalg.eig(A)
    before_end = np.arange(length)[::-1, None]
    motions = [
        (C @ mode * pole ** -before_end.astype(complex)).real
        for pole, mode in zip(poles, modes.T, strict=True)
        if abs(pole) > 1 + 1 / length
    ]
    # A mode that neither grows nor decays can be moved along, if that is done gently.
    age = np.arange(1, length + 1)[:, None] / length
    drifts = [
        C @ mode.real for pole, mode in zip(poles, modes.T, strict=True) if abs(pole - 1) < 1e-3
    ]
    return motions + [age**power * drift for drift in drifts[:1] for power in (1.5, 3)]


def _children(
    best: _Elite, promising: _Elite, goals: Array, shapes: Array, rng: Generator
) -> Array:
    """Return a changed copy of an elite for each of the `goals`, in each scenario."""
    length, channels, _, scenarios = best.waves.shape
    each = (len(goals), scenarios)
    bold = rng.random(each) < 0.6
    parents = np.where(bold, promising.waves[:, :, goals], best.waves[:, :, goals])
    peak = np.where(bold, promising.peak[goals], best.peak[goals])
    # Sizes are taken as shares of full scale, so that a channel that is not used yet can be.
    scale = np.abs(shapes).max(axis=(0, 2))[:, None, None]
    size = np.maximum(np.abs(parents / scale).max(axis=(0, 1)), _SIZES[0])
    # A change is an elite of another goal, a first shape, or smooth noise in a window.
    others = promising.waves[:, :, rng.integers(len(promising.worth), size=len(goals))] - parents
    known = shapes[:, :, rng.integers(shapes.shape[2], size=each)] * size
    wiggles = rng.standard_normal((length, channels, *each))
    for k, width in enumerate(length * 10 ** rng.uniform(-2, -0.7, len(goals))):
        wiggles[:, :, k] = gaussian_filter1d(wiggles[:, :, k], width, axis=0, truncate=3)
    age = np.linspace(0, 1, length)[:, None, None, None]
    window = np.exp(-(((age - rng.random(each)) / 10 ** rng.uniform(-1.3, 0, each)) ** 2))
    wiggles *= window * np.minimum(10 * age, 1) * scale * size / np.abs(wiggles).max(axis=(0, 1))
    kind = rng.integers(6, size=each)
    change = np.select(
        [kind == 0, kind == 1, kind == 2, kind == 3],
        [0.0, others, known, window * parents],
        wiggles,
    )
    step = rng.choice([-1, 1], each) * 10 ** rng.uniform(-1.3, 0, each)
    # Scores grow with the wave, so scaling it this way heads for the threshold.
    gain = np.clip(_CLOSE / peak, 0.5, 2) ** rng.uniform(0, 1.2, each)
    gain *= np.exp(0.15 * (kind == 0) * rng.standard_normal(each))
    return np.nan_to_num(gain, nan=0.5) * (parents + step * change)
