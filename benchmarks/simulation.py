"""The batched simulator against `control.input_output_response`, on the same closed loops.

    python benchmarks/simulation.py [--batch N] [--seed N]

Both run the designed law with the same disturbances and sensor noise, on one thread. python-control
runs one scenario at a time, so it is timed on a few of the batch. It gets the loop in two forms:
joined by `control.interconnect`, as users write it, and as one hand-written system, which is its
fastest. Our time includes compiling the loop's tables, but not numba's first start.
"""

import argparse
import time

import control
import numpy as np

import youla
from youla.simulation.simulator import simulate
from youla.synthesis.threads import one_thread

TARGET, CHECKED, REPEATS = 100, 2, 3


def dynamics(problem):
    """Return the resting state, and the maps to the next state and to y, both in deviations."""
    plant, real = problem.plant, problem.nonlinear
    if real is None:
        return np.zeros(plant.nx), lambda x, u: plant.A @ x + plant.B2 @ u, lambda x: plant.C2 @ x
    return real.x, real.advance, lambda x: real.output(x, real.u)


def joined(design):
    """The loop from [d, noise] to y, as an interconnection."""
    plant, (rest, advance, output) = design.problem.plant, dynamics(design.problem)
    system = control.nlsys(
        lambda t, x, u, _: advance(x, u), lambda t, x, u, _: output(x),
        inputs=plant.nu, outputs=plant.ny, states=len(rest), dt=plant.dt, name="plant",
    )  # fmt: skip
    law = design.controller.to_control("law")
    inputs, readings = [(0, k) for k in range(plant.nu)], [(1, k) for k in range(plant.ny)]
    wires = [[(to, k), (1 - to, k)] for to, k in inputs + readings]
    outputs = [(0, k) for k in range(plant.ny)]
    return control.interconnect([system, law], wires, inplist=inputs + readings, outlist=outputs)


def fused(design):
    """The same loop as one system, in which the law steps once a sample."""
    plant, (rest, advance, output) = design.problem.plant, dynamics(design.problem)
    controller, n = design.controller, len(rest)

    def update(t, x, given, _):
        if not t:
            controller.reset()
        u = controller.step(output(x) + given[plant.nu :])
        return advance(x, u + given[: plant.nu])

    return control.nlsys(
        update, lambda t, x, given, _: output(x),
        inputs=plant.nu + plant.ny, outputs=plant.ny, states=n, dt=plant.dt,
    )  # fmt: skip


def timed(function, *arguments):
    """Return the least CPU time over the repeats, and the result."""
    least = np.inf
    for _ in range(REPEATS):
        start = time.process_time()
        result = function(*arguments)
        least = min(least, time.process_time() - start)
    return least, result


def responses(loop, given):
    times = np.arange(len(given)) * loop.dt
    runs = (control.input_output_response(loop, times, one, squeeze=False) for one in given.T)
    return np.array([run.outputs for run in runs]).T


def measure(name, batch, seed):
    design = youla.design(**youla.catalogue.problem(name) | {"seed": seed})
    problem = design.problem
    scenarios = problem.scenarios(np.random.default_rng(seed), batch)
    real = problem.nonlinear or problem.plant
    seconds, run = timed(simulate, real, design.certificate.law, scenarios)
    ours = seconds / scenarios.length / batch
    # A fall is chaotic, so round-off would part the two simulators.
    calm = np.argsort(problem.norms_cost(run))[batch // 2 :][:CHECKED]
    given, expected = scenarios.pick(calm).inputs, run.y[:, :, calm]
    for form in (joined, fused):
        seconds, y = timed(responses, form(design), given)
        theirs = seconds / scenarios.length / len(calm)
        apart = np.abs(y - expected).max() / np.abs(expected).max()
        if not apart < 1e-6:
            raise SystemExit(f"the simulators disagree on {name} by {apart:.1e} of the response")
        mark = "✓" if theirs >= TARGET * ours else "✗"
        print(
            f"| {name} | {form.__name__} | {1e6 * ours:.3f} | {1e6 * theirs:.1f} "
            f"| {theirs / ours:,.0f}× {mark} | {apart:.0e} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--batch", type=int, default=256, help="scenarios side by side")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"| loop | form | ours, µs a sample | python-control | ratio (≥ {TARGET}) | apart |")
    print("| --- " * 6 + "|")
    with one_thread():
        for name in ("echo", "cartpole"):
            measure(name, options.batch, options.seed)


if __name__ == "__main__":
    main()
