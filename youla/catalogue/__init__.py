"""Ready-made design problems: `youla.design(**youla.catalogue.problem("echo"))`."""

from typing import Any

import numpy as np

from ren.explicit import Array
from youla.problem_file import catalogue_file, catalogue_names, read_description, read_problem

__all__ = ["describe", "names", "problem", "square_waves"]


def names() -> list[str]:
    """Return the names of the problems, in order."""
    return catalogue_names()


def problem(name: str) -> dict[str, Any]:
    """Return a problem as the keyword arguments of `youla.design`."""
    return read_problem(catalogue_file(name))


def describe(name: str) -> str:
    """Return one line about a problem."""
    return read_description(catalogue_file(name))


def square_waves() -> Array:
    """Return the published test of "echo": seven levels from 0 to 8, each 50 samples on, 50 off."""
    return np.kron(np.linspace(0, 8, 7), np.repeat([1, 0], 50))[:, None]
