"""A report's three files: JSON, CSV and HTML."""

import json
from pathlib import Path
from typing import Any

from youla.comparison.estimates import Estimate
from youla.laws.writing import StrPath, write_atomically
from youla.report.summary import plain


def file_names(stem: str) -> dict[str, str]:
    """Return the name of each kind of file."""
    return {"json": f"{stem}.json", "csv": f"{stem}.csv", "report": f"{stem}.html"}


def write_report(
    folder: StrPath, names: dict[str, str], data: dict[str, Any], csv: str, html: str
) -> dict[str, Path]:
    """Write the files that `file_names` named, and return their paths."""
    text = json.dumps(data, indent=2, allow_nan=False) + "\n"
    paths = {kind: Path(folder, name) for kind, name in names.items()}
    for kind, content in {"json": text, "csv": csv, "report": html}.items():
        write_atomically(paths[kind], content.encode())
    return paths


def inert(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + name


def with_error(key: str, estimate: Estimate) -> dict[str, float | None]:
    """Return an estimate as two entries of a record."""
    return {key: plain(estimate.value), f"{key}_error": plain(estimate.error)}
