"""A comparison as data: for JSON, and as CSV."""

import csv
import io
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from youla.comparison.entry import OURS, Entry
from youla.comparison.estimates import Estimate
from youla.comparison.trade import Trade
from youla.report.summary import plain

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

_OF_A_CASE = ("scenarios", "cost", "cost_error", "ratio_to_mpc", "ratio_to_mpc_error", "lost")
_TIMES = ("median", "mean", "worst")
_FIGURES = (*_OF_A_CASE, "broken", "offset", "past_limits", *(f"step_{t}_s" for t in _TIMES))


def data(comparison: "Comparison", trades: list[Trade]) -> dict[str, Any]:
    """Return every figure. One that is unknown or infinite is None."""
    design = comparison.design
    return {
        "seed": int(comparison.seed),
        "nonlinear": design.problem.nonlinear is not None,
        "entries": {name: _entry(comparison, entry) for name, entry in comparison.entries.items()},
        "proved": {OURS: design.summary()["proved"]},
        "ceilings": {case: plain(value) for case, value in comparison.exam.ceilings.items()},
        "foresight": {"plant": "linear", "costs": plain(comparison.foresight)},
        "trades": [
            asdict(t.margin) | _estimate("cost", t.cost) | {"scope": t.scope, "refusal": t.refusal}
            for t in trades
        ],
    }


def spreadsheet(comparison: "Comparison") -> str:
    """Return one row for each entry and case. A figure that is unknown or infinite is empty."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["controller", "case", "holds_plant", *_FIGURES])
    for name, entry in comparison.entries.items():
        if entry.validation is None:
            writer.writerows(
                [_inert(name), case, False, *[""] * len(_FIGURES)] for case in comparison.exam.cases
            )
            continue
        found = _entry(comparison, entry)
        overall = [plain(entry.validation.offset.max()), entry.past_limits]
        overall += [found["step_seconds"][kind] for kind in _TIMES]
        for case, figures in found["cases"].items():
            own = [*(figures[key] for key in _OF_A_CASE), max(figures["broken"], default=None)]
            writer.writerow([_inert(name), case, True, *own, *overall])
    return file.getvalue()


def _inert(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + name


def _entry(comparison: "Comparison", entry: Entry) -> dict[str, Any]:
    if entry.validation is None:
        return {"holds_plant": False}
    cases = {
        case: {
            "scenarios": len(outcome.costs),
            **_estimate("cost", comparison.cost(entry.name, case)),
            **_estimate("ratio_to_mpc", comparison.ratio(entry.name, case)),
            **{
                key: plain(getattr(outcome, key))
                for key in ("lost", "saturated", "broken", "excess")
            },
        }
        for case, outcome in entry.validation.cases.items()
    }
    return {
        "holds_plant": True,
        "settings": entry.settings,
        "cases": cases,
        "offset": plain(entry.validation.offset),
        "past_limits": entry.past_limits,
        "past_limits_by": plain(entry.past_limits_by),
        "fault": entry.fault,
        "step_seconds": {kind: plain(value) for kind, value in asdict(entry.step_time).items()},
        **_estimate("unavoidable", comparison.unavoidable(entry.name)),
    }


def _estimate(key: str, estimate: Estimate) -> dict[str, float | None]:
    return {key: plain(estimate.value), f"{key}_error": plain(estimate.error)}
