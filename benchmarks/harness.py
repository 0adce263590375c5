"""What the comparisons on the catalogue share: arguments, parallel runs and Markdown tables."""

import argparse
import json
import math
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import youla
from youla.laws.writing import write_atomically
from youla.synthesis.threads import one_thread

TUNINGS = {"delay_error=0": {"delay_error": 0}, "defaults": {}}


def catalogue(tracking):
    """Return the names of the problems with a reference, or of those without."""
    names = youla.catalogue.names()
    return [name for name in names if ("reference" in youla.catalogue.problem(name)) == tracking]


def designed(arguments, tuning, seed):
    return youla.design(**arguments | TUNINGS[tuning] | {"seed": seed})


def worst_corner(comparison, name):
    corners = comparison.design.problem.margin.corners
    return max((comparison.costs(name, str(corner)) for corner in corners), key=np.mean)


def parser(description, known):
    """Return a parser of the shared arguments. With no problem named, `problems` is empty."""

    def problem(name):
        if name not in known:
            raise argparse.ArgumentTypeError(f"no such problem: {name}")
        return name

    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("problems", nargs="*", type=problem, metavar="PROBLEM", help=", ".join(known))
    made.add_argument("--jobs", type=int, default=1, help="problems to run side by side")
    made.add_argument("--seed", type=int, default=0)
    made.add_argument("--json", type=Path, metavar="FILE", help="where to put the raw numbers")
    return made


def measured(measure, names, options):
    """Yield each name with the dict `measure(name)`, in order, and keep the JSON file up to date.

    Where youla refuses the problem, the dict holds the reason as "refused".
    """
    results = {}
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        each = (pool.map if options.jobs > 1 else map)(partial(_attempt, measure), names)
        for name, found in zip(names, each, strict=True):
            results[name] = found
            if options.json:
                # JSON has no NaN.
                plain = json.loads(json.dumps(results), parse_constant=lambda _: None)
                write_atomically(options.json, json.dumps(plain, indent=1).encode())
            yield name, found


def _attempt(measure, name):
    start = time.process_time()
    with one_thread():
        try:
            found = measure(name)
        except youla.Error as error:
            found = {"refused": str(error)}
    return found | {"cpu seconds": time.process_time() - start}


def mark(met):
    return "✓" if met else "✗"


def cell(figure, *target):
    """Show a figure with its interval, and whether it lies in the range `target`, if given."""
    value, error = figure["value"], figure["error"]
    if math.isnan(value):
        return "–"
    style = ".3g" if abs(value) >= 1e4 else ".3f"
    verdict = f" {mark(target[0] <= value <= target[1])}" if target else ""
    return f"{value:{style}} ± {error:{style}}{verdict}"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def head(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def foot(results):
    print(f"\n{sum(found['cpu seconds'] for found in results.values()) / 60:.1f} CPU minutes")
