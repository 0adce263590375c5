"""An HTML report: one file, with no script and nothing to fetch."""

import base64
import io
import warnings
from dataclasses import dataclass
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from youla.comparison.layout import Table

# Text stays text, so that the browser's fonts draw names in any script. The salt fixes the ids.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "youla", "text.usetex": False}


@dataclass(frozen=True, eq=False)
class Section:
    """Part of the template "sections.html". Its `words` also describe its figure."""

    title: str
    words: str
    table: Table | None = None
    figure: Figure | None = None


def render(template: str, **values: Any) -> str:
    """Fill in a template, with all text escaped. The filter `image` embeds a figure."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("youla.comparison"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["image"] = _image
    return environment.get_template(template).render(**values)


def _image(figure: Figure) -> str:
    """Return a data address. As an image, an SVG shares no ids or styles with the page."""
    file = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context(_SVG):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
