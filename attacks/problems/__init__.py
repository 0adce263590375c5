"""The problems that a guard is built for.

A problem's disturbance and reference are its normal operation, and its `y_limits` are the safe set.
"""

from pathlib import Path

from youla.errors import InputError
from youla.model.posing import pose
from youla.model.problem import Problem
from youla.problem_file import catalogue_file, read_problem

_FOLDER = Path(__file__).parent
# Keys of a problem file that choose a design's method, and say nothing of the problem.
_METHOD = ("reservoir", "samples", "seed")


def guarded(name: str | Path) -> Problem:
    """Return the problem in a TOML file, or a built-in one: "cartpole" or "cartpole-ini"."""
    paths = (Path(name), _FOLDER / f"{name}.toml")
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        path = Path(name) if Path(name).suffix else catalogue_file(str(name))
    problem = pose(**{k: v for k, v in read_problem(path).items() if k not in _METHOD})
    require_guardable(problem)
    return problem


def require_guardable(problem: Problem) -> None:
    """Refuse a problem that lacks the limits which a guard works with."""
    if not all(abs(end).max() < float("inf") for end in problem.u_limits):
        raise InputError("a guard rates commands across their range: give u_limits on both sides")
    if not problem.y_limited.any():
        raise InputError("a guard needs a safe set: give y_limits, beyond which a run has failed")
