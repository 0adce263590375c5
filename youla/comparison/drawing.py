"""The look that the figures of every report share."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from youla.baselines.suite import NAMES
from youla.comparison.entry import OURS
from youla.synthesis.candidates import LINEAR

COLOURS = dict(
    zip(
        (OURS, LINEAR, *NAMES),
        ("#0072b2", "#56b4e9", "#cc79a7", "#999999", "#009e73", "#e69f00"),
        strict=True,
    )
)
SPARE_COLOURS = ("#000000", "#d55e00", "#6a3d9a", "#8c564b", "#808000")
_WIDTH = 10.0
LIMIT: dict[str, Any] = {"color": "#c1272d", "linewidth": 0.9, "linestyle": "--"}
REFERENCE: dict[str, Any] = {"color": "0.1", "linewidth": 1.2, "linestyle": ":", "zorder": 6}


def new_figure(
    titles: list[str], label: str = "time (s)", height: float = 2.2, columns: int = 0
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a panel for each title, in as many columns as they need unless told."""
    columns = columns or min(3, math.ceil(len(titles) / 4))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((_WIDTH, 0.8 + height * rows), layout="constrained")
    for k, title in enumerate(titles, 1):
        axes = figure.add_subplot(rows, columns, k)
        axes.set_title(title, size=10, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(label, size=10)
    return figure, list(figure.axes)


def add_legend(figure: Figure, named: list[tuple[str, dict[str, Any]]]) -> None:
    """Name each line style, beside the panels."""
    handles = [Line2D([], [], label="entry", **style) for _, style in named]
    legend = figure.legend(handles=handles, loc="outside right upper", frameon=False, fontsize=9)
    # Set afterwards, since matplotlib hides a label that starts with _ and typesets one with $.
    for label, (name, _) in zip(legend.get_texts(), named, strict=True):
        label.set(text=name if len(name) <= 32 else f"…{name[-31:]}", parse_math=False)
