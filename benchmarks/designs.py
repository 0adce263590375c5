"""Design the catalogue's disturbance problems and 50 random plants, and check each result.

    python benchmarks/designs.py                      # about seven minutes
    python benchmarks/designs.py --random 300 350     # other seeds

A refusal of the margin is checked twice: the margin that it names must design, and where the plant
has one unstable pole and one input or one output, the least gain that any linear controller can
reach is computed by interpolation. A refusal is necessary if that is 1 or more.
"""

import argparse
import itertools
import re
import statistics

import control
import numpy as np
from harness import catalogue
from plants import random_problem

import youla
from youla.model.margin import Margin


def least_gain(arguments):
    """Return inf ‖W·T‖∞ over all stabilising controllers and input scalings, or None."""
    plant = arguments["plant"]
    plant = plant if plant.isdtime() else control.c2d(plant, arguments["dt"])
    poles = plant.poles()
    if (np.abs(poles) > 1).sum() != 1 or min(plant.ninputs, plant.noutputs) > 1:
        return None
    pole = poles[np.abs(poles).argmax()].real
    z = np.exp(2j * np.pi * (np.arange(2**15) + 0.5) / 2**15)
    near = pole * (1 + 1e-7)
    # With the pole reflected inside, the plant is stable and has the same gain on the circle.
    on_circle = np.abs(plant(z, squeeze=False))
    at_pole = np.abs(plant(near, squeeze=False)) * (near - pole) / (pole * near - 1)
    poisson = (pole**2 - 1) / np.abs(z - pole) ** 2
    first, second = Margin(0.1, 1).weight
    gains = []
    for rest in itertools.product(np.geomspace(1e-3, 1e3, 13), repeat=plant.ninputs - 1):
        scale = np.array([1, *rest]) / np.linalg.norm(at_pole, axis=0)
        size = np.linalg.norm(on_circle * scale[:, None], axis=(0, 1))
        gains.append(np.exp(np.mean(poisson * np.log(size))) / np.linalg.norm(at_pole * scale))
    return abs(first + second / pole) * min(gains)


def attempt(name, arguments):
    """Print one row, and return the design or None."""
    try:
        design = youla.design(**arguments)
    except youla.MarginError as error:
        gain, delay = re.findall(r"model_error=([\d.e-]+), delay_error=(\d+)", str(error))[1]
        smaller = {"model_error": float(gain), "delay_error": int(delay)}
        least = least_gain(arguments)
        floor = "unknown" if least is None else f"{least:.2f}"
        print(f"| {name} | margin refused; least possible gain {floor} |")
        attempt(f"{name}, with {smaller}", arguments | smaller)
        return None
    except youla.Error as error:
        print(f"| {name} | refused: {error} |")
        return None
    unseen, costs = design.validation.cases["unseen"], design.candidates
    ratios = [
        f"{unseen.cost / costs[other].cost:.2f}" if other in costs else "–"
        for other in ("base controller", "linear Q")
    ]
    assert design.certificate.verify()
    print(
        f"| {name} | {design.seconds:.1f} | {design.certificate.scope} | {unseen.saturated:.0%} | "
        f"{' | '.join(ratios)} | {unseen.lost}/{len(unseen.costs)} |",
        flush=True,
    )
    return design


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--random", type=int, nargs=2, default=(200, 250), help="range of seeds")
    parser.add_argument("--no-catalogue", action="store_true")
    options = parser.parse_args()
    print("| problem | seconds | scope | saturated | cost / base | cost / linear Q | lost |")
    print("|---|---|---|---|---|---|---|")
    for name in [] if options.no_catalogue else catalogue(tracking=False):
        attempt(name, youla.catalogue.problem(name))
    problems = {seed: random_problem(seed) for seed in range(*options.random)}
    designs = [attempt(f"{seed} ({kind})", asked) for seed, (kind, asked) in problems.items()]
    if done := [design for design in designs if design]:
        seconds = [design.seconds for design in done]
        gain = [d.validation.cost / next(iter(d.candidates.values())).cost for d in done]
        print(
            f"\n{len(done)} of {len(designs)} random plants designed, in a median of "
            f"{statistics.median(seconds):.1f} s (at most {max(seconds):.1f} s), at a median of "
            f"{statistics.median(gain):.2f} times the base controller's cost"
        )


if __name__ == "__main__":
    main()
