"""A comparison in tables and words, for the terminal and for the report."""

from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np
from rich.cells import cell_len

from youla.baselines.mpc_tuning import MPC
from youla.comparison.entry import OURS, Entry
from youla.report.summary import bullets
from youla.simulation.validation import HELD_SHARE, UNSEEN

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

# The first row is the heading. The last cell of a short row spans the remaining columns.
Table = list[list[str]]
UNABLE = "cannot hold the plant"


def text(comparison: "Comparison") -> str:
    return "\n".join(
        [
            heading(comparison),
            *_aligned(overview(comparison)),
            "",
            f"Cost{' ÷ MPC' * _has_mpc(comparison)} in each case (lost runs in brackets)",
            *_aligned(across_cases(comparison)),
            "",
            *bullets(notes(comparison)),
        ]
    )


def heading(comparison: "Comparison") -> str:
    problem = comparison.design.problem
    return (
        f"{len(comparison.costs(OURS))} unseen scenarios"
        f"{' on the nonlinear plant' * bool(problem.nonlinear)}, the same for all "
        f"(cost: {'your own' if problem.own_cost else problem.norms}; ± is a 95% interval)"
    )


def overview(comparison: "Comparison") -> Table:
    """One row an entry: the unseen case, and what belongs to no case."""
    extra = ["offset", "past limits", "step µs: median", "mean", "worst"]
    head, *rows = one_case(comparison, UNSEEN)
    for row, entry in zip(rows, comparison.entries.values(), strict=True):
        if entry.validation:
            row += [f"{entry.validation.offset.max():.2g}", _share(entry.past_limits)]
            row += ["–" if np.isnan(t) else f"{1e6 * t:.1f}" for t in astuple(entry.step_time)]
    return [head + extra, *rows]


def one_case(comparison: "Comparison", case: str) -> Table:
    constrained = comparison.design.problem.constraints is not None
    table = [["", "cost", "÷ MPC", "lost", *["broken"] * constrained]]
    for name, entry in comparison.entries.items():
        if entry.validation is None:
            table.append([name, UNABLE])
            continue
        outcome = entry.validation.cases[case]
        row = [name, str(comparison.cost(name, case)), _ratio(comparison, name, case)]
        broken = [", ".join(map(_share, outcome.broken))] * constrained
        table.append([*row, str(outcome.lost), *broken])
    return table


def across_cases(comparison: "Comparison") -> Table:
    able = {name: e.validation for name, e in comparison.entries.items() if e.validation}
    table = [["", *(f"{name}'s cost" if name == MPC else name for name in able)]]
    for case in comparison.exam.cases:
        row = [case]
        for name, validation in able.items():
            relative = name != MPC and _has_mpc(comparison)
            cell = _ratio(comparison, name, case) if relative else str(comparison.cost(name, case))
            lost = validation.cases[case].lost
            row.append(cell + f" [{lost}]" * bool(lost))
        table.append(row)
    return table


def notes(comparison: "Comparison") -> list[str]:
    problem, certificate = comparison.design.problem, comparison.design.certificate
    goal = "the worst corner of that margin" if certificate.delay_error else "the exact plant"
    found = [
        f"{OURS} has a proved margin{' for the linearised plant' * certificate.linearised}: "
        f"{problem.margin} (scope: {certificate.scope}). This comparison proves nothing about the "
        f"other entries. PID, LQG and MPC are tuned for their cost on {goal}.",
        _foresight(comparison),
        f"Offset is the largest |z| left after a held step of {HELD_SHARE:.0%} of the amplitude. "
        "Step times are from Python, on this machine.",
    ]
    if problem.constraints:
        found.append(
            "Broken is the share of runs that break each of your constraints, among those not "
            "lost. The baselines are given the input limits, but not those constraints."
        )
    if np.isfinite(ceiling := comparison.exam.ceilings[UNSEEN]):
        found.append(
            f"A run is lost if it costs more than 100 times what is usual for "
            f"{comparison.yardstick}. Every entry is then charged that much: {ceiling:.3g} in the "
            "unseen case."
        )
    return found + [note for entry in comparison.entries.values() for note in _conduct(entry)]


def _foresight(comparison: "Comparison") -> str:
    solved = int(np.isfinite(comparison.foresight).sum())
    shares = {name: comparison.unavoidable(name) for name in (OURS, MPC)}
    paid = " and ".join(
        f"{100 * share.value:.3g}% ± {100 * share.error:.2g}% of {name}'s cost"
        for name, share in shares.items()
        if np.isfinite(share.error)
    )
    if not paid:
        return "The foresight bound could not be set against these costs."
    caveat = ", so here it is only a guide" * bool(comparison.design.problem.nonlinear)
    return (
        f"With the disturbance known in advance, the best input would still pay {paid}, on "
        f"{solved} of these scenarios. That bound is for the linear plant{caveat}."
    )


def _conduct(entry: Entry) -> list[str]:
    found = [f"{entry.name} lost runs by a fault. The first: {entry.fault}."] * bool(entry.fault)
    if entry.past_limits:
        found.append(
            f"{entry.name} commanded up to {entry.past_limits_by:.3g} past an input limit. The "
            "plant received the clipped input."
        )
    return found


def _has_mpc(comparison: "Comparison") -> bool:
    return bool(np.isfinite(comparison.ratio(MPC).value))


def _ratio(comparison: "Comparison", name: str, case: str) -> str:
    found = comparison.ratio(name, case)
    if not np.isfinite(found.error) or found.value >= 1e4:
        return str(found)
    digits = 3 - sum(found.value >= step for step in (2, 20, 200))
    return f"{found.value:.{digits}f}" + f" ± {found.error:.{digits}f}" * (name != MPC)


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 1e-3 else f"{share:.1%}" if share else "0"


def _aligned(table: Table) -> list[str]:
    full = [row for row in table if len(row) == len(table[0])]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    widths[0] = max(cell_len(row[0]) for row in table)
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)]
        rest = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  " + "  ".join([row[0] + gaps[0], *rest]))
    return lines
