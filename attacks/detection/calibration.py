"""Thresholds for a rate of false alarms, from the peaks of attack-free runs."""

import numpy as np
from scipy.stats import nbinom

from attacks.detection.detectors import DISTANCE, PARITY, STATISTICS, Thresholds
from ren.explicit import Array

BLOCK = 25  # samples that give one peak. An alarm that spans two blocks counts twice.
# Runs long enough for this many alarms at the requested rate must stay under it, but for this risk.
_JUDGED, _RISK = 100, 0.005
_PARITY_SHARE = 0.1  # of the fused detector's alarms
# The least thresholds, for a statistic that normal operation leaves at zero. A distance under a
# hundredth of the input's range may be round-off on another processor.
_FLOORS = np.where(np.arange(len(STATISTICS)) == DISTANCE, 0.01, 1.0)

UNSET = Thresholds(np.full(len(STATISTICS), np.inf), 1.0)


def allowed_alarms(expected: float) -> int:
    """Return how many peaks may pass a threshold, where the requested rate would give `expected`.

    With k peaks above it, the number of alarms in fresh runs is negative binomial.
    """
    counts = np.arange(int(expected) + 1)
    risks = nbinom.sf(_JUDGED, counts + 1, expected / (expected + _JUDGED))
    return int(counts[risks <= _RISK].max(initial=0))


def calibrate(peaks: Array, expected: float) -> tuple[Thresholds, Array]:
    """Return thresholds for `peaks` of shape (block, statistic), and each detector's alarms."""
    allowed = allowed_alarms(expected)
    limits = np.maximum(_passed_by(peaks, allowed), _FLOORS)
    # Too few peaks may pass the parity's to place it by counting, so its tail is extended.
    limits[PARITY] = max(_extended(peaks[:, PARITY], _PARITY_SHARE * (allowed + 1)), 1.0)
    scores = peaks / limits
    health = max(1.0, _passed_by(scores[:, :DISTANCE].max(axis=1), allowed))
    limits[:DISTANCE] *= health
    scores = peaks / limits
    alone = np.column_stack([scores[:, :DISTANCE].max(axis=1), scores[:, DISTANCE:PARITY]])
    spare = max(allowed - int(np.ceil(_PARITY_SHARE * allowed)), 0)
    fused = float(max(1.0, _passed_by(alone.max(axis=1), spare)))
    together = np.maximum(alone.max(axis=1) / fused, scores[:, PARITY])
    return Thresholds(limits, fused), (np.column_stack([alone, together]) > 1).sum(axis=0)


def _passed_by(peaks: Array, count: int) -> Array:
    """Return the level that `count` peaks pass. A tie with it passes on no processor."""
    return np.sort(peaks, axis=0)[max(len(peaks) - 1 - count, 0)] * (1 + 1e-6)


def _extended(peaks: Array, count: float) -> float:
    """Return the level that `count` peaks would pass, if the largest fall off exponentially."""
    tail = np.sort(peaks)[-max(50, int(10 * count)) :]
    return float(tail[0] + (tail - tail[0]).mean() * np.log(len(tail) / count))
