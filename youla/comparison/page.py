"""The HTML report: one file, with no script and nothing to fetch."""

import base64
import io
import warnings
from typing import TYPE_CHECKING

import jinja2
import matplotlib
from matplotlib.figure import Figure

from youla.comparison import figures, tables
from youla.comparison.trade import Trade
from youla.simulation.validation import UNSEEN

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

# Text stays text, so that the browser's fonts draw names in any script. The salt fixes the ids.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "youla", "text.usetex": False}


def page(comparison: "Comparison", trades: list[Trade]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("youla.comparison"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    with matplotlib.rc_context(_SVG):  # type: ignore[arg-type]
        images = {
            "responses": _image(figures.responses(comparison)),
            "inputs": _image(figures.inputs(comparison)),
            "time": _image(figures.cost_against_time(comparison)),
            "margin": _image(figures.cost_against_margin(comparison, trades)),
        }
    return environment.get_template("report.html").render(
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
        images=images,
    )


def _image(figure: Figure) -> str:
    """Return a data address. As an image, an SVG shares no ids or styles with the page."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
