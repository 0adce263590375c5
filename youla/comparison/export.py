"""A comparison as data: for JSON, and as CSV."""

import csv
import io
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from youla.comparison.entry import OURS, Entry
from youla.comparison.limits import Breaches
from youla.comparison.saving import inert, with_error
from youla.comparison.trade import Trade
from youla.report.summary import plain

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

_OF_A_CASE = ("scenarios", "cost", "cost_error", "ratio_to_mpc", "ratio_to_mpc_error", "lost")
_TIMES = ("median", "mean", "worst")
_FIGURES = (*_OF_A_CASE, "broken", "offset", "past_limits", *(f"step_{t}_s" for t in _TIMES))
_OF_AN_ENTRY = ("past_rate_limits", "offset_share")
_OFTEN = ("beyond", "beyond_error", "beyond_over_rival", "beyond_over_rival_error", "breaks_more")
_FAR = tuple(
    f"beyond_by{end}" for end in ("", "_error", "_over_rival", "_over_rival_error", "_worst")
)


def data(comparison: "Comparison", trades: list[Trade]) -> dict[str, Any]:
    """Return every figure. One that is unknown or infinite is None."""
    design = comparison.design
    return {
        "seed": int(comparison.seed),
        "nonlinear": design.problem.nonlinear is not None,
        "tracked": [design.problem.plant.measured[k] for k in design.problem.tracked],
        "rival": comparison.rival,
        "entries": {name: _entry(comparison, entry) for name, entry in comparison.entries.items()},
        "proved": {OURS: design.summary()["proved"]},
        "ceilings": {case: plain(value) for case, value in comparison.exam.ceilings.items()},
        "foresight": {"plant": "linear", "costs": plain(comparison.foresight)},
        "trades": [
            asdict(t.margin)
            | with_error("cost", t.cost)
            | with_error("beyond", t.beyond)
            | {"scope": t.scope, "refusal": t.refusal}
            for t in trades
        ],
    }


def spreadsheet(comparison: "Comparison") -> str:
    """Return one row for each entry and case. A figure that is unknown or infinite is empty."""
    file = io.StringIO()
    writer = csv.writer(file)
    limited = comparison.limited_outputs
    far = [f"{key}:{output}" for output in limited for key in _FAR]
    columns = [*_FIGURES, *_OF_AN_ENTRY, *_OFTEN, *far]
    writer.writerow(["controller", "case", "holds_plant", *columns])
    for name, entry in comparison.entries.items():
        if entry.validation is None:
            writer.writerows(
                [inert(name), case, False, *[""] * len(columns)] for case in comparison.exam.cases
            )
            continue
        found = _entry(comparison, entry)
        overall = [plain(entry.validation.offset.max()), entry.past_limits]
        overall += [found["step_seconds"][kind] for kind in _TIMES]
        overall += [found[key] for key in _OF_AN_ENTRY]
        for case, figures in found["cases"].items():
            own = [*(figures[key] for key in _OF_A_CASE), max(figures["broken"], default=None)]
            past = [figures[key] for key in _OFTEN]
            past += [figures[key][output] for output in limited for key in _FAR]
            writer.writerow([inert(name), case, True, *own, *overall, *past])
    return file.getvalue()


def _entry(comparison: "Comparison", entry: Entry) -> dict[str, Any]:
    if entry.validation is None:
        return {"holds_plant": False}
    cases = {
        case: {
            "scenarios": len(outcome.costs),
            **with_error("cost", comparison.cost(entry.name, case)),
            **with_error("ratio_to_mpc", comparison.ratio(entry.name, case)),
            **{
                key: plain(getattr(outcome, key))
                for key in ("lost", "saturated", "broken", "excess", "penalty")
            },
            **_output_limits(comparison, entry.name, case),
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
        "past_rate_limits": entry.past_rate_limits,
        "past_rate_limits_by": plain(entry.past_rate_limits_by),
        "offset_share": plain(entry.offset_share),
        "fault": entry.fault,
        "step_seconds": {kind: plain(value) for kind, value in asdict(entry.step_time).items()},
        **with_error("unavoidable", comparison.unavoidable(entry.name)),
    }


def _output_limits(comparison: "Comparison", name: str, case: str) -> dict[str, Any]:
    worst = comparison.worst_breach(name, case)
    return {
        **_breaches("", comparison.breaches(name, case)),
        **_breaches("_over_rival", comparison.breaches(name, case, comparison.rival)),
        "beyond_by_worst": {output: plain(excess) for output, excess in worst.items()},
        "breaks_more": comparison.breaks_more(name, case),
    }


def _breaches(suffix: str, found: Breaches) -> dict[str, Any]:
    return {
        **with_error(f"beyond{suffix}", found.often),
        f"beyond_by{suffix}": {output: plain(far.value) for output, far in found.far.items()},
        f"beyond_by{suffix}_error": {output: plain(far.error) for output, far in found.far.items()},
    }
