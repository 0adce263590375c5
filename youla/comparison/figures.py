"""The report's figures. An entry keeps its colour in all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ren.explicit import Array
from youla.baselines.mpc_tuning import MPC
from youla.comparison.drawing import (
    COLOURS,
    LIMIT,
    REFERENCE,
    SPARE_COLOURS,
    add_legend,
    new_figure,
)
from youla.comparison.entry import OURS
from youla.comparison.trade import Trade
from youla.model.scenarios import Run
from youla.report.plot import MOST_CHANNELS

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

_HOLLOW: dict[str, Any] = {"markerfacecolor": "white"}


@dataclass(frozen=True, eq=False)
class _Channel:
    """One panel: a curve for each entry, and what the curves should follow or stay within."""

    title: str
    curves: dict[str, Array]
    limits: list[float] = field(default_factory=list)
    reference: Array | None = None


def responses(comparison: "Comparison") -> Figure:
    """Plot the disturbance and the outputs in one unseen scenario."""
    problem, channels = comparison.design.problem, _outputs(comparison)[:MOST_CHANNELS]
    figure, panels = new_figure(["disturbance"] * problem.disturbed + [c.title for c in channels])
    if problem.disturbed:
        top, d = panels.pop(0), comparison.timed.d[:, :, 0]
        top.plot(_times(comparison), d, color="0.2", linewidth=1.0, drawstyle="steps-post")
        top.margins(x=0)
    for axes, channel in zip(panels, channels, strict=True):
        _draw(axes, comparison, channel, "default")
    guides = [("reference", REFERENCE)] * bool(problem.nr)
    guides += [("output limit", LIMIT)] * bool(problem.y_limited.any())
    add_legend(figure, _styles(comparison) + guides)
    return figure


def inputs(comparison: "Comparison") -> Figure:
    """Plot what the plant received in that scenario, and its moves, against the limits."""
    problem = comparison.design.problem
    u = _curves(comparison, lambda run: run.u + problem.u_rest[:, None])
    moves = _curves(comparison, lambda run: np.diff(run.u, axis=0, prepend=0))
    channels = []
    for k, name in enumerate(problem.plant.inputs[:MOST_CHANNELS]):
        channels.append(_Channel(f"input {name}", u[k], _ends(problem.u_limits, k)))
        if ends := _ends(problem.du_limits, k):
            channels.append(_Channel(f"move of {name} in one sample", moves[k], ends))
    figure, panels = new_figure([channel.title for channel in channels])
    for axes, channel in zip(panels, channels, strict=True):
        _draw(axes, comparison, channel, "steps-post")
    limited = any(channel.limits for channel in channels)
    add_legend(figure, _styles(comparison) + [("input limit", LIMIT)] * limited)
    return figure


def cost_against_time(comparison: "Comparison") -> Figure:
    """Plot each entry's unseen cost at its median step time, with a line to its worst.

    The marker is hollow for an entry that breaks the output limits more than the rival.
    """
    figure, (axes,) = new_figure([""], "step time from Python (µs): median ●, worst |", 3.6)
    values, named = [], _styles(comparison)
    for name, style in _styles(comparison):
        cost, time = comparison.cost(name), comparison.entries[name].step_time
        if np.isfinite([cost.value, cost.error, time.median]).all():
            span = [1e6 * time.median, 1e6 * time.worst]
            axes.plot(span, [cost.value] * 2, marker="|", markevery=[1], markersize=9, **style)
            face = _HOLLOW if comparison.breaks_more(name) else {}
            axes.errorbar(span[0], cost.value, cost.error, marker="o", **style, **face)
            values.append(cost.value)
    axes.set(xscale="log", ylabel="unseen cost")
    if values and 0 < 20 * min(values) < max(values):
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    if any(map(comparison.breaks_more, comparison.entries)):
        hollow = {"color": "0.3", "marker": "o", "linestyle": "", **_HOLLOW}
        named.append(("breaks output limits more", hollow))
    add_legend(figure, named)
    return figure


def cost_against_margin(comparison: "Comparison", trades: list[Trade]) -> Figure:
    """Plot one curve for each proved delay. A refused margin is a cross along the top."""
    figure, (axes,) = new_figure([""], "proved gain error (±%)", 3.6)
    named: list[tuple[str, dict[str, Any]]] = []
    by_delay = groupby(trades, key=lambda found: found.margin.delay_error)
    for k, ((delay, group), colour) in enumerate(
        zip(by_delay, cycle(("#0072b2", *SPARE_COLOURS[1:])))
    ):
        errors, costs, bars = np.array(
            [(100 * t.margin.model_error, t.cost.value, t.cost.error) for t in group]
        ).T
        style: dict[str, Any] = {"color": colour, "marker": "o"}
        axes.errorbar(errors, costs, bars, capsize=3, **style)
        refused = errors[np.isnan(costs)]
        height = np.full(len(refused), 0.96 - 0.05 * k)
        axes.plot(refused, height, "x", color=colour, transform=axes.get_xaxis_transform())
        named.append((f"proved delay: {delay} sample{'s' * (delay != 1)}", style))
    if any(found.refusal for found in trades):
        named.append(("refused", {"color": "0.3", "marker": "x", "linestyle": ""}))
    if np.isfinite(mpc := comparison.cost(MPC).value):
        named.append((f"{MPC}, as tuned above", {"color": COLOURS[MPC], "linestyle": "--"}))
        axes.axhline(mpc, **named[-1][1])
    axes.set_xlim(0, 110 * max(found.margin.model_error for found in trades) + 1)
    axes.set_ylabel("unseen cost, exact plant")
    axes.margins(y=0.2)
    add_legend(figure, named)
    return figure


def _outputs(comparison: "Comparison") -> list[_Channel]:
    """Return the tracked and the limited outputs in the user's units, and then every other z."""
    problem, plant = comparison.design.problem, comparison.design.problem.plant
    y = _curves(comparison, lambda run: run.y + problem.y_rest[:, None])
    z = _curves(comparison, lambda run: problem.errors(run.z, run.r)[0])
    asked = comparison.timed.r[:, :, 0] + problem.y_rest[problem.tracked]
    references = dict(zip(problem.tracked.tolist(), asked.T, strict=True))
    shown = list(dict.fromkeys([*references, *comparison.limited_outputs.values()]))
    names = {plant.measured[k] for k in shown}
    return [
        _Channel(f"output {plant.measured[k]}", y[k], _ends(problem.y_limits, k), references.get(k))
        for k in shown
    ] + [
        _Channel(f"deviation of {name}", z[k])
        for k, name in enumerate(plant.performance)
        if name not in names
    ]


