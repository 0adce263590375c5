"""The plot of a design: one panel a channel, since channels share no unit."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ren.explicit import Array
from youla.errors import InputError
from youla.laws.writing import StrPath, write_atomically

if TYPE_CHECKING:
    from youla.model.problem import Problem
    from youla.result import Design, Response

MOST_CHANNELS = 16  # panels for each of d, the outputs, u and its moves
# A panel widens for the other curves and the limits by at most this many ranges of its own curve.
_REACH = 5
_LAWS: tuple[Literal["designed", "base"], ...] = ("designed", "base")
_LIMIT = {"color": "#c1272d", "linewidth": 0.9}
_STYLES: dict[str, dict[str, Any]] = {
    "disturbance": {"color": "0.2", "linewidth": 1.0},
    "designed": {"color": "#0072b2", "linewidth": 1.4, "zorder": 4, "label": "designed law"},
    "base": {"color": "#e69f00", "linewidth": 1.0, "zorder": 3, "label": "base controller"},
    "none": {"color": "0.65", "linewidth": 1.0, "zorder": 2, "label": "open loop"},
    "reference": {"color": "0.1", "linewidth": 0.9, "zorder": 1.9, "label": "reference"},
    "output limit": {**_LIMIT, "linestyle": "-.", "label": "output limit"},
    "input limit": {**_LIMIT, "linestyle": "--", "label": "input limit"},
    "rate limit": {**_LIMIT, "linestyle": ":", "label": "rate limit"},
}


@dataclass(frozen=True, eq=False)
class _Panel:
    """One channel. Its curves are keyed by style, and the first is the one to keep readable."""

    title: str
    curves: dict[str, Array]
    held: bool = True
    limits: list[float] = field(default_factory=list)
    limit: str = "input limit"


def plot_design(design: "Design", disturbance: Any = None, **scenario: Any) -> Figure:
    """Plot the disturbance, the outputs under each law, and the inputs, all against their limits.

    The arguments are those of `Design.simulate`. The open loop is shown if it is stable and there
    is no reference.
    """
    t, groups = _panels(design, {"disturbance": disturbance, **scenario})
    shown = [group[:MOST_CHANNELS] for group in groups]
    columns = min(4, math.ceil(sum(map(len, shown)) / 6))
    rows = [group[k : k + columns] for group in shown for k in range(0, len(group), columns)]
    figure = Figure((6.5 + 2.7 * columns, 1 + 1.8 * len(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows), columns)
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            axes = figure.add_subplot(grid[i, j], sharex=figure.axes[0] if figure.axes else None)
            _draw(axes, t, panel)
    hidden = sum(map(len, groups)) - len(figure.axes)
    figure.supxlabel("time (s)" + f"; {hidden} more channels are not shown" * bool(hidden), size=10)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    named = [lines[s["label"]] for s in _STYLES.values() if s.get("label") in lines]
    figure.legend(handles=named, loc="outside upper center", ncols=len(named), frameon=False)
    return figure


def save_figure(figure: Figure, path: StrPath) -> None:
    """Write `figure` atomically, in the format that the file's name ends in."""
    kind = Path(path).suffix.lower()[1:]
    if kind not in figure.canvas.get_supported_filetypes():
        raise InputError(f"cannot tell a plot format from {path}; end it in .png, .pdf or .svg")
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=120)
    write_atomically(path, image.getvalue())


def _panels(design: "Design", scenario: dict[str, Any]) -> tuple[Array, list[list[_Panel]]]:
    """Return the times, and the panels of d, of the outputs, of u and of its moves."""
    problem, plant = design.problem, design.problem.plant
    runs: dict[str, Response] = {law: design.simulate(**scenario, law=law) for law in _LAWS}
    run, inputs = runs["designed"], {law: response.u for law, response in runs.items()}
    moves = {law: np.diff(u, axis=0, prepend=[problem.u_rest]) for law, u in inputs.items()}
    # Without control nothing follows a reference, so there is nothing to compare with.
    if plant.stable and not problem.nr:
        runs["none"] = design.simulate(**scenario, law="none")
    at_inputs = np.array_equal(plant.B1, plant.B2)
    sources = [f"on {plant.inputs[k]}" if at_inputs else f"d[{k}]" for k in range(plant.nd)]
    return run.t, [
        [
            _Panel(f"disturbance {name}", {"disturbance": run.d[:, k]})
            for k, name in enumerate(sources)
            if problem.disturbed or run.d.any()
        ],
        _outputs(problem, runs),
        [
            _Panel(f"input {name}", _channel(inputs, k), limits=_ends(problem.u_limits, k))
            for k, name in enumerate(plant.inputs)
        ],
        [
            _Panel(
                f"move of {name} in one sample",
                _channel(moves, k),
                limits=_ends(problem.du_limits, k),
                limit="rate limit",
            )
            for k, name in enumerate(plant.inputs)
            if problem.rate_limited[k]
        ],
    ]


def _outputs(problem: "Problem", runs: Mapping[str, "Response"]) -> list[_Panel]:
    """Return each y that is tracked or limited, in the user's units, and then the rest of z."""
    plant, tracked = problem.plant, problem.tracked.tolist()
    y, z = ({law: getattr(run, name) for law, run in runs.items()} for name in "yz")
    shown = tracked + [k for k in np.flatnonzero(problem.y_limited) if k not in tracked]
    panels = []
    for k in shown:
        curves = _channel(y, k)
        if k in tracked:
            curves["reference"] = runs["designed"].r[:, tracked.index(k)]
        limits = _ends(problem.y_limits, k)
        panels.append(_Panel(f"output {plant.measured[k]}", curves, False, limits, "output limit"))
    names = {plant.measured[k] for k in shown}
    # Beside absolute values, a deviation must say that it is one.
    suffix = ", less its steady value" * bool(problem.nr or (shown and problem.y_rest.any()))
    return panels + [
        _Panel(f"output {name}{suffix}", _channel(z, k), held=False)
        for k, name in enumerate(plant.performance)
        if name not in names
    ]


def _channel(signals: Mapping[str, Array], k: int) -> dict[str, Array]:
    return {law: values[:, k] for law, values in signals.items()}


def _ends(limits: tuple[Array, Array], k: int) -> list[float]:
    return [end[k] for end in limits if np.isfinite(end[k])]


def _draw(axes: Axes, t: Array, panel: _Panel) -> None:
    # A run that has diverged would overflow matplotlib's arithmetic.
    curves = {style: np.where(np.abs(v) < 1e100, v, np.nan) for style, v in panel.curves.items()}
    for style, values in curves.items():
        held = panel.held or style == "reference"
        axes.plot(t, values, drawstyle="steps-post" if held else "default", **_STYLES[style])
    for limit in panel.limits:
        axes.axhline(limit, **_STYLES[panel.limit])
    axes.margins(x=0)
    own = np.append(next(iter(curves.values())), curves.get("reference", []))
    own = own[np.isfinite(own)]
    bottom, top = axes.get_ylim()
    if own.size and (reach := _REACH * np.ptp(own)):
        axes.set_ylim(max(bottom, own.min() - reach), min(top, own.max() + reach))
    axes.set_title(panel.title, size=10, parse_math=False)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4))
    axes.tick_params(labelsize=8)
    axes.yaxis.get_offset_text().set_fontsize(8)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
