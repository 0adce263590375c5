"""The echo-REN example: its cost on the square waves, and the whole design against one solve.

    python benchmarks/echo.py     # about two minutes

The first design pays for importing torch and cvxpy and for loading the compiled kernels, and is
timed with that. Run it twice after installing, since the very first run also compiles them.
"""

import argparse
import time

import numpy as np

import youla


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13, 14, 15])
    options = parser.parse_args()
    waves, seconds = youla.catalogue.square_waves(), []
    for label, margin in (("defaults", {}), ("delay_error=0", {"delay_error": 0})):
        costs = []
        for seed in options.seeds:
            start = time.perf_counter()
            design = youla.design(**youla.catalogue.problem("echo"), **margin, seed=seed)
            seconds.append(time.perf_counter() - start)
            assert design.certificate.verify()
            costs.append(np.abs(design.simulate(waves).z).sum())
        print(f"{label}: ‖z‖₁ from {min(costs):.1f} to {max(costs):.1f} over {len(costs)} seeds")

    from solver import cvxpy_clarabel, readout_problem

    links = readout_problem(5_000, 10, 95, seed=0)
    peer = cvxpy_clarabel(links).seconds
    print(f"cvxpy + Clarabel on the 5,000 × {links['z'].Phi.shape[-1]} readout: {peer:.1f} s")
    for label, ours in (("first design", seconds[0]), ("median design", np.median(seconds[1:]))):
        print(f"{label}: {ours:.1f} s, {ours / peer:.2f} of that")


if __name__ == "__main__":
    main()