def _curves(comparison: "Comparison", signal: Callable[[Run], Array]) -> list[dict[str, Array]]:
    """Return each channel of a signal in the first timed scenario, by entry."""
    with np.errstate(all="ignore"):
        found = {name: signal(e.run)[:, :, 0].T for name, e in comparison.entries.items() if e.run}
    return [dict(zip(found, each, strict=True)) for each in zip(*found.values(), strict=True)]


def _ends(limits: tuple[Array, Array], k: int) -> list[float]:
    return [float(end[k]) for end in limits if np.isfinite(end[k])]


def _styles(comparison: "Comparison") -> list[tuple[str, dict[str, Any]]]:
    spare = cycle(SPARE_COLOURS)
    return [
        (
            name,
            {
                "color": COLOURS.get(name) or next(spare),
                "linewidth": 1.6 if name in (OURS, MPC) else 0.9,
                "zorder": {OURS: 5, MPC: 4}.get(name, 3),
            },
        )
        for name, entry in comparison.entries.items()
        if entry.run
    ]


def _times(comparison: "Comparison") -> Array:
    return np.arange(comparison.timed.length) * comparison.design.controller.dt


def _draw(axes: Axes, comparison: "Comparison", channel: _Channel, drawstyle: str) -> None:
    # A run that has diverged would overflow matplotlib's arithmetic, and flatten the others.
    curves = {name: np.where(np.abs(v) < 1e100, v, np.nan) for name, v in channel.curves.items()}
    for name, style in _styles(comparison):
        axes.plot(_times(comparison), curves[name], drawstyle=drawstyle, **style)
    for end in channel.limits:
        axes.axhline(end, **LIMIT)
    own = curves[OURS][np.isfinite(curves[OURS])]
    if channel.reference is not None:
        axes.plot(_times(comparison), channel.reference, drawstyle="steps-post", **REFERENCE)
        # The reference stays in view, even if the design does not follow it.
        own = channel.reference if np.ptp(channel.reference) else own
    if own.size and (reach := 2 * np.ptp(own)):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, own.min() - reach), min(top, own.max() + reach))
    axes.set_xlim(0, _times(comparison)[-1])
