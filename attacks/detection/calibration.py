"""Thresholds for a rate of false alarms, from the peaks of attack-free runs."""

import numpy as np
from scipy.stats import nbinom

from attacks.detection.detectors import DISTANCE, FORCE, STATISTICS, Thresholds
from ren.explicit import Array

BLOCK = 25  # samples that give one peak. An alarm that spans two blocks counts twice.
# Runs long enough for this many alarms at the requested rate must stay under it, but for this risk.
_JUDGED, _RISK = 100, 0.005
# The runs only watch, but a real false alarm switches modes twice, which can set off another.
_ECHOES = 1.5
# How the fusion's alarms are shared. The force has most: it must tell pushes from attacks.
_SHARES = (0.01, 0.01, 0.01, 0.01, 0.05, 0.05, 0.1, 0.03, 0.65, 0.08)
# The least thresholds, for a statistic that normal operation leaves at zero. A distance under a
# thousandth of the input's range may be round-off in single precision.
_FLOORS = np.where(np.arange(len(STATISTICS)) == DISTANCE, 1e-3, 1.0)

UNSET = Thresholds(*np.full((2, len(STATISTICS)), np.inf))


def allowed_alarms(expected: float) -> int:
    """Return how many peaks may pass a threshold, where the requested rate would give `expected`.

    With k peaks above it, the number of alarms in fresh runs is negative binomial.
    """
    counts = np.arange(int(expected) + 1)
    risks = nbinom.sf(_JUDGED, counts + 1, expected / (expected + _JUDGED))
    return int(counts[risks <= _RISK].max(initial=0))


def calibrate(peaks: Array, expected: float) -> tuple[Thresholds, Array]:
    """Return thresholds for `peaks` of shape (block, statistic), and each detector's alarms."""
    allowed = allowed_alarms(expected / _ECHOES)
    alone = np.maximum(_passed_by(peaks, allowed), _FLOORS)
    # A share of the alarms is too few to place a threshold by counting, so the tails are extended.
    placed = [
        _extended(own, part * (allowed + 1)) for own, part in zip(peaks.T, _SHARES, strict=True)
    ]
    fused = np.maximum(placed, _FLOORS)
    for limits, group in ((alone, slice(DISTANCE)), (fused, slice(None))):
        factor = _passed_by((peaks / limits)[:, group].max(axis=1), allowed)
        limits[group] = np.maximum(limits * factor, _FLOORS)[group]
    over = peaks > alone
    alarms = over[:, :DISTANCE].any(axis=1), over[:, DISTANCE:FORCE], (peaks > fused).any(axis=1)
    return Thresholds(alone, fused), np.column_stack(alarms).sum(axis=0)


def _passed_by(peaks: Array, count: int) -> Array:
    """Return the level that `count` peaks pass. A tie with it passes on no processor."""
    return np.sort(peaks, axis=0)[max(len(peaks) - 1 - count, 0)] * (1 + 1e-6)


def _extended(peaks: Array, count: float) -> float:
    """Return the level that `count` peaks would pass, if the largest fall off exponentially."""
    tail = np.sort(peaks)[-max(50, int(10 * count)) :]
    return float(tail[0] + (tail - tail[0]).mean() * np.log(len(tail) / count))
