"""The published recipe at full size: 50 states, 500 neurons, 25,000 samples and no margin.

    python benchmarks/published.py              # the design alone, in under a minute
    python benchmarks/published.py --baseline   # then cvxpy + Clarabel, for up to 30 minutes

The baseline gets the design's own features, whitened and without the dependent ones. It is charged
its processor time where that is less than its wall time, so a busy machine cannot flatter us.
"""

import argparse
import resource
import time

import numpy as np
from solver import cvxpy_clarabel, objective, structured

import youla
from youla.model.posing import pose
from youla.synthesis.candidates import published_start
from youla.synthesis.link import linearise

SAMPLES = 25_000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", action="store_true", help="also run cvxpy + Clarabel")
    parser.add_argument("--limit", type=float, default=1800, help="seconds for the baseline")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    cost = youla.l1() + youla.l2(z=0, u=0.01)
    asked = youla.catalogue.problem("echo") | {"cost": cost, "model_error": 0, "delay_error": 0}
    reservoir = youla.random_reservoir(50, 500)
    design = youla.design(**asked, reservoir=reservoir, samples=SAMPLES, seed=options.seed)
    (readout,) = design.readouts
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    square = np.abs(design.simulate(youla.catalogue.square_waves()).z).sum()
    print(f"design {design.seconds:.1f} s, peak memory {peak:.2f} GB, square waves {square:.1f}")
    print(f"its solve: {SAMPLES:,} × {len(readout.theta)} in {readout.seconds:.2f} s", flush=True)
    if not options.baseline:
        return

    problem = pose(**asked)
    rng = np.random.default_rng(options.seed).spawn(2)[0]
    count = SAMPLES // problem.horizon
    fitting, drafts = published_start(problem, reservoir, count, rng, lambda *_: None)
    draft = drafts["random REN"]
    links = linearise(problem, draft, fitting.scenarios, "z", clipped=False).links
    links = {name: links[name] for name in "zu"}
    ours = structured(links)
    print(f"solve_readout, on exactly the baseline's problem: {ours.seconds:.2f} s", flush=True)
    start = time.process_time()
    theirs = cvxpy_clarabel(links, options.limit)
    processor = time.process_time() - start
    ratio = min(theirs.seconds, processor) / max(ours.seconds, readout.seconds)
    print(f"cvxpy + Clarabel: {theirs.seconds:.0f} s ({processor:.0f} s of processor time)")
    if np.isnan(theirs.theta).any():
        print(f"It did not finish, so the ratio is at least {ratio:.0f}")
    else:
        gap = objective(links, ours.theta) / objective(links, theirs.theta) - 1
        print(f"ratio {ratio:.0f}; the optima differ by {gap:.1e}")


if __name__ == "__main__":
    main()
