"""Screening changes the work, and never the answer."""

import logging
import re

import cvxpy as cp
import numpy as np
import pytest

from youla.convex import Link, interior_point, solve_readout
from youla.errors import InfeasibleError


def box(u):
    return cp.abs(u) <= 2


PROBLEMS = {
    "l1": ("l1", box),
    "l2": ("l2", box),
    "peak": ("peak", box),
    "huber": (lambda z: cp.sum(cp.huber(z)), box),
    "linear": (lambda z: cp.sum(z), box),
    "soft bound": (lambda z, u: cp.norm1(z) + 3 * cp.sum(cp.pos(cp.abs(u) - 1)), None),
    "budget": ("l1", lambda u: cp.norm1(u) <= 1000),
    "rate": ("l1", lambda u: cp.abs(cp.diff(u)) <= 2),
    "equality": ("l1", lambda u: [box(u), u[:2] == 0.1]),
    "sparse": (lambda z, theta: cp.norm1(z) + 20 * cp.norm1(theta), box),
}


@pytest.fixture
def tall_links() -> dict[str, Link]:
    rng = np.random.default_rng(0)
    U = np.maximum(rng.normal(size=(3200, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=10), 0)
    Z = U + 0.3 * rng.normal(size=U.shape)
    offset = Z @ rng.normal(size=10) + rng.laplace(size=3200)
    return {"z": Link(offset, Z), "u": Link(np.zeros(3200), U)}


def solve(links, name="l1"):
    return solve_readout(links, *PROBLEMS[name], solver="structured")


def assert_same_as_on_all_rows(readout, links, name, monkeypatch):
    monkeypatch.setattr(interior_point, "TALL_ROWS", np.inf)
    assert readout.objective == pytest.approx(solve(links, name).objective, rel=1e-7)
    assert max(readout.residuals) < 1e-7


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_optimum_does_not_move(tall_links, name, monkeypatch):
    assert_same_as_on_all_rows(solve(tall_links, name), tall_links, name, monkeypatch)


def test_few_iterations_see_all_rows(tall_links, caplog):
    with caplog.at_level(logging.DEBUG, "youla.convex"):
        readout = solve(tall_links)
    first = next(i for i, line in enumerate(caplog.messages) if line.startswith("Keeping"))
    kept, rows = map(int, re.findall(r"\d+", caplog.messages[first]))
    assert first <= 8
    assert kept < rows / 3
    assert readout.objective == pytest.approx(np.abs(readout.signals["z"]).sum(), rel=1e-7)
    assert np.abs(readout.signals["u"]).max() < 2 + 1e-7


@pytest.mark.parametrize("name", ["l1", "peak", "linear"])
@pytest.mark.parametrize("kept", [0.0, 0.002])
def test_a_screen_that_keeps_too_little_is_caught(tall_links, name, kept, monkeypatch, caplog):
    monkeypatch.setattr(interior_point, "KEPT", kept)
    with caplog.at_level(logging.DEBUG, "youla.convex"):
        readout = solve(tall_links, name)
    assert caplog.text.count("Keeping") > 1
    assert_same_as_on_all_rows(readout, tall_links, name, monkeypatch)


def test_a_conflict_is_still_named(tall_links):
    with pytest.raises(InfeasibleError, match=r"constraints\[0\] and constraints\[1\]"):
        solve_readout(tall_links, "l1", lambda u: [u <= 2, u[7] >= 2.01], solver="structured")


def test_a_solve_repeats_exactly(tall_links):
    np.testing.assert_array_equal(solve(tall_links).theta, solve(tall_links).theta)
