"""The tables that guard.py prints."""

import numpy as np
from harness import head, mark, row
from scipy.stats import chi2

from attacks.campaign import tables
from attacks.campaign.defences import GUARD
from attacks.campaign.outcome import middle
from attacks.campaign.tables import number
from youla.baselines.lqg import OBSERVER
from youla.comparison.estimates import Estimate
from youla.comparison.layout import percentage

FUSED = "fused"


def of_campaign(campaign):
    """Return the campaign's tables by title, its verdicts and its notes."""
    to_observer = (
        campaign.failure_ratio(GUARD, OBSERVER) if OBSERVER in campaign.outcomes else Estimate()
    )
    to_cusum = campaign.miss_ratio(FUSED, "cusum")
    ratios = {f"Failures ÷ those of {OBSERVER}": to_observer, "Fused misses ÷ CUSUM's": to_cusum}
    verdicts = [f"{what} (≤ 0.5): {r.brief()} {mark(r.value <= 0.5)}" for what, r in ratios.items()]
    blocks = {
        f"Failed runs: {tables.heading(campaign)}": tables.failures(campaign),
        "The guard's failures over each other's": tables.ratios(campaign),
        "Missed attacks, and the median delay in samples": tables.detection(campaign),
        "Fused against the best single detector, by median delay": _against_best(campaign),
        "What health adds to the plain distance: shares of runs": _health(campaign),
        "After the campaign's attacks (medians; times in samples)": tables.recovery(campaign),
    }
    return {"blocks": blocks, "notes": verdicts + tables.notes(campaign)[2:]}


def _against_best(campaign):
    table = [
        [
            "point",
            "best single",
            "its delay",
            "fused (≤ 1 more)",
            "attacks where fused is within 1 of their own best",
        ]
    ]
    singles = [name for name in campaign.detectors if name != FUSED]
    for point in campaign.points:
        delays = {name: middle(campaign.delays(name, point)) for name in campaign.detectors}
        best = min(singles, key=lambda name: (delays[name], campaign.misses(name, point).value))
        each = [
            {n: middle(d) for n, d in campaign.watched[k].delays.items()}
            for k in campaign.at(point)
        ]
        close = sum(own[FUSED] <= min(own[name] for name in singles) + 1 for own in each)
        met = np.isfinite(delays[FUSED]) and delays[FUSED] <= delays[best] + 1
        fused = f"{number(delays[FUSED])} {mark(met)}"
        table.append([point, best, number(delays[best]), fused, f"{close} of {len(each)}"])
    return table


def _health(campaign):
    table = [
        [
            "point",
            "only health sees",
            "only distance sees",
            "both, health first",
            "both, distance first",
            "no detector but health sees",
        ]
    ]
    others = [name for name in campaign.detectors if name not in ("health", FUSED)]
    for point in campaign.points:
        health, distance = (campaign.delays(name, point) for name in ("health", "distance"))
        seen, plain = np.isfinite(health), np.isfinite(distance)
        rest = np.isfinite([campaign.delays(name, point) for name in others]).any(axis=0)
        first = [seen & plain & order for order in (health < distance, distance < health)]
        flags = seen & ~plain, plain & ~seen, *first, seen & ~rest
        table.append([point, *(percentage(each.mean()) for each in flags)])
    return table


def show(found):
    _false_alarms(found["false alarms"])
    _detection(found["named attacks"])
    _survival(found["named attacks"])
    _recovery(found["named attacks"])
    for title, table in found["campaign"]["tables"]["blocks"].items():
        _table(title, table)
    print("".join(f"\n- {note}" for note in found["campaign"]["tables"]["notes"]))
    _stealth(found["stealth"], found["false alarms"])
    _on_off(found["on-off"])
    times = ", ".join(f"{kind} {value:.1f} µs" for kind, value in found["step"].items())
    print(f"\nOne step of the supervisor from Python: {times}.")
    print("\nCPU seconds: " + ", ".join(f"{k} {v:.0f}" for k, v in found["seconds"].items()))


