"""A design in words, and as data: what is proved, and what is only tested."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from ren.explicit import Array
from youla.model.disturbances import Recording
from youla.proof.certificate import Certificate
from youla.proof.lure import nonlinear_neurons
from youla.simulation.validation import HELD_SHARE, RETIMED, UNSEEN, Outcome

if TYPE_CHECKING:
    from youla.result import Design


def text(design: "Design") -> str:
    problem, law = design.problem, design.certificate.law
    neurons = int(nonlinear_neurons(law, saturating=False).sum())
    lines = [
        f"Controller: {design.chosen}; {neurons} neurons, {law.nx} states, "
        f"dt = {design.controller.dt:g}. Designed in {design.seconds:.1f} s.",
        "",
        f"Proved{' for the linearised plant' * design.certificate.linearised} "
        f"(scope: {design.certificate.scope})",
        *bullets(_proved(design)),
        "",
        f"Tested in simulation{' of the nonlinear plant' * design.certificate.linearised} "
        f"(cost: {'your own' if problem.own_cost else problem.norms}; ± is a 95% interval)",
        *_table(design),
        *bullets(_tested(design)),
    ]
    return "\n".join(lines)


def data(design: "Design") -> dict[str, Any]:
    certificate, problem = design.certificate, design.problem
    return {
        "law": design.chosen,
        "neurons": int(nonlinear_neurons(certificate.law, saturating=False).sum()),
        "states": certificate.law.nx,
        "dt": design.controller.dt,
        "seconds": design.seconds,
        "cost": plain(design.validation.cost),
        "proved": {
            "scope": certificate.scope,
            "model_error": certificate.model_error,
            "delay_error": certificate.delay_error,
            "linearised": certificate.linearised,
            "disturbance_bound": plain(certificate.disturbance_bound),
            "disturbance_requested": plain(problem.disturbance.size(problem.plant.nd)),
            "noise_bound": plain(certificate.noise_bound),
        },
        "tested": {
            "cases": {name: _outcome(case) for name, case in design.validation.cases.items()},
            "offset": plain(design.validation.offset),
        },
        "candidates": {name: plain(result.cost) for name, result in design.candidates.items()},
    }


def _outcome(outcome: Outcome) -> dict[str, Any]:
    fields = ("cost", "error", "lost", "saturated", "broken", "excess")
    return {"scenarios": len(outcome.costs)} | {
        name: plain(getattr(outcome, name)) for name in fields
    }


def plain(value: Any) -> Any:
    """JSON has no infinity."""
    if np.ndim(value):
        return [plain(entry) for entry in value]
    return np.asarray(value).item() if value is not None and np.isfinite(value) else None


def _proved(design: "Design") -> list[str]:
    certificate, problem = design.certificate, design.problem
    claims = [_stability(certificate, bool(problem.limited.any()))]
    if certificate.disturbance_bound is not None and certificate.noise_bound is not None:
        claims.append(
            "On the exact model, from rest, no input reaches a limit while |d| ≤ "
            f"{_numbers(certificate.disturbance_bound)} (requested: "
            f"{_numbers(problem.disturbance.size(problem.plant.nd))}) and |sensor noise| ≤ "
            f"{_numbers(certificate.noise_bound)}."
        )
    if problem.feedthrough:
        claims.append("This takes y to be read before the new input acts through the plant's D.")
    if problem.limited.any():
        low, high = (_numbers(limit, 15) for limit in problem.u_limits)
        claims.append(f"{low} ≤ u ≤ {high} for every measurement.")
    return claims


def _stability(certificate: Certificate, limited: bool) -> str:
    gain, delay, errors = certificate.model_error, certificate.delay_error, []
    if gain:
        errors.append(f"a constant gain error of up to ±{100 * gain:g}%")
    if delay:
        errors.append(f"a constant extra delay of up to {delay} whole sample{'s' * (delay > 1)}")
    plants = f"under {' and '.join(errors)} at each input" if errors else "on the exact model only"
    if certificate.scope == "global":
        return f"All trajectories converge to each other{', saturated or not' * limited}, {plants}."
    return f"While no input is at a limit, trajectories converge to each other, {plants}."


def _table(design: "Design") -> list[str]:
    simplest = next(iter(design.candidates))
    rows = [("", "cost", "", simplest, "saturated", "lost")]
    for name, outcome in design.validation.cases.items():
        rows.append(
            (
                name,
                f"{outcome.cost:.4g}",
                f"± {outcome.error:.2g}",
                f"{design.candidates[simplest].cases[name].cost:.4g}",
                f"{outcome.saturated:.0%}",
                f"{outcome.lost}/{len(outcome.costs)}",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shown = len(widths) - (not design.problem.can_run_away)
    return [
        "  "
        + "  ".join(
            f"{cell:{align}{width}}"
            for cell, align, width in zip(row[:shown], "<><>>>", widths, strict=False)
        )
        for row in rows
    ]


def _tested(design: "Design") -> list[str]:
    validation, disturbance = design.validation, design.problem.disturbance
    unseen = validation.cases[UNSEEN]
    name, simplest = next(iter(design.candidates.items()))
    offset, beside = (
        _numbers(v.offset, 2).replace("inf", "growing") for v in (validation, simplest)
    )
    held = f"a held step of {HELD_SHARE:.0%} of the amplitude"
    notes = [f"Offset in z after {held}: {offset} ({name}: {beside})."]
    for number, (share, excess) in enumerate(zip(unseen.broken, unseen.excess, strict=True), 1):
        found = f"is broken in {share:.1%} of unseen ones, by up to {excess:.3g}"
        found = found if share else "in all unseen ones"
        notes.append(f"Constraint {number} holds in the training scenarios, and {found}.")
    if losing := [name for name, outcome in validation.cases.items() if outcome.lost]:
        notes.append(
            f"Warning: runs were lost ({'; '.join(losing)}). They diverged or strayed far, "
            "beyond what is proved, and each is charged a fixed, high cost."
        )
    if RETIMED in validation.cases:
        ours, theirs = (v.cases[RETIMED].cost / (v.cost or 1.0) for v in (validation, simplest))
        if ours > 1.5 * theirs:
            notes.append(
                "Warning: the law relies on the disturbance's fixed timing. Unless the real one "
                "keeps to it, design for a range, as in hold=(40, 80)."
            )
    if design.problem.noise_raised:
        notes.append(
            f"The sensor noise was raised to its floor: {_numbers(design.problem.noise, 2)}."
        )
    if isinstance(disturbance, Recording) and not disturbance.held_out:
        notes.append(
            "No part of the recording could be held out, so only the sensor noise is unseen."
        )
    others = ", ".join(f"{name} {result.cost:.4g}" for name, result in design.candidates.items())
    notes.append(f"Unseen cost of each candidate: {others}.")
    if min(result.cost for result in design.candidates.values()) < 0.99 * validation.cost:
        reason = "break the constraints more, or " * bool(design.problem.constraints)
        notes.append(f"Those cheaper than the chosen one {reason}do worse in the other cases.")
    return notes


def bullets(sentences: list[str]) -> list[str]:
    return [
        textwrap.fill(s, 96, initial_indent="  - ", subsequent_indent="    ") for s in sentences
    ]


def _numbers(values: Array, digits: int = 3) -> str:
    shown = [f"{value:.{digits}g}" for value in values]
    return shown[0] if len(set(shown)) == 1 else f"[{', '.join(shown)}]"
