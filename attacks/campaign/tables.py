"""A campaign in tables and words, for the terminal and for the report."""

from typing import TYPE_CHECKING

import numpy as np

from attacks.campaign.defences import GUARD, PERFECT, UNGUARDED
from attacks.campaign.outcome import GRACE, middle
from youla.comparison.layout import Table, percentage, terminal

if TYPE_CHECKING:
    from attacks.campaign.result import Campaign


def text(campaign: "Campaign") -> str:
    blocks = {
        "Failed runs": failures(campaign),
        "The guard's failures over each other's": ratios(campaign),
        "Missed attacks, and the median delay in samples": detection(campaign),
        "After the attack, with the guard": recovery(campaign),
    }
    return f"{heading(campaign)}\n\n{terminal(blocks, notes(campaign))}"


def heading(campaign: "Campaign") -> str:
    return (
        f"{len(campaign.attacks)} attack{'s' * (len(campaign.attacks) > 1)}, each on the same "
        f"{campaign.runs} scenarios of normal operation (seed {campaign.seed}; ± is a 95% interval)"
    )


def failures(campaign: "Campaign") -> Table:
    points = _columns(campaign)
    found = {
        name: [campaign.failures(name, p) for p in points.values()] for name in campaign.outcomes
    }
    found["under all of these"] = [campaign.hopeless(point) for point in points.values()]
    rows = [[name, *(each.brief(percent=True) for each in row)] for name, row in found.items()]
    return [["", *points], *rows]


def ratios(campaign: "Campaign") -> Table:
    points = _columns(campaign)
    return [["", *points]] + [
        [f"÷ {name}", *(campaign.failure_ratio(GUARD, name, p).brief() for p in points.values())]
        for name in campaign.outcomes
        if name != GUARD
    ]


def detection(campaign: "Campaign") -> Table:
    points = _columns(campaign)
    table = [["", *points, *(f"delay: {point}" for point in campaign.points)]]
    for name in campaign.detectors:
        missed = [campaign.misses(name, point).brief(percent=True) for point in points.values()]
        delays = [number(middle(campaign.delays(name, point))) for point in campaign.points]
        table.append([name, *missed, *delays])
    return table


def recovery(campaign: "Campaign") -> Table:
    medians = {
        "alarm lingers": "lingering",
        "switches": "switches",
        "health before": "health_before",
        "after": "health_after",
        "then, unattacked": "health_unattacked",
    }
    table = [["", "stopped", "handed back", *medians]]
    for point in campaign.points:
        outcomes = [campaign.outcomes[GUARD][k] for k in campaign.at(point)]
        stopped, back, *rest = (
            np.concatenate([getattr(outcome, key) for outcome in outcomes])
            for key in ("stopped", "handed_back", *medians.values())
        )
        shares = [percentage(stopped.mean()), percentage(back.mean())]
        table.append([point, *shares, *(number(middle(values)) for values in rest)])
    return table


def each_attack(campaign: "Campaign", point: str) -> Table:
    """One row an attack: how the guard saw it, and each defence's failures."""
    table = [["", "seen", "delay", *campaign.outcomes]]
    for k in campaign.at(point):
        own = campaign.outcomes[GUARD][k]
        seen = [percentage(own.detected.mean()), number(middle(own.delay))]
        failed = [percentage(each[k].failed.mean()) for each in campaign.outcomes.values()]
        table.append([campaign.attacks[k].what, *seen, *failed])
    return table


def notes(campaign: "Campaign") -> list[str]:
    own = campaign.outcomes[GUARD]
    unseen = [k for k, outcome in enumerate(own) if outcome.detected.mean() < 0.5]
    lost = [k for k, outcome in enumerate(own) if outcome.failed.mean() > 0.5]
    hopeless = [
        k for k in lost if all(each[k].failed.mean() > 0.5 for each in campaign.outcomes.values())
    ]
    lists = {
        "Unseen in most runs, and most then fail": [k for k in unseen if k in lost],
        "Unseen in most runs, but mostly survived": [k for k in unseen if k not in lost],
        "Most runs fail under every defence": hopeless,
        "Most runs fail with the guard, but not under every defence": sorted({*lost} - {*hopeless}),
        "The guard loses at least a tenth of the runs more than no guard does": [
            k
            for k, bare in enumerate(campaign.outcomes[UNGUARDED])
            if own[k].failed.sum() - bare.failed.sum() >= 0.1 * campaign.runs
        ],
    }
    return [
        "A run fails if the plant leaves its safe set, or the guard stops it. Over all points, "
        f"each point counts equally. Every defence but {UNGUARDED!r} is the guard's supervisor: "
        f"with another corrective controller, or for {PERFECT!r} told when the attack acts.",
        f"An attack is missed if no alarm comes within {GRACE} samples of its end, and before the "
        "plant leaves the safe set. A miss counts as an infinite delay.",
        *(f"{title}: {_named(campaign, which)}." for title, which in lists.items() if which),
    ]


def number(value: float) -> str:
    """Return a count or a health in whole numbers."""
    return "–" if np.isnan(value) else "∞" if np.isinf(value) else f"{value:.0f}"


def _named(campaign: "Campaign", which: list[int]) -> str:
    """Name attacks, with the sizes of one kind, point and channel together."""
    sizes: dict[str, list[str]] = {}
    for attack in (campaign.attacks[k] for k in which):
        sizes.setdefault(f"{attack.family} at the {attack.point}", []).append(attack.sizes)
    return "; ".join(name + f" [{', '.join(each)}]" * any(each) for name, each in sizes.items())


def _columns(campaign: "Campaign") -> dict[str, str | None]:
    columns: dict[str, str | None] = {point: point for point in campaign.points}
    return columns | {"all points": None} if len(columns) > 1 else columns
