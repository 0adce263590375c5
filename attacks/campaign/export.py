"""A campaign as data: for JSON, and as CSV."""

import csv
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv

from attacks.campaign.defences import GUARD
from attacks.campaign.outcome import Outcome, middle
from attacks.models import Attack
from ren.explicit import Array
from youla.comparison.saving import inert, with_error
from youla.report.summary import plain

if TYPE_CHECKING:
    from attacks.campaign.result import Campaign

ALL = "all"


def data(campaign: "Campaign") -> dict[str, Any]:
    """Return every figure. One that is unknown or infinite is None."""
    points = {**{point: point for point in campaign.points}, ALL: None}
    return {
        "seed": campaign.seed,
        "runs": campaign.runs,
        "dt": campaign.problem.plant.dt,
        "failures": {
            name: {
                key: with_error("share", campaign.failures(name, point))
                | with_error("guard_over_this", campaign.failure_ratio(GUARD, name, point))
                for key, point in points.items()
            }
            for name in campaign.outcomes
        },
        "failed_under_all": {
            key: with_error("share", campaign.hopeless(p)) for key, p in points.items()
        },
        "misses": {
            name: {key: with_error("share", campaign.misses(name, p)) for key, p in points.items()}
            for name in campaign.detectors
        },
        "attacks": [
            {
                **_described(attack),
                "detectors": {
                    name: _detection(d) for name, d in campaign.watched[k].delays.items()
                },
                "defences": {name: figures(each[k]) for name, each in campaign.outcomes.items()},
            }
            for k, attack in enumerate(campaign.attacks)
        ],
    }


def spreadsheet(campaign: "Campaign") -> str:
    """Return one row for each attack and defence. A figure that is unknown or infinite is empty."""
    rows = [
        {**_described(attack), "defence": name, "runs": campaign.runs, **figures(each[k])}
        for k, attack in enumerate(campaign.attacks)
        for name, each in campaign.outcomes.items()
    ]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(rows[0])
    writer.writerows([inert(v) if isinstance(v, str) else v for v in row.values()] for row in rows)
    return file.getvalue()


def figures(outcome: Outcome) -> dict[str, Any]:
    """Return the shares of runs, with the failures' 95% interval, and the medians over runs."""
    low, high = interval(outcome.failed)
    medians = (
        "reach",
        "lingering",
        "switches",
        "health_before",
        "health_after",
        "health_unattacked",
    )
    return {
        "failed": float(outcome.failed.mean()),
        "failed_low": low,
        "failed_high": high,
        **{key: float(getattr(outcome, key).mean()) for key in ("left", "stopped", "handed_back")},
        **_detection(outcome.delay),
        **{key: plain(middle(getattr(outcome, key))) for key in medians},
    }


def interval(flags: Array) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval of the share of independent flags."""
    yes, no = int(flags.sum()), int((~flags).sum())
    low = betaincinv(yes, no + 1, 0.025) if yes else 0.0
    return float(low), float(betaincinv(yes + 1, no, 0.975) if no else 1.0)


def _detection(delays: Array) -> dict[str, Any]:
    return {"detected": float(np.isfinite(delays).mean()), "delay": plain(middle(delays))}


def _described(attack: Attack) -> dict[str, Any]:
    size = attack.parts[0].size if len(attack.parts) == 1 else None
    return {
        "attack": str(attack),
        "kind": attack.kind,
        "point": attack.point,
        "size": size.item() if size is not None and size.size == 1 else None,
        "start": attack.start,
        "end": attack.end,
    }