def _table(title, table):
    head(title, *table[0])
    for cells in table[1:]:
        row(*cells)


def _false_alarms(found):
    hours = found["hours"]
    title = f"False alarms in {hours:.0f} hours, in which {found['left']} runs left the safe set"
    head(title, "detector", "alarms", "an hour (≤ 1)")
    for name, levels in found["detectors"].items():
        count = levels[-1]["alarms"]
        low, high = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2])) / 2 / hours
        row(name, str(count), f"{count / hours:.2f} ({low:.2f}–{high:.2f}) {mark(count <= hours)}")


def _detection(found):
    detectors = list(next(iter(found.values()))["detectors"])
    title = "Share detected / median delay in samples (target for fused: ≥ 99%, ≤ 5)"
    head(f"{title}, {next(iter(found.values()))['runs']} runs each", "attack", *detectors)
    for name, each in found.items():
        cells = {
            d: f"{percentage(v['detected'])} / {number(v['delay'])}"
            for d, v in each["detectors"].items()
        }
        if "impulse" in name or "noise" in name:
            fused = each["detectors"][FUSED]
            cells[FUSED] += f" {mark(fused['detected'] >= 0.99 and fused['delay'] <= 5)}"
        row(name, *cells.values())


def _survival(found):
    shown = {name: each["defences"] for name, each in found.items() if len(each["defences"]) > 1}
    head("Runs survived (target for the guard: ≥ 99%)", "", *shown)
    for defence in next(iter(shown.values())):
        cells = []
        for own in (each[defence] for each in shown.values()):
            value, low, high = (100 - 100 * own[k] for k in ("failed", "failed_high", "failed_low"))
            verdict = f" {mark(value >= 99)}" * (defence == GUARD)
            cells.append(f"{value:.1f}% ({low:.1f}–{high:.1f}){verdict}")
        row(defence, *cells)


def _recovery(found):
    columns = (
        "alarm outlasts the attack: median",
        "95th percentile",
        "health before",
        "after handback",
        "then, unattacked",
    )
    head("Recovery with the guard (times in samples)", "attack", "failed", "handed back", *columns)
    for name, each in found.items():
        own = each["defences"][GUARD]
        keys = ("lingering", "lingering_95", "health_before", "health_after", "health_unattacked")
        values = [number(np.nan if own[key] is None else own[key]) for key in keys]
        row(name, percentage(own["failed"]), percentage(own["handed_back"]), *values)


def _stealth(found, quiet):
    title = (
        f"The stealthy attacker's worst damage within {found['seconds']:g} s, in {found['runs']} "
        "scenarios: how far an output is led astray, as a share of its room in the safe set"
    )
    head(title, "detector", "time between false alarms", *found["damage"])
    for name, levels in quiet["detectors"].items():
        for k, level in enumerate(levels):
            between = "over " * (not level["alarms"]) + _duration(
                quiet["hours"] / max(level["alarms"], 1)
            )
            between += " (as built)" * (level is levels[-1])
            damage = [each[name][k] for each in found["damage"].values()]
            row(
                name,
                between,
                *("–" if np.isnan(d) else "fails" if d >= 1 else f"{d:.1%}" for d in damage),
            )


def _duration(hours):
    if hours >= 1.5:
        return f"{hours:.1f} h"
    return f"{60 * hours:.0f} min" if hours >= 1.5 / 60 else f"{3600 * hours:.0f} s"


def _on_off(found):
    columns = (
        "bursts",
        "switches: median",
        "most",
        "shortest handoff",
        "left the safe set",
        "stopped",
    )
    head("An on-off attacker, for one minute", "attack", *columns)
    for each in found:
        counts = [number(each[key]) for key in ("bursts", "median", "most")]
        shortest = f"{each['shortest']:.1f} s" if np.isfinite(each["shortest"]) else "–"
        row(
            each["attack"], *counts, shortest, percentage(each["left"]), percentage(each["stopped"])
        )
