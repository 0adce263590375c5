"""The HTML report of a campaign, with its figures."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from attacks.campaign import tables
from attacks.campaign.defences import GUARD, PERFECT, UNGUARDED
from youla.comparison.drawing import COLOURS, SPARE_COLOURS, add_legend, new_figure
from youla.comparison.entry import OURS
from youla.comparison.html import Section, render

if TYPE_CHECKING:
    from attacks.campaign.result import Campaign

_COLOURS = {**COLOURS, GUARD: COLOURS[OURS], PERFECT: "#56b4e9", UNGUARDED: "#000000"}
_SEEN: dict[str, Any] = {"color": "#c1272d", "linestyle": ":", "marker": "x", "zorder": 6}


def page(campaign: "Campaign") -> str:
    sections = [
        Section(
            "Failed runs",
            "The share of runs that failed under each defence, at each point.",
            tables.failures(campaign),
            _by_point(campaign),
        ),
        Section(
            "The guard against the others",
            "The guard's failures over each other's, paired by scenario. Below 1 is better.",
            tables.ratios(campaign),
        ),
        Section(
            "Detection",
            "The share of runs that each detector missed, and its median delay in samples, while "
            "the supervisor only watches.",
            tables.detection(campaign),
        ),
        Section(
            "After the attack",
            "With the guard: shares of runs, and then medians. The alarm lingers for so many "
            "samples after the attack, and the health after is from the last handback on, "
            "beside that of the same samples without an attack.",
            tables.recovery(campaign),
        ),
    ]
    sections += [
        Section(
            f"Attacks at the {point}",
            "How often the guard saw each attack, its median delay in samples, and the share of "
            "runs that failed under each defence.",
            tables.each_attack(campaign, point),
            _by_size(campaign, point),
        )
        for point in campaign.points
    ]
    words = {"heading": f"{tables.heading(campaign)}.", "notes": tables.notes(campaign)}
    return render("sections.html", title="Attack campaign", sections=sections, **words)


def _by_point(campaign: "Campaign") -> Figure:
    figure, (axes,) = new_figure([""], "attack point", 2.6)
    styles, places = _styles(campaign), np.arange(len(campaign.points))
    width = 0.8 / len(styles)
    for k, (name, style) in enumerate(styles):
        found = [campaign.failures(name, point) for point in campaign.points]
        values, errors = 100 * np.array([(each.value, each.error) for each in found]).T
        middles = places - 0.4 + (k + 0.5) * width
        axes.bar(middles, values, width, yerr=errors, color=style["color"], ecolor="0.5", zorder=3)
    axes.set_xticks(places, campaign.points, size=10)
    axes.set(ylabel="failed runs (%)", ylim=(0, None))
    add_legend(figure, [(name, {"color": s["color"], "linewidth": 6}) for name, s in styles])
    return figure


def _by_size(campaign: "Campaign", point: str) -> Figure:
    families: dict[str, list[int]] = {}
    for k in campaign.at(point):
        families.setdefault(campaign.attacks[k].family, []).append(k)
    figure, panels = new_figure(list(families), "size", 1.6, columns=min(len(families), 4))
    for axes, members in zip(panels, families.values(), strict=True):
        for name, style in _styles(campaign):
            axes.plot([100 * campaign.outcomes[name][k].failed.mean() for k in members], **style)
        axes.plot([100 * campaign.outcomes[GUARD][k].detected.mean() for k in members], **_SEEN)
        axes.set_xticks(range(len(members)), [campaign.attacks[k].sizes for k in members])
        axes.set(xlim=(-0.3, len(members) - 0.7), ylim=(-6, 106), yticks=[0, 50, 100])
    figure.supylabel("failed runs (%)", size=10)
    add_legend(figure, [*_styles(campaign), ("seen by the guard", _SEEN)])
    return figure


def _styles(campaign: "Campaign") -> list[tuple[str, dict[str, Any]]]:
    spare = cycle(SPARE_COLOURS[1:])
    return [
        (
            name,
            {
                "color": _COLOURS.get(name) or next(spare),
                "linewidth": 2.0 if name == GUARD else 1.0,
                "marker": "o",
                "markersize": 4 if name == GUARD else 2.5,
                "zorder": 5 if name == GUARD else 3,
            },
        )
        for name in campaign.outcomes
    ]
