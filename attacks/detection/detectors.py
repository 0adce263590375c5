"""The statistics that are watched, and the scores that they make."""

from typing import NamedTuple

import numpy as np

from attacks.detection.algebra import assign, clip, compiled, dot
from attacks.detection.isolation import Sifted
from attacks.detection.modes import Switch, Switched, allowed
from attacks.detection.observer import Observed, Observer
from ren.explicit import Array

DETECTORS = ("health", "distance", "chi2", "cusum", "watermark", "fused")
STATISTICS = (
    "command's level", "force's level", "command's volatility", "force's volatility",
    "distance", "chi2", "cusum", "watermark", "force", "parity",
)  # fmt: skip
# Health has the first four, the next detectors have one each, and only the fusion has the last two.
DISTANCE, CHI2, CUSUM, WATERMARK, FORCE, PARITY = range(4, 10)
FUSED = DETECTORS.index("fused")

# A statistic with memory stops at this many thresholds, so that it falls soon after an attack.
CEILING = 1.5
_HEALTH_RATE, _CHI2_RATE, _POWER_RATE = 0.25, 0.5, 0.1
_SLACK = 1.0  # of CUSUM, in standard deviations


class Thresholds(NamedTuple):
    """Each of the `statistics` has one for its own detector, and one in the `fused`."""

    statistics: Array
    fused: Array


class Evidence(NamedTuple):
    """`health` is the command's and the force's; `sums` are CUSUM's, upwards and downwards.

    `unheard` is the evidence of a missing watermark beyond its statistic's ceiling, in thresholds.
    """

    statistics: Array
    health: Array
    sums: Array
    power: Array
    unheard: Array
    scores: Array


def at_rest(ny: int, count: int) -> Evidence:
    shapes = [(len(STATISTICS),), (2,), (2, ny), (), (), (len(DETECTORS),)]
    return Evidence(*(np.zeros((count, *shape)) for shape in shapes))


@compiled
def _distance(switch: Switch, last: Array, command: Array, expected: Array) -> float:
    """Return the largest gap between the two, within the limits, as a share of its range."""
    largest = 0.0
    for i in range(len(command)):
        gap = allowed(switch, i, last[i], command[i]) - expected[i]
        share = abs(gap) / (switch.high[i] - switch.low[i])
        largest = max(largest, share if np.isfinite(command[i]) else 1.0)
    return largest


@compiled
def detect(
    thresholds: Thresholds,
    observer: Observer,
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
    (limit, fused), ny = thresholds, observed.residual.shape[1]
    for s in range(len(command)):
        now, e, signature = m.statistics[s], observed.residual[s], observed.signature[s]
        for k in range(2):
            # Once the corrective controller drives, the force is its own, and is not on trial.
            rated = health[0 if switched.mode[s] else k, s]
            change = abs(rated - m.health[s, k]) if t else 0.0
            now[k] += _HEALTH_RATE * (100 - rated - now[k])
            now[2 + k] += _HEALTH_RATE * (change - now[2 + k])
            m.health[s, k] = rated
            if sifted.starting[s]:  # the state that is rated is not yet known
                now[k] = now[2 + k] = 0.0
        now[DISTANCE] = _distance(switch, switched.applied[s], command[s], expected[s])
        now[PARITY] = sifted.parity[s]

        square = dot(e, e)
        now[CHI2] = min(now[CHI2] + _CHI2_RATE * (square - now[CHI2]), CEILING * fused[CHI2])
        pushed = 0.0
        for i in range(len(observer.along)):
            pushed += dot(observer.along[i], e) ** 2
        now[FORCE] = min(now[FORCE] + _CHI2_RATE * (pushed - now[FORCE]), CEILING * fused[FORCE])
        now[CUSUM] = 0.0
        for j in range(ny):
            for k in range(2):
                total = m.sums[s, k, j] + (1 - 2 * k) * e[j] - _SLACK
                # Once the residual is back within its slack, the sum has no reason to stay.
                if total < m.sums[s, k, j] and total > limit[CUSUM]:
                    total *= 1 - _POWER_RATE
                m.sums[s, k, j] = clip(total, 0.0, CEILING * fused[CUSUM])
                now[CUSUM] = max(now[CUSUM], m.sums[s, k, j])

        # The log-likelihood ratio of "the readings lack the watermark", at the present noise level.
        m.power[s] = min(m.power[s] + _POWER_RATE * (square / ny - m.power[s]), limit[CHI2])
        lacking = dot(e, signature) - dot(signature, signature) / 2
        total = now[WATERMARK] + lacking / max(1.0, m.power[s], square / ny)
        now[WATERMARK] = clip(total, 0.0, CEILING * fused[WATERMARK])
        m.unheard[s] += max(total - now[WATERMARK], 0.0) / limit[WATERMARK]
        m.unheard[s] *= now[WATERMARK] > limit[WATERMARK]

        # Out of the loop and far from its target, an honest controller strays further.
        allowance = 1 + observed.activity[s] if switched.mode[s] else 1.0
        scores = m.scores[s]
        assign(scores, scores, 0)
        scores[FUSED] = CEILING * (sifted.lying[s] or sifted.lost[s])
        for k in range(len(now)):
            value = now[k] / allowance if k <= DISTANCE else now[k]
            scores[FUSED] = max(scores[FUSED], value / fused[k])
            if k < FORCE:
                row = max(1 + k - DISTANCE, 0)
                scores[row] = max(scores[row], value / limit[k])
