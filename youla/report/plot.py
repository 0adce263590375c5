"""The plot of a design: one panel a channel, since channels share no unit."""

import io
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ren.explicit import Array
from youla.errors import InputError
from youla.laws.writing import StrPath, write_atomically

if TYPE_CHECKING:
    from youla.result import Design

MOST_CHANNELS = 16  # panels for each of d, z and u
# A panel widens for the other curves and the limits by at most this many ranges of its own curve.
_REACH = 5
_STYLES: dict[str, dict[str, Any]] = {
    "disturbance": {"color": "0.2", "linewidth": 1.0},
    "designed": {"color": "#0072b2", "linewidth": 1.4, "zorder": 4, "label": "designed law"},
    "base": {"color": "#e69f00", "linewidth": 1.0, "zorder": 3, "label": "base controller"},
    "none": {"color": "0.65", "linewidth": 1.0, "zorder": 2, "label": "open loop"},
    "limit": {"color": "#c1272d", "linewidth": 0.9, "linestyle": "--", "label": "input limit"},
}


@dataclass(frozen=True, eq=False)
class _Panel:
    """One channel. Its curves are keyed by style, and the first is the one to keep readable."""

    title: str
    curves: dict[str, Array]
    held: bool = True
    limits: list[float] = field(default_factory=list)


def plot_design(design: "Design", disturbance: Any = None) -> Figure:
    """Plot the disturbance, z under each law, and the inputs against their limits.

    Without `disturbance`, one unseen scenario is drawn. The open loop is shown if it is stable.
    """
    t, groups = _panels(design, disturbance)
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


def _panels(design: "Design", disturbance: Any) -> tuple[Array, list[list[_Panel]]]:
    """Return the times, and the panels of d, of z and of u."""
    plant, (low, high) = design.problem.plant, design.problem.u_limits
    run = design.simulate(disturbance)
    runs = {"designed": run, "base": design.simulate(disturbance, law="base")}
    z = {law: response.z for law, response in runs.items()}
    if plant.stable:
        z["none"] = design.simulate(disturbance, law="none").z
    at_inputs = np.array_equal(plant.B1, plant.B2)
    sources = [f"on {plant.inputs[k]}" if at_inputs else f"d[{k}]" for k in range(plant.nd)]
    return run.t, [
        [_Panel(f"disturbance {n}", {"disturbance": run.d[:, k]}) for k, n in enumerate(sources)],
        [
            _Panel(f"output {name}", {law: values[:, k] for law, values in z.items()}, held=False)
            for k, name in enumerate(plant.performance)
        ],
        [
            _Panel(
                f"input {name}",
                {law: response.u[:, k] for law, response in runs.items()},
                limits=[limit for limit in (low[k], high[k]) if np.isfinite(limit)],
            )
            for k, name in enumerate(plant.inputs)
        ],
    ]


def _draw(axes: Axes, t: Array, panel: _Panel) -> None:
    # A run that has diverged would overflow matplotlib's arithmetic.
    curves = {style: np.where(np.abs(v) < 1e100, v, np.nan) for style, v in panel.curves.items()}
    for style, values in curves.items():
        axes.plot(t, values, drawstyle="steps-post" if panel.held else "default", **_STYLES[style])
    for limit in panel.limits:
        axes.axhline(limit, **_STYLES["limit"])
    axes.margins(x=0)
    own = next(iter(curves.values()))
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
