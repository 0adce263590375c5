"""The plot of one attacked run: states, attack, health, alarm and mode."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from attacks.detection.modes import MODES
from attacks.models.attack import ACTUATOR, channel_names
from attacks.trace import Trace
from ren.explicit import Array
from youla.comparison.drawing import LIMIT, REFERENCE, add_legend, new_figure
from youla.report.plot import MOST_CHANNELS

GUARDED, UNGUARDED, ATTACK = "#0072b2", "#999999", "#d55e00"
_OWN: dict[str, Any] = {"color": GUARDED, "linewidth": 1.3, "zorder": 4}
_BARE: dict[str, Any] = {"color": UNGUARDED, "linewidth": 1.1}
_FORGED: dict[str, Any] = {"color": ATTACK, "linewidth": 1.0}
_SHADE: dict[str, Any] = {"color": ATTACK, "alpha": 0.12}


def plot_run(trace: Trace, unguarded: Trace | None = None, detector: str = "fused") -> Figure:
    """Plot the first run until it leaves the safe set, beside the same without a guard."""
    problem, plant = trace.problem, trace.problem.plant
    outputs, inputs = plant.measured[:MOST_CHANNELS], plant.inputs[:MOST_CHANNELS]
    hit = dict.fromkeys((p.point, k) for p in trace.attack.parts for k in p.rows(problem).tolist())
    targets = list(hit)[:MOST_CHANNELS]
    titles = [f"true {name}" for name in outputs] + [f"{name}, as sent" for name in inputs]
    titles += [f"change made at the {p}: {channel_names(problem, p)[k]}" for p, k in targets]
    titles += ["health", f"{detector} score ÷ its threshold", "alarm and mode"]
    figure, panels = new_figure(titles, height=1.15, columns=1)
    figure.suptitle(str(trace.attack), size=11, parse_math=False, wrap=True)
    rest = iter(panels)
    runs = [(trace, _OWN)] + ([(unguarded, _BARE)] if unguarded else [])

    for k, axes in zip(range(len(outputs)), rest, strict=False):
        for run, style in runs:
            _draw(axes, run, run.y[:, k] + problem.y_rest[k], style, "default")
        for asked in np.flatnonzero(problem.tracked == k):
            _draw(axes, trace, trace.reference[:, asked] + problem.y_rest[k], REFERENCE)
        _limits(axes, problem.y_limits, k)
    for k, axes in zip(range(len(inputs)), rest, strict=False):
        _draw(axes, trace, trace.honest[ACTUATOR][:, k] + problem.u_rest[k], _OWN)
        _limits(axes, problem.u_limits, k)
    for (point, k), axes in zip(targets, rest, strict=False):
        change = (trace.attacked[point] - trace.honest[point])[:, k]
        _draw(axes, trace, change, _FORGED)
        _draw(axes, trace, np.where(np.isnan(change), 0, np.nan), _FORGED | {"marker": "x"})
    _decisions(trace, detector, *rest)

    active = trace.attack.active(len(trace.y) + 1)
    for axes in panels:
        for span in np.flatnonzero(np.diff(active, prepend=False, append=False)).reshape(-1, 2):
            axes.axvspan(*span * trace.dt, linewidth=0, **_SHADE)
        axes.set_xlim(0, len(trace.y) * trace.dt)
        axes.tick_params(labelbottom=axes is panels[-1])
    named = [("with the guard", _OWN), *[("without it", _BARE)] * bool(unguarded)]
    named += [("reference", REFERENCE)] * bool(problem.nr)
    add_legend(figure, [*named, ("limit", LIMIT), ("attack", _SHADE | {"linewidth": 8})])
    return figure


def _decisions(trace: Trace, detector: str, health: Axes, score: Axes, mode: Axes) -> None:
    _draw(health, trace, trace.health, _OWN | {"linewidth": 0.8})
    health.set(ylim=(-5, 105), yticks=[0, 50, 100])
    _draw(score, trace, np.clip(trace.scores[detector], 0.03, 300), _OWN | {"linewidth": 0.8})
    score.axhline(1, **LIMIT)
    score.set_yscale("log")
    score.yaxis.set_major_formatter("{x:g}")
    score.minorticks_off()
    _draw(mode, trace, trace.mode, _OWN)
    shown = trace.lasted()
    times, on = np.arange(shown) * trace.dt, trace.alarm[:shown, 0]
    mode.fill_between(
        times, -1, on * 0.6 - 1, step="post", color=LIMIT["color"], linewidth=0, zorder=3
    )
    mode.set_yticks([-0.7, *range(len(MODES))], ["alarm", *MODES])
    mode.set_ylim(-1, len(MODES) - 0.7)


def _draw(
    axes: Axes, trace: Trace, signal: Array, style: dict[str, Any], drawstyle: str = "steps-post"
) -> None:
    values = signal[: trace.lasted() + 1, 0]
    # A run that has diverged would overflow matplotlib's arithmetic.
    values = np.where(np.abs(values) < 1e100, values, np.nan)
    axes.plot(np.arange(len(values)) * trace.dt, values, drawstyle=drawstyle, **style)


def _limits(axes: Axes, limits: tuple[Array, Array], k: int) -> None:
    """Draw the limits that are near enough not to flatten the curves."""
    bottom, top = axes.get_ylim()
    for end in (float(end[k]) for end in limits):
        if bottom - (top - bottom) / 2 <= end <= top + (top - bottom) / 2:
            axes.axhline(end, **LIMIT)
