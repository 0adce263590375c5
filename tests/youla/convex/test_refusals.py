import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest

from youla import memory
from youla.convex import Link, solve_readout
from youla.convex.calling import call_with_signals
from youla.errors import InfeasibleError, InputError, TooLargeError


@pytest.mark.parametrize("cost", ["l1", "l2", "peak"])
@pytest.mark.parametrize(
    ("constraints", "named"),
    [
        (lambda z, u: [z <= 1e3, u <= 1, u[7] >= 1.01], r"s\[1\] and constraints\[2\] together"),
        (lambda z, u: [u <= 1e3, cp.abs(z) <= 0.01], r"meets constraints\[1\]\."),
        (
            lambda u: [u[3] == 1, u <= 1e3, u[3] == 2],
            r"meets constraints\[0\] and constraints\[2\]",
        ),
        (lambda u: [u[3] == 2, u <= 1], r"meets constraints\[0\] and constraints\[1\] together"),
        (lambda u: [u[3] >= 5, cp.norm1(u) <= 9], r"s\[0\] and constraints\[1\] together"),
        (lambda u: [u <= 1, u <= -np.inf], r"meets constraints\[1\]\."),
    ],
)
def test_infeasible_constraints_are_named(links, cost, constraints, named, solver):
    with pytest.raises(InfeasibleError, match=named):
        solve_readout(links, cost, constraints, solver=solver)


@pytest.mark.parametrize(
    ("cost", "constraints"),
    [
        (lambda z: cp.sum(z), None),
        (lambda u: cp.sum(u), lambda u: u <= 1),
        (lambda z: cp.norm1(z) + cp.Variable(), lambda u: u <= 1),
        (lambda z, u: cp.sum_squares(z[:, 0]) + cp.sum(u[:, 1]), lambda u: u <= 1),
    ],
)
def test_unbounded(links, cost, constraints, solver):
    with pytest.raises(InputError, match="unbounded"):
        solve_readout(links, cost, constraints, regulariser=0, solver=solver)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": lambda z: -cp.norm1(z)}, "cost is not convex.*concave"),
        ({"cost": lambda z: cp.abs(z)}, r"scalar, found shape \(120, 2\)"),
        ({"cost": lambda z: None}, "must return a cvxpy expression, found NoneType"),
        ({"cost": lambda z: 0}, "Neither the cost nor the constraints use a signal"),
        ({"cost": "l3"}, "Unknown cost 'l3'"),
        ({"cost": 3}, "Expected a function"),
        ({"cost": lambda z: cp.norm1(z - np.nan)}, "NaN"),
        ({"cost": lambda z: cp.norm1(z - cp.Variable(integer=True))}, "Integer"),
        ({"cost": lambda z: cp.norm1(z - cp.Parameter())}, "cannot compile.*parameters"),
        ({"constraints": lambda u: [u <= 1, cp.abs(u) >= 1]}, r"constraints\[1\] is not convex"),
        ({"constraints": lambda u: [u <= 1, True]}, r"constraints\[1\] must be a cvxpy constraint"),
        ({"constraints": lambda u: u}, r"constraints\[0\] must be a cvxpy constraint"),
        ({"regulariser": -1}, "regulariser must be"),
        ({"regulariser": np.nan}, "regulariser must be"),
        ({"solver": "mosek"}, "Unknown solver"),
        ({"links": {}}, "at least one"),
        ({"links": {"z": (np.ones(3), np.ones((3, 2)))}}, "must be a Link, found tuple"),
        ({"links": {"theta": Link(np.ones(3), np.ones((3, 2)))}}, "cannot be named 'theta'"),
        ({"links": {"y": Link(np.ones(3), np.ones((3, 2)))}}, "penalises z, but the signals are y"),
        ({"links": {"z": Link(np.ones(3), np.ones((4, 2)))}}, r"shape \(3, 2\), found \(4, 2\)"),
        ({"links": {"z": Link(np.ones(3), np.ones(3))}}, r"\(P,\), found \(3,\)"),
        ({"links": {"z": Link(np.ones(3), 1j * np.ones((3, 2)))}}, "real numbers"),
        ({"links": {"z": Link(np.array([np.inf]), np.ones((1, 2)))}}, "'z' holds NaN"),
        ({"links": {"z": Link(np.ones(1), np.array([[1, np.nan]]))}}, "'z' holds NaN"),
    ],
)
def test_bad_input(links, arguments, message):
    with pytest.raises(InputError, match=message):
        solve_readout(**{"links": links, "cost": "l1", **arguments})


def test_links_must_agree_on_the_number_of_features(links):
    with pytest.raises(InputError, match=r"'v'.*shape \(3, 16\), found \(3, 2\)"):
        solve_readout({**links, "v": Link(np.ones(3), np.ones((3, 2)))}, "l1")


def test_a_problem_too_large_is_refused_before_allocating():
    huge = Link(np.broadcast_to(1.0, 10**10), np.broadcast_to(1.0, (10**10, 500)))
    with pytest.raises(TooLargeError, match=r"500 features .* 40,000.0 GB .* fewer samples"):
        solve_readout({"z": huge}, "l1")


def test_clarabel_is_refused_sooner(links, monkeypatch):
    monkeypatch.setattr(memory, "machine_memory", lambda: 500_000)
    assert solve_readout(links, "l1").solver == "structured"
    with pytest.raises(TooLargeError, match="Clarabel"):
        solve_readout(links, "l1", solver="clarabel")


SIGNALS = {"z": 1, "u": 2, "theta": 3}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda u, z: (u, z), (2, 1)),
        (lambda u, /, *, theta: (u, theta), (2, 3)),
        (lambda z, **rest: rest, {"u": 2, "theta": 3}),
        (lambda s: (s.z, s.theta), (1, 3)),
        (lambda s, weight=5: weight * s.u, 10),
        (lambda u, weight=5: weight * u, 10),
    ],
)
def test_calling_convention(function, expected):
    assert call_with_signals(function, SIGNALS) == expected


@pytest.mark.parametrize("function", [lambda z, y: 0, lambda a, b: 0, lambda: 0, lambda s: s.y])
def test_unknown_signals_are_refused_with_the_names(function):
    with pytest.raises(InputError, match="signals are z, u, theta"):
        call_with_signals(function, SIGNALS)


def test_links_and_calling_need_no_cvxpy():
    code = "import sys, youla.convex.calling; sys.exit('cvxpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("decades", [20, 52, 200])
def test_a_feature_that_has_diverged(links, decades, solver):
    Phi = links["z"].Phi.copy()
    Phi[:, 1, 3] = np.logspace(0, decades, len(Phi))
    with pytest.raises(InputError, match=r"link 'z'.*diverged"):
        solve_readout({"z": Link(links["z"].offset, Phi)}, "l1", solver=solver)


@pytest.mark.parametrize("size", [1e12, 1e52])
def test_one_channel_of_huge_features_beside_ordinary_offsets(links, size, solver):
    z = Link(links["z"].offset, links["z"].Phi * np.array([[size], [1]]))
    with pytest.raises(InputError, match=r"link 'z'.*out of all proportion"):
        solve_readout({"z": z}, "l1", solver=solver)
