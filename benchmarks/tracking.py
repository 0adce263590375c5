"""The design against offset-free MPC on the catalogue's tracking problems, as Markdown tables.

    python benchmarks/tracking.py [PROBLEM ...] [--jobs N] [--seed N] [--json FILE]
                                  [--tuning delay_error=0 | defaults] [--mpc-only]

Each problem is designed and compared with delay_error=0 and with the defaults, unless --tuning
picks one. PID and LQG are shown beside it, unless --mpc-only; the MPC and the scenarios are the
same either way. ± is a 95% interval, paired by scenario in ratios and differences. ✓ and ✗ say
whether the design's figure meets the target in the heading. Step and design times are only fair
with a core for each job.
"""

from dataclasses import asdict
from functools import partial

import harness
import numpy as np
from harness import TUNINGS, cell, head, mark, row, worst_corner

import youla
from youla.baselines import Objective, tune_mpc
from youla.baselines.mpc_tuning import MPC
from youla.comparison import tables
from youla.comparison.entry import OURS
from youla.comparison.estimates import Estimate, ratio
from youla.comparison.guests import Watch, install
from youla.comparison.limits import kept
from youla.comparison.offset import LENGTHS, LOAD_SHARE, offsets
from youla.comparison.pipeline import contest, streams
from youla.model.margin import Corner
from youla.simulation.simulator import simulate
from youla.simulation.validation import HELD, HELD_SHARE, UNSEEN

GAINS = (0.9, 1.1)
# Each column's case, and the most that the design's cost may be over MPC's.
CASES = {
    "random steps": (UNSEEN, 1.03),
    "held step": (HELD, 1.03),
    "×1.5": ("amplitude ×1.5", 1.1),
    "sines": ("sines instead", 1.1),
    "ramps": ("ramps instead", 1.1),
    **{str(Corner(gain)): (str(Corner(gain)), 1.1) for gain in GAINS},
}
# Each column's share of the load, and the gains whose worst offset it shows.
CONDITIONS = {
    "exact model": (0, [1]),
    "load": (LOAD_SHARE, [1]),
    "gain ±10%": (0, GAINS),
    "load and gain": (LOAD_SHARE, GAINS),
}
OFFSET = 1e-3
STEPPED, WILD = 8, 2_000  # scenarios of each case, and samples of wild readings


def compared(design, seed, mpc_only):
    if not mpc_only:
        return youla.compare(design, seed=seed)
    tuning, _ = streams(seed)
    return contest(design, [tune_mpc(Objective(design.problem, tuning))], seed=seed)


def cost_figures(comparison, name):
    """Return the ratio to MPC in each of CASES, or MPC's own cost, with its marks."""
    figure = comparison.cost if name == MPC else comparison.ratio
    outcomes = comparison.entries[name].validation.cases
    return {
        column: asdict(figure(name, case))
        | {"lost": outcomes[case].lost, "breaks more": comparison.breaks_more(name, case)}
        for column, (case, _) in CASES.items()
    }


def offset_figures(problem, law):
    """Return the offset after one scenario length and after the last, in each of CONDITIONS."""
    return {
        column: np.max([offsets(problem, law, load, g) for g in gains], axis=0)[[0, -1]].tolist()
        for column, (load, gains) in CONDITIONS.items()
    }


def limit_figures(comparison):
    """Return the table of output limits for each of CASES, and whether the design meets MPC's.

    How far they are broken leaves out lost runs, so losing a run that MPC keeps is a miss too.
    """
    figures = {}
    for column, (case, _) in CASES.items() if comparison.limited_outputs else ():
        ours, rivals = (
            kept(comparison.entries[name].validation.cases[case], comparison.exam.ceilings[case])
            for name in (OURS, comparison.rival)
        )
        met = not (comparison.breaks_more(OURS, case) or (rivals & ~ours).any())
        figures[column] = {"table": tables.output_limits(comparison, case), "met": met}
    return figures


def hard_limits(comparison, seed):
    """Return the most that `step` passed each limit by: in closed loop, then on wild readings."""
    problem, rng = comparison.design.problem, np.random.default_rng([seed, WILD])
    watch = Watch(comparison.design.controller, problem)
    for case in comparison.exam.cases.values():
        some = case.scenarios.pick(slice(STEPPED))
        simulate(problem.nonlinear or problem.plant, install(watch, problem), some, case.corner)
    watch.reset()
    for size in 10 ** rng.uniform(-1, 4, WILD):
        y = problem.y_rest + size * problem.scales.y * rng.standard_normal(problem.plant.ny)
        r = size * problem.reference_size * rng.standard_normal(problem.nr)
        watch.step(y, problem.y_rest[problem.tracked] + r)
    return {
        "commands": watch.sizes.samples,
        "input": watch.sizes.excess if problem.limited.any() else None,
        "rate": watch.moves.excess if problem.rate_limited.any() else None,
        "fault": watch.fault,
    }


def figures(comparison, seed):
    design, certificate = comparison.design, comparison.design.certificate
    able = {name: entry for name, entry in comparison.entries.items() if entry.validation}
    return {
        "costs": {name: cost_figures(comparison, name) for name in able},
        "worst corner": {
            name: asdict(ratio(worst_corner(comparison, name), worst_corner(comparison, MPC)))
            for name in able
        },
        "offsets": {name: offset_figures(design.problem, e.law) for name, e in able.items()},
        "output limits": limit_figures(comparison),
        "hard limits": hard_limits(comparison, seed),
        "proof": {
            "scope": certificate.scope + ", linearised" * certificate.linearised,
            "model_error": certificate.model_error,
            "delay_error": certificate.delay_error,
            "verified": bool(certificate.verify()),
        },
        "design seconds": design.seconds,
        "comparison": comparison.summary(),
    }


