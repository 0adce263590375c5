"""A comparison in tables and words, for the terminal and for the report."""

from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from youla.baselines.mpc_tuning import MPC
from youla.comparison.entry import OURS, Entry
from youla.comparison.estimates import Estimate
from youla.comparison.layout import Table, percentage, terminal
from youla.comparison.offset import LENGTHS, LOAD_SHARE
from youla.simulation.validation import HELD_SHARE, UNSEEN

if TYPE_CHECKING:
    from youla.comparison.result import Comparison

UNABLE = "cannot hold the plant"
# Marks a cost that was bought by breaking the output limits.
MARK = "†"


def text(comparison: "Comparison") -> str:
    blocks = {
        heading(comparison): overview(comparison),
        f"Cost{' ÷ MPC' * _has_mpc(comparison)} in each case (lost runs in brackets)": (
            across_cases(comparison)
        ),
    }
    if comparison.limited_outputs:
        blocks["Output limits, on the unseen scenarios"] = output_limits(comparison, UNSEEN)
        blocks["Samples past an output limit in each case"] = breaches_across_cases(comparison)
    return terminal(blocks, notes(comparison))


def heading(comparison: "Comparison") -> str:
    problem = comparison.design.problem
    return (
        f"{len(comparison.costs(OURS))} unseen scenarios"
        f"{' on the nonlinear plant' * bool(problem.nonlinear)}, the same for all "
        f"(cost: {'your own' if problem.own_cost else problem.norms}; ± is a 95% interval)"
    )


def overview(comparison: "Comparison") -> Table:
    """One row an entry: the unseen case, and what belongs to no case."""
    problem = comparison.design.problem
    rated = bool(problem.rate_limited.any())
    extra = ["offset", "past limits", *["past rate"] * rated, "step µs: median", "mean", "worst"]
    head, *rows = one_case(comparison, UNSEEN)
    for row, entry in zip(rows, comparison.entries.values(), strict=True):
        if entry.validation:
            offset = (
                percent(entry.offset_share)
                if problem.nr
                else f"{entry.validation.offset.max():.2g}"
            )
            row += [
                offset,
                percentage(entry.past_limits),
                *[percentage(entry.past_rate_limits)] * rated,
            ]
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
        cost = _marked(comparison, name, case, str(comparison.cost(name, case)))
        row = [name, cost, _marked(comparison, name, case, _ratio(comparison, name, case))]
        broken = [", ".join(map(percentage, outcome.broken))] * constrained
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
            row.append(_marked(comparison, name, case, cell) + f" [{lost}]" * bool(lost))
        table.append(row)
    return table


def output_limits(comparison: "Comparison", case: str) -> Table:
    """How often and how far each entry breaks them, each beside its difference from the rival."""
    rival = comparison.rival
    table = [["", "samples past", f"− {rival}'s"]]
    for output in comparison.limited_outputs:
        table[0] += [f"{output} past by", f"− {rival}'s", "at worst"]
    for name, entry in comparison.entries.items():
        if entry.validation is None:
            table.append([name, UNABLE])
            continue
        own, more = comparison.breaches(name, case), comparison.breaches(name, case, rival)
        row = [name, own.often.brief(percent=True), more.often.brief(percent=True, signed=True)]
        for output, worst in comparison.worst_breach(name, case).items():
            row += [own.far[output].brief(), more.far[output].brief(signed=True)]
            row.append(Estimate(worst).brief())
        table.append(row)
    return table


def breaches_across_cases(comparison: "Comparison") -> Table:
    able = [name for name, entry in comparison.entries.items() if entry.validation]
    return [["", *able]] + [
        [case, *(comparison.breaches(name, case).often.brief(percent=True) for name in able)]
        for case in comparison.exam.cases
    ]


def percent(share: float) -> str:
    """Return an offset's share of the step, down to where only round-off is left."""
    if share < 1e-6:
        return "<0.0001%"
    return Estimate(float(f"{share:.2g}")).brief(percent=True)


def notes(comparison: "Comparison") -> list[str]:
    problem, certificate = comparison.design.problem, comparison.design.certificate
    goal = "the worst corner of that margin" if certificate.delay_error else "the exact plant"
    found = [
        f"{OURS} has a proved margin{' for the linearised plant' * certificate.linearised}: "
        f"{problem.margin} (scope: {certificate.scope}). This comparison proves nothing about the "
        f"other entries. PID, LQG and MPC are tuned for their cost on {goal}.",
        _foresight(comparison),
        f"{_offset(comparison)} Step times are from Python, on this machine.",
    ]
    if comparison.limited_outputs:
        found = _output_limit_notes(comparison) + found
    if problem.constraints:
        found.append(
            "Broken is the share of runs that break each of your constraints, among those not "
            "lost. The baselines are given the limits, but not those constraints."
        )
    if np.isfinite(ceiling := comparison.exam.ceilings[UNSEEN]):
        found.append(
            f"A run is lost if it costs more than 100 times what is usual for "
            f"{comparison.yardstick}. Every entry is then charged that much: {ceiling:.3g} in the "
            "unseen case."
        )
    return found + [note for entry in comparison.entries.values() for note in _conduct(entry)]


def _offset(comparison: "Comparison") -> str:
    problem = comparison.design.problem
    step = f"a held step of {HELD_SHARE:.0%} of the amplitude"
    if not problem.nr:
        return f"Offset is the largest |z| left after {step}."
    return (
        f"Offset is the largest error of a tracked output, as a share of {step}, after {LENGTHS} "
        f"scenario lengths with {LOAD_SHARE:.0%} of the load and {problem.margin.model_error:+.0%} "
        "gain."
    )


def _output_limit_notes(comparison: "Comparison") -> list[str]:
    rival = comparison.rival
    own = f" (on {rival}'s own cost: than {OURS})" * (rival != OURS)
    found = [
        f"The cost leaves out the output limits. {MARK} marks an entry that breaks them more often "
        f"or further than {rival}{own}, beyond the paired 95% interval. Past by is a run's largest "
        "excess, averaged over the runs that were not lost."
    ]
    for name in comparison.entries:
        other = OURS if name == rival else rival
        if (
            comparison.breaks_more(name)
            and comparison.cost(name).value < comparison.cost(other).value
        ):
            found.append(
                f"{name} costs less than {other}, but breaks the output limits more, so is no win."
            )
    return found


def _marked(comparison: "Comparison", name: str, case: str, cell: str) -> str:
    return f"{MARK} {cell}" if comparison.breaks_more(name, case) else cell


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
    problem = comparison.design.problem
    caveat = ", so here it is only a guide" * bool(problem.nonlinear)
    free = " without output limits" * bool(comparison.limited_outputs)
    known = "reference and any disturbance" if problem.nr else "disturbance"
    return (
        f"With the {known} known in advance, the best input would still pay {paid}, on "
        f"{solved} of these scenarios. That bound is for the linear plant{free}{caveat}."
    )


def _conduct(entry: Entry) -> list[str]:
    found = [f"{entry.name} lost runs by a fault. The first: {entry.fault}."] * bool(entry.fault)
    for share, excess, limit in (
        (entry.past_limits, entry.past_limits_by, "an input limit"),
        (entry.past_rate_limits, entry.past_rate_limits_by, "a rate limit"),
    ):
        if share:
            found.append(
                f"{entry.name} commanded up to {excess:.3g} past {limit}. The plant received the "
                "clipped input."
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
