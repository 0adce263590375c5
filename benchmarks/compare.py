"""The design against tuned PID, LQG, linear Q and MPC on the catalogue, as Markdown tables.

    python benchmarks/compare.py [PROBLEM ...] [--jobs N] [--seed N] [--json FILE]

Each problem is designed and compared twice: with delay_error=0, and with the defaults. The name
"falls" stands for the count of falls on examples/cartpole.toml. Every figure has its 95% interval,
and is marked by its value: ✓ where it meets the target in the heading, and ✗ where it misses.
Step times are only fair with a core for each job. The problems that track are in tracking.py.
"""

import math
from dataclasses import asdict
from functools import partial
from pathlib import Path

import harness
import numpy as np
from harness import TUNINGS, cell, head, mark, row, worst_corner
from scipy.stats import binomtest

import youla
from youla.baselines.lqg import OBSERVER
from youla.baselines.mpc_tuning import MPC
from youla.baselines.pid_tuning import PID
from youla.comparison.entry import OURS
from youla.comparison.estimates import Estimate, ratio
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate
from youla.simulation.validation import RETIMED
from youla.synthesis.candidates import LINEAR

FALLS = "falls"
CARTPOLE = Path(__file__).parents[1] / "examples" / "cartpole.toml"
RUNS, SECONDS = 2_000, 12
# Each figure's heading, and the range that meets its target.
COSTS = {
    "÷ MPC (≤ 1.03)": (0, 1.03),
    "÷ observer LQG (≤ 1)": (0, 1),
    "÷ linear Q (≤ 1)": (0, 1),
    "×0.1 ÷ MPC (≤ 1.1)": (0, 1.1),
    "×1.5 ÷ MPC (≤ 1.1)": (0, 1.1),
    "worst corner ÷ MPC's (≤ 1)": (0, 1),
    "PID gap closed (≥ 0.9)": (0.9, math.inf),
}
TIMES = [f"{kind} step, MPC ÷ ours (≥ 5)" for kind in ("median", "mean", "worst")]


def compared(arguments, seed):
    """Return the comparison for each tuning."""
    return {t: youla.compare(harness.designed(arguments, t, seed), seed=seed) for t in TUNINGS}


def cost_figures(exact, robust):
    """Return the figures of COSTS. One that has nothing to be compared with is NaN."""
    ours, pid, mpc = (exact.costs(name) for name in (OURS, PID, MPC))
    return [
        exact.ratio(OURS),
        exact.ratio(OURS, to=OBSERVER),
        exact.ratio(OURS, to=LINEAR) if LINEAR in exact.entries else Estimate(),
        exact.ratio(OURS, "amplitude ×0.1"),
        exact.ratio(OURS, "amplitude ×1.5"),
        ratio(worst_corner(robust, OURS), worst_corner(robust, MPC)),
        ratio(pid - ours, pid - mpc) if mpc.mean() < pid.mean() / 1.1 else Estimate(),
    ]


def speed_ups(comparison):
    ours, mpc = (asdict(comparison.entries[name].step_time) for name in (OURS, MPC))
    return [mpc[kind] / ours[kind] for kind in ours]


def count_falls(comparisons, seed, retimed):
    """Return, for each tuning and controller, in which of the same runs the pole passed 90°."""
    problem = comparisons["defaults"].design.problem
    plant, rng = problem.plant, np.random.default_rng([seed, RUNS])
    length = round(SECONDS / plant.dt)
    disturbance = problem.disturbance.retimed() if retimed else problem.disturbance
    d = disturbance.draw(rng, (length, plant.nd, RUNS), True)
    noise = problem.noise[:, None] * rng.standard_normal((length, plant.ny, RUNS))

    def fell(law):
        angle = simulate(problem.nonlinear, law, Scenarios.of(d, noise)).y[:, 1]
        return ~(np.abs(angle) < np.pi / 2).all(axis=0)

    return {
        tuning: {name: fell(e.law) if e.law else None for name, e in comparison.entries.items()}
        for tuning, comparison in comparisons.items()
    }


