"""The statistics that are watched, and the scores that they make."""

from typing import NamedTuple

import numpy as np

from attacks.detection.algebra import clip, compiled, dot
from attacks.detection.isolation import Sifted
from attacks.detection.modes import Switch, Switched, allowed
from attacks.detection.observer import Observed
from ren.explicit import Array

DETECTORS = ("health", "distance", "chi2", "cusum", "watermark", "fused")
STATISTICS = (
    "command's level", "force's level", "command's volatility", "force's volatility",
    "distance", "chi2", "cusum", "watermark", "parity",
)  # fmt: skip
# The health detector has the first four statistics, and the next detectors have one each.
DISTANCE, CHI2, CUSUM, WATERMARK, PARITY = range(4, 9)
FUSED = DETECTORS.index("fused")

# A statistic with memory stops at this many thresholds, so that it falls soon after an attack.
CEILING = 2.0
_HEALTH_RATE, _CHI2_RATE, _POWER_RATE = 0.25, 0.5, 0.1
_SLACK = 1.0  # of CUSUM, in standard deviations


class Thresholds(NamedTuple):
    """Each of the `statistics` alarms alone at its value. Together they do at `fused` times that."""

    statistics: Array
    fused: float


class Evidence(NamedTuple):
    """`health` is the command's and the force's; `sums` are CUSUM's, upwards and downwards."""

    statistics: Array
    health: Array
    sums: Array
    power: Array
    scores: Array


def at_rest(ny: int, count: int) -> Evidence:
    shapes = [(len(STATISTICS),), (2,), (2, ny), (), (len(DETECTORS),)]
    return Evidence(*(np.zeros((count, *shape)) for shape in shapes))


@compiled
def _distance(switch: Switch, last: Array, command: Array, expected: Array) -> float:
    """Return the largest gap between what the actuator would make of each, as a share of its range."""
    largest = 0.0
    for i in range(len(command)):
        gap = allowed(switch, i, last[i], command[i]) - expected[i]
        share = abs(gap) / (switch.high[i] - switch.low[i])
        largest = max(largest, share if np.isfinite(command[i]) else 1.0)
    return largest


@compiled
def detect(
    thresholds: Thresholds,
    switch: Switch,
    m: Evidence,
    observed: Observed,
    sifted: Sifted,
    switched: Switched,
    health: Array,  # (2, scenario)
    command: Array,
    expected: Array,
    t: int,
) -> None:
    limit, ny = thresholds.statistics, observed.residual.shape[1]
    for s in range(len(command)):
        now, e, signature = m.statistics[s], observed.residual[s], observed.signature[s]
        for k in range(2):
            change = abs(health[k, s] - m.health[s, k]) if t else 0.0
            now[k] += _HEALTH_RATE * (100 - health[k, s] - now[k])
            now[2 + k] += _HEALTH_RATE * (change - now[2 + k])
            m.health[s, k] = health[k, s]
        now[DISTANCE] = _distance(switch, switched.applied[s], command[s], expected[s])
        now[PARITY] = sifted.parity[s]

        square = dot(e, e)
        now[CHI2] = min(now[CHI2] + _CHI2_RATE * (square - now[CHI2]), CEILING * limit[CHI2])
        now[CUSUM] = 0.0
        for j in range(ny):
            for k in range(2):
                total = m.sums[s, k, j] + (1 - 2 * k) * e[j] - _SLACK
                # Once the residual is back within its slack, the sum has no reason to stay.
                if total < m.sums[s, k, j] and total > limit[CUSUM] / 2:
                    total *= 1 - _POWER_RATE
                m.sums[s, k, j] = clip(total, 0.0, CEILING * limit[CUSUM])
                now[CUSUM] = max(now[CUSUM], m.sums[s, k, j])

        # The log-likelihood ratio of "the readings lack the watermark", at the present noise level.
        m.power[s] = min(m.power[s] + _POWER_RATE * (square / ny - m.power[s]), limit[CHI2])
        lacking = dot(e, signature) - dot(signature, signature) / 2
        total = now[WATERMARK] + lacking / max(1.0, m.power[s], square / ny)
        now[WATERMARK] = clip(total, 0.0, CEILING * limit[WATERMARK])

        # Far from its target, an honest command is further from what is expected of it.
        allowance = max(1.0, observed.activity[s]) if switched.mode[s] else 1.0
        scores = m.scores[s]
        scores[0] = 0.0
        for k in range(DISTANCE):
            scores[0] = max(scores[0], now[k] / limit[k] / allowance)
        for k in range(DISTANCE, PARITY):
            scores[1 + k - DISTANCE] = now[k] / limit[k]
        scores[1] /= allowance
        scores[FUSED] = CEILING if sifted.lying[s] else now[PARITY] / limit[PARITY]
        for k in range(FUSED):
            scores[FUSED] = max(scores[FUSED], scores[k] / thresholds.fused)
