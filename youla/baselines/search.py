"""Searches without derivatives, over knobs whose cost is a simulation."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from ren.explicit import Array

# The cost of a point. Given the cost to beat, it may stop at any lower bound that reaches that.
Trial = Callable[[Array, float], float]


def best_of(trial: Trial, points: Sequence[Array]) -> tuple[Array, float]:
    """Return the cheapest point, and its cost."""
    best, least = points[0], np.inf
    for point in points:
        if (cost := trial(point, least)) < least:
            best, least = point, cost
    return best, least


def lines_through(point: Array, moves: Array, box: tuple[Array, Array]) -> list[Array]:
    """Return `point`, and whole steps from it along each move, as far as the box reaches.

    A logarithmic knob has plateaus, which no small step leaves.
    """
    reach = int((box[1] - box[0]).max())
    points = (point + k * move for move in moves for k in range(-reach, reach + 1) if k)
    return [point, *(p for p in points if (box[0] <= p).all() and (p <= box[1]).all())]


def pattern_search(
    trial: Trial, start: Array, moves: Array, box: tuple[Array, Array], strides: Sequence[float]
) -> tuple[Array, float]:
    """Go along ± each move while that gains 0.1%, at each stride; return the end and its cost."""
    best, least = start, trial(start, np.inf)
    seen = {start.tobytes()}
    for stride in strides:
        for _ in range(6):
            before = least
            for move in np.vstack([moves, -moves]):
                while (point := np.clip(best + stride * move, *box)).tobytes() not in seen:
                    seen.add(point.tobytes())
                    if not (cost := trial(point, least)) < 0.999 * least:
                        break
                    best, least = point, cost
            if not least < 0.995 * before:
                break
    return best, least


def evolve(
    trial: Trial, start: Array, spread: float, rounds: int, rng: Generator
) -> tuple[Array, float]:
    """Search by CMA-ES, for knobs that are too many and too coupled for a pattern.

    Returns the best point that was tried, and its cost. It stops early once 0.1% has not been
    gained for a long time.
    """
    n = len(start)
    parents = 3 + int(1.5 * np.log(n))
    weights = np.log(parents + 0.5) - np.log(np.arange(1, parents + 1))
    weights /= weights.sum()
    mass = 1 / (weights**2).sum()
    # The usual learning rates: of the two paths, then of the covariance from a path and a round.
    c_step, c_path = (mass + 2) / (n + mass + 5), 4 / (n + 4)
    c_one, c_round = 2 / ((n + 1.3) ** 2 + mass), 2 * (mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass)
    mean, C, step_path, path = start, np.eye(n), np.zeros(n), np.zeros(n)
    best, least = start, trial(start, np.inf)
    # The start is not in the history: it takes many rounds to catch up with one that is good.
    enough, history = np.inf, [np.inf]
    for _ in range(rounds):
        variances, axes = np.linalg.eigh(C)
        white = rng.standard_normal((2 * parents, n))
        steps = white @ (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        costs = np.array([trial(mean + spread * step, enough) for step in steps])
        elite = np.argsort(costs, kind="stable")[:parents]
        if costs[elite[0]] < least:
            best, least = mean + spread * steps[elite[0]], costs[elite[0]]
        history.append(min(history[-1], costs[elite[0]]))
        if len(history) > 20 + n and not history[-1] < 0.999 * history[-21 - n]:
            break
        # No lower than the best so far, so a cost that stopped early is never taken for a record.
        enough = max(1.02 * costs[elite[-1]], history[-1])
        move = weights @ steps[elite]
        mean = mean + spread * move
        step_path *= 1 - c_step
        step_path += np.sqrt(c_step * (2 - c_step) * mass) * weights @ white[elite]
        path = (1 - c_path) * path + np.sqrt(c_path * (2 - c_path) * mass) * move
        learnt = c_one * np.outer(path, path) + c_round * (steps[elite].T * weights) @ steps[elite]
        C = (1 - c_one - c_round) * C + learnt
        spread *= np.exp(c_step / (1 + c_step) * (np.linalg.norm(step_path) / np.sqrt(n - 0.5) - 1))
    return best, float(least)