def measure(job, seed, mpc_only):
    """Return the raw numbers of one problem under one tuning."""
    name, tuning = job.split(", ")
    design = harness.designed(youla.catalogue.problem(name), tuning, seed)
    return figures(compared(design, seed, mpc_only), seed)


def entrants(found):
    """Return the names of the entries: those that hold the plant, and those that cannot."""
    entries = found["comparison"]["entries"]
    return [[n for n, e in entries.items() if e["holds_plant"] == able] for able in (True, False)]


def cost_cell(name, column, figure):
    if name == MPC:
        shown = str(Estimate(figure["value"], figure["error"]))
    else:
        shown = cell(figure, *(0, CASES[column][1]) * (name == OURS))
    lost = f" [{figure['lost']}]" * bool(figure["lost"])
    return f"{tables.MARK} " * figure["breaks more"] + shown + lost


def cost_table(results):
    columns = [f"{column} (≤ {most})" for column, (_, most) in CASES.items()]
    head("Cost ÷ MPC", "problem", "controller", *columns, "worst corner ÷ MPC's")
    for job, found in results.items():
        able, unable = entrants(found)
        for name in able:
            cells = [cost_cell(name, *each) for each in found["costs"][name].items()]
            row(job, name + "'s cost" * (name == MPC), *cells, cell(found["worst corner"][name]))
        for name in unable:
            row(job, name, tables.UNABLE, *[""] * len(CASES))
    print(
        f"\n{tables.MARK} breaks the output limits more than MPC (on MPC's cost: than the design). "
        "In brackets are the runs that diverged or were charged the ceiling."
    )


def offset_table(results):
    title = (
        f"Offset as a share of a step of {HELD_SHARE:.0%} of the amplitude, after 1 / {LENGTHS} "
        f"scenario lengths (< {OFFSET:.1%}). The load is {LOAD_SHARE:.0%} of its amplitude"
    )
    head(title, "problem", "controller", *CONDITIONS)
    for job, found in results.items():
        for name, conditions in found["offsets"].items():
            shown = [
                [tables.percent(s) + f" {mark(s < OFFSET)}" * (name == OURS) for s in shares]
                for shares in conditions.values()
            ]
            row(job, name, *map(" / ".join, shown))


def limit_tables(results):
    for job, found in results.items():
        for k, (column, case) in enumerate(found["output limits"].items()):
            (_, *columns), *rows = case["table"]
            if not k:
                head(f"Output limits: {job}", "case", "controller", *columns, "no worse")
            for name, *cells in rows:
                # The other baselines are shown on the random steps alone.
                if len(cells) == len(columns) and (name in (OURS, MPC) or not k):
                    row(column, name, *cells, mark(case["met"]) * (name == OURS))


def proof_table(results):
    breaches = [f"largest breach of {kind} limits (0)" for kind in ("input", "rate")]
    proved = ["scope", "gain error (≥ 10%)", "delay", "design, s"]
    head("Hard limits through `step`, and the proof", "problem", "commands", *breaches, *proved)
    for job, found in results.items():
        hard, proof = found["hard limits"], found["proof"]
        cells = [
            "–" if excess is None else f"{excess:.2g} {mark(not excess and not hard['fault'])}"
            for excess in (hard["input"], hard["rate"])
        ]
        met = proof["verified"] and proof["model_error"] >= 0.1
        cells += [proof["scope"], f"±{proof['model_error']:.0%} {mark(met)}"]
        cells += [str(proof["delay_error"]), f"{found['design seconds']:.1f}"]
        row(job, f"{hard['commands']:,}" + f" ({hard['fault']})" * bool(hard["fault"]), *cells)


def time_table(results):
    names = list(dict.fromkeys(name for found in results.values() for name in entrants(found)[0]))
    head("Step times from Python, µs: median / mean / worst", "problem", *names, "MPC's horizon")
    for job, found in results.items():
        entries = found["comparison"]["entries"]
        times = [entries.get(name, {}).get("step_seconds", {}).values() for name in names]
        cells = [" / ".join(f"{1e6 * t:.1f}" for t in each if t) or "–" for each in times]
        row(job, *cells, str(entries[MPC].get("settings", {}).get("horizon", "–")))


def main():
    known = harness.catalogue(tracking=True)
    parser = harness.parser(__doc__, known)
    parser.add_argument("--tuning", choices=TUNINGS, help="run this one alone")
    parser.add_argument("--mpc-only", action="store_true", help="tune neither PID nor LQG")
    options = parser.parse_args()
    tunings = [options.tuning] if options.tuning else TUNINGS
    jobs = [f"{name}, {tuning}" for tuning in tunings for name in options.problems or known]

    one = partial(measure, seed=options.seed, mpc_only=options.mpc_only)
    results = dict(harness.measured(one, jobs, options))
    done = {job: found for job, found in results.items() if "refused" not in found}
    for table in (cost_table, offset_table, limit_tables, proof_table, time_table) * bool(done):
        table(done)
    for job, found in results.items():
        if job not in done:
            print(f"\n{job} was refused ✗: {found['refused']}")
    harness.foot(results)


if __name__ == "__main__":
    main()
