"""One attacked run, in words and as data."""

from typing import Any

import numpy as np

from attacks.campaign.outcome import judge
from attacks.detection.modes import MODES
from attacks.trace import Trace
from youla.report.summary import plain


def summary(trace: Trace, unguarded: Trace) -> dict[str, Any]:
    """Return the figures of the first run. Times are in samples, and None if there is none."""
    outcome, mode = judge(trace), trace.mode[: trace.lasted(), 0]
    keys = (
        "reach",
        "delay",
        "lingering",
        "health_before",
        "health_after",
        "stopped",
        "handed_back",
    )
    return {
        "attack": str(trace.attack),
        "start": trace.attack.start,
        "end": trace.attack.end,
        "dt": trace.dt,
        "survived": not outcome.failed[0],
        "left_at": _left_at(trace),
        **{key: plain(getattr(outcome, key)[0]) for key in keys},
        "delays": {name: plain(delay[0]) for name, delay in outcome.delays.items()},
        "switches": [
            {"sample": t, "mode": MODES[mode[t]]}
            for t in np.flatnonzero(np.diff(mode, prepend=0)).tolist()
        ],
        "unguarded": {"left_at": _left_at(unguarded), "reach": plain(unguarded.damage[0])},
    }


def text(found: dict[str, Any]) -> str:
    """Tell what `summary` found."""

    def when(sample: int) -> str:
        return f"{sample * found['dt']:.4g} s"

    def fate(run: dict[str, Any]) -> str:
        if run["left_at"] is not None:
            return f"the plant left its safe set at {when(run['left_at'])}"
        return f"the plant stayed safe, and got {run['reach']:.0%} of the way to the edge"

    alarm = "none in time"
    if found["delay"] is not None:
        alarm = f"{found['delay']:.0f} sample(s) after the start"
        if found["lingering"] is not None:
            alarm += f", until {found['lingering']:.0f} after the end"
    modes = (f"{each['mode']} at {when(each['sample'])}" for each in found["switches"])
    health = {"before the attack": found["health_before"], "after handback": found["health_after"]}
    lines = {
        "attack": f"{found['attack']}, from {when(found['start'])} to {when(found['end'])}",
        "alarm": alarm,
        "mode": ", ".join(modes) or "nominal throughout",
        "health": ", ".join(f"{v:.0f} {key}" for key, v in health.items() if v is not None) or "–",
        "with the guard": "it stopped the plant; then " * found["stopped"] + fate(found),
        "without it": fate(found["unguarded"]),
    }
    return "\n".join(f"{key:<16}{value}" for key, value in lines.items())


def _left_at(trace: Trace) -> int | None:
    return None if trace.safe[-1, 0] else trace.lasted()
