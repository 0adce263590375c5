"""The HTML report of a comparison."""

from typing import TYPE_CHECKING

from youla.comparison import figures, tables
from youla.comparison.html import render
from youla.comparison.trade import Trade
from youla.simulation.validation import UNSEEN

if TYPE_CHECKING:
    from youla.comparison.result import Comparison


def page(comparison: "Comparison", trades: list[Trade]) -> str:
    drawn = {
        "responses": figures.responses(comparison),
        "inputs": figures.inputs(comparison),
        "time": figures.cost_against_time(comparison),
        "margin": figures.cost_against_margin(comparison, trades),
    }
    return render(
        "report.html",
        title="Controller comparison",
        comparison=comparison,
        heading=tables.heading(comparison),
        overview=tables.overview(comparison),
        notes=tables.notes(comparison),
        cases={case: tables.one_case(comparison, case) for case in comparison.exam.cases},
        limits={
            case: tables.output_limits(comparison, case)
            for case in comparison.exam.cases
            if comparison.limited_outputs
        },
        unseen=UNSEEN,
        trades=trades,
        images=drawn,
    )
