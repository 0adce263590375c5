"""What became of each run of one attack."""

from dataclasses import dataclass

import numpy as np

from attacks.detection.modes import NOMINAL, STOPPED
from attacks.trace import Trace
from ren.explicit import Array

# An alarm this many samples after the attack still counts, since a force takes time to show.
GRACE = 10


@dataclass(frozen=True, eq=False)
class Outcome:
    """Figures whose last axis is the run. Times are in samples, and NaN stands for "not so".

    Attributes
    ----------
    left, stopped
        Whether the plant left its safe set, and whether the guard stopped it before that.
    reach
        How far the plant got from the start of the attack on, where the safe set's edge is 1.
    delay, delays
        From the start of the attack to the alarm, and to each detector's threshold, by name.
        It is infinite if that came after the attack, after leaving the safe set, or never.
    lingering
        From the end of a detected attack to the end of the last alarm, in runs that did not fail.
    switches
        The number of changes of mode.
    handed_back
        Whether the guard took over, and the run still ended safely under the nominal controller.
    health_before, health_after
        The mean health before the attack, and from the last handback on.
    health_unattacked
        What the last would have been without an attack. Health varies with what normal operation
        asks of the controller, so this is the fair measure of a recovery.
    """

    left: Array
    stopped: Array
    reach: Array
    delay: Array
    delays: dict[str, Array]
    lingering: Array
    switches: Array
    handed_back: Array
    health_before: Array
    health_after: Array
    health_unattacked: Array

    @property
    def failed(self) -> Array:
        return self.left | self.stopped

    @property
    def detected(self) -> Array:
        return np.isfinite(self.delay)


def judge(trace: Trace, unattacked: Trace | None = None) -> Outcome:
    """Reduce the signals of some runs to their figures. `unattacked` are the same, in peace."""
    start, end, safe = trace.attack.start, trace.attack.end, trace.safe
    window = slice(start, end + GRACE)

    def delay(raised: Array) -> Array:
        seen = raised[window] & safe[window]
        return np.where(seen.any(axis=0), seen.argmax(axis=0), np.inf)

    stopped = ((trace.mode == STOPPED) & safe).any(axis=0)
    kept, alarmed = safe[-1] & ~stopped, delay(trace.alarm)
    away = trace.mode != NOMINAL
    handed_back = kept & away.any(axis=0) & ~away[-1]
    times = np.arange(len(safe))[:, None]
    back = handed_back & (times >= _after_last(away))
    return Outcome(
        left=~safe[-1] & ~stopped,
        stopped=stopped,
        reach=trace.damage,
        delay=alarmed,
        delays={name: delay(score > 1) for name, score in trace.scores.items()},
        lingering=np.where(
            kept & np.isfinite(alarmed), np.maximum(_after_last(trace.alarm) - end, 0), np.nan
        ),
        switches=((np.diff(trace.mode, axis=0, prepend=NOMINAL) != 0) & safe).sum(axis=0),
        handed_back=handed_back,
        health_before=_mean(trace.health, times < start),
        health_after=_mean(trace.health, back),
        health_unattacked=_mean(unattacked.health if unattacked else np.nan * trace.health, back),
    )


def middle(values: Array) -> float:
    """Return the median of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, 0.5, method="higher")) if known.size else np.nan


def _after_last(flags: Array) -> Array:
    return np.where(flags.any(axis=0), len(flags) - flags[::-1].argmax(axis=0), 0)


def _mean(values: Array, where: Array) -> Array:
    where = where & np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(where, values, 0).sum(axis=0) / where.sum(axis=0)