def fall_figures(comparisons, seed, retimed=False):
    fell = count_falls(comparisons, seed, retimed)
    rivals = {
        f"{name} ({tuning})": runs
        for tuning, entries in fell.items()
        for name, runs in entries.items()
        if name != OURS and runs is not None
    }
    best = min(rivals, key=lambda name: rivals[name].sum())
    return {
        "runs": RUNS,
        "best baseline": best,
        "best baseline's falls": int(rivals[best].sum()),
        "falls": {
            tuning: {name: None if runs is None else int(runs.sum()) for name, runs in each.items()}
            for tuning, each in fell.items()
        },
        "ratios": {
            t: asdict(ratio(1.0 * each[OURS], 1.0 * rivals[best])) for t, each in fell.items()
        },
    }


def measure(name, seed):
    """Return one problem's raw numbers."""
    arguments = youla.read_problem(CARTPOLE) if name == FALLS else youla.catalogue.problem(name)
    comparisons = compared(arguments, seed)
    if name == FALLS:
        found = fall_figures(comparisons, seed)
        found[RETIMED] = fall_figures(comparisons, seed, retimed=True)
    else:
        figures = map(asdict, cost_figures(*comparisons.values()))
        found = {
            "costs": dict(zip(COSTS, figures, strict=True)),
            "speed-ups": {tuning: speed_ups(c) for tuning, c in comparisons.items()},
        }
    summaries = {tuning: comparison.summary() for tuning, comparison in comparisons.items()}
    return found | {"comparisons": summaries}


def cost_row(name, found):
    if "refused" in found:
        row(name, f"refused ✗: {found['refused']}")
    else:
        row(name, *(cell(found["costs"][key], *target) for key, target in COSTS.items()))


def time_table(results):
    head("Step times from Python", "problem", "design", "ours, median µs", "MPC's horizon", *TIMES)
    for name, found in results.items():
        for tuning, factors in found.get("speed-ups", {}).items():
            entries = found["comparisons"][tuning]["entries"]
            own = f"{1e6 * entries[OURS]['step_seconds']['median']:.2f}"
            horizon = str(entries[MPC].get("settings", {}).get("horizon", "–"))
            cells = ("–" if math.isnan(f) else f"{f:.1f} {mark(f >= 5)}" for f in factors)
            row(name, tuning, own, horizon, *cells)


def timing_table(results):
    head(f"Cost ÷ MPC under {RETIMED}, with delay_error=0", "problem", "ratio")
    for name, found in results.items():
        if name != FALLS and "comparisons" in found:
            case = found["comparisons"]["delay_error=0"]["entries"][OURS]["cases"].get(RETIMED)
            if case:
                row(name, str(Estimate(case["ratio_to_mpc"], case["ratio_to_mpc_error"])))


def fall_table(found):
    if "refused" in found:
        print(f"\nThe cart-pole of the falls was refused ✗: {found['refused']}")
        return
    head(f"Falls in {RUNS:,} runs of {SECONDS} s, with exact intervals", "controller", *TUNINGS)
    for name in dict.fromkeys(name for each in found["falls"].values() for name in each):
        row(name, *(counted(each.get(name)) for each in found["falls"].values()))
    least, cells = found["best baseline's falls"], []
    for tuning, figure in found["ratios"].items():
        met = 2 * found["falls"][tuning][OURS] <= least
        cells.append(f"{Estimate(**figure)} {mark(met)}")
    row(f"ours ÷ {found['best baseline']} (≤ 0.5)", *cells)


def counted(falls):
    if falls is None:
        return "–"
    low, high = binomtest(falls, RUNS).proportion_ci()
    return f"{falls} ({RUNS * low:.0f}–{RUNS * high:.0f})"


def main():
    known = [*harness.catalogue(tracking=False), FALLS]
    options = harness.parser(__doc__, known).parse_args()
    names = options.problems or known

    results = {}
    if set(names) - {FALLS}:
        title = (
            "Cost of the design: the worst corner with the defaults, the rest with delay_error=0"
        )
        head(title, "problem", *COSTS)
    for name, found in harness.measured(partial(measure, seed=options.seed), names, options):
        results[name] = found
        if name != FALLS:
            cost_row(name, found)
    if set(names) - {FALLS}:
        print("\n– : that baseline cannot hold the plant, or MPC beats PID by less than 10%.")
        time_table(results)
        timing_table(results)
    if FALLS in results:
        fall_table(results[FALLS])
        if RETIMED in results[FALLS]:
            print(f"\nThe same controllers, under {RETIMED}:")
            fall_table(results[FALLS][RETIMED])
    harness.foot(results)


if __name__ == "__main__":
    main()
