"""Ready-made design problems: `youla.design(**youla.catalogue.problem("echo"))`."""

from pathlib import Path
from typing import Any

import numpy as np

from ren.explicit import Array
from youla.errors import InputError
from youla.problem_file import read_description, read_problem, suggestion

__all__ = ["describe", "names", "problem", "square_waves"]

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    """Return the names of the problems, in order."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def problem(name: str) -> dict[str, Any]:
    """Return a problem as the keyword arguments of `youla.design`."""
    return read_problem(_path(name))


def describe(name: str) -> str:
    """Return one line about a problem."""
    return read_description(_path(name))


def square_waves() -> Array:
    """Return the published test of "echo": seven levels from 0 to 8, each 50 samples on, 50 off."""
    return np.kron(np.linspace(0, 8, 7), np.repeat([1, 0], 50))[:, None]


def _path(name: str) -> Path:
    if name not in names():
        raise InputError(f"the catalogue has no problem {name!r}; {suggestion(str(name), names())}")
    return _FOLDER / f"{name}.toml"
