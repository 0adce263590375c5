"""Costs in numpy, in cvxpy and differentiated must be one function."""

import cvxpy as cp
import numpy as np
import pytest

import youla
from youla.model import custom
from youla.model.slopes import differentiable

M = np.array([[1.0, -2.0, 0.5], [0.3, 0.0, 1.0]])
EXPRESSIONS = {
    "norms": lambda z, u: cp.norm1(z @ M) + cp.norm(z, "fro") + cp.norm_inf(u) + cp.pnorm(z, 3),
    "by row": lambda z, u: cp.sum(cp.norm(z, 2, axis=1)) + cp.sum(cp.max(z, axis=0)),
    "squares": lambda z, u: cp.sum_squares(cp.diff(u, axis=0)) / 3 + cp.mean(cp.power(z, 4)),
    "nested": lambda z, u: cp.sum(cp.square(cp.pos(cp.abs(z[2:, 1]) - 0.5))) - cp.min(u),
    "smooth": lambda z, u: (
        cp.sum(cp.huber(z, 0.7) + cp.exp(z) + cp.logistic(z)) + cp.log_sum_exp(u)
    ),
    "not scalar": lambda z, u: (
        cp.abs(cp.multiply([1.0, 3.0], z))[[0, 3]].T - cp.minimum(u[0, 0], 0.2)
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_slopes_agree_with_differences_of_cvxpy_values(name):
    rng, variables = np.random.default_rng(0), [cp.Variable((7, 2)), cp.Variable((7, 1))]
    expression = EXPRESSIONS[name](*variables)
    node = differentiable(expression, variables)
    signals, steps = ([rng.standard_normal((*v.shape, 3)) for v in variables] for _ in range(2))
    value, pullback = node(signals)
    weights, slopes = rng.standard_normal(value.shape), [0 * signal for signal in signals]
    pullback(weights, slopes)

    def by_cvxpy(k, length):
        for variable, signal, step in zip(variables, signals, steps, strict=True):
            variable.value = (signal + length * step)[..., k]
        return expression.value

    for k in range(3):
        np.testing.assert_allclose(value[..., k], by_cvxpy(k, 0))
        expected = np.sum(weights[..., k] * (by_cvxpy(k, 1e-6) - by_cvxpy(k, -1e-6))) / 2e-6
        found = sum(np.sum((a * b)[..., k]) for a, b in zip(slopes, steps, strict=True))
        assert found == pytest.approx(expected, rel=1e-5)


def test_an_unknown_atom_is_declined():
    z = cp.Variable((7, 2))
    assert differentiable(cp.sum_largest(z, 3), [z]) is None


@pytest.mark.parametrize("norm", [youla.l1, youla.l2, youla.peak])
def test_built_in_costs(norm):
    rng = np.random.default_rng(0)
    cost = (norm([1, 2], 1.5, 1.2) + youla.l1(0, 0.1)).sized(2, 1)
    z, u = rng.standard_normal((9, 2, 4)), rng.standard_normal((9, 1, 4))
    values, slopes = cost.with_slopes(z, u)

    first = np.concatenate(
        [z[:, 0, 0], 2 * z[:, 1, 0], 1.5 * u[:, 0, 0], 1.2 * np.diff(u[:, 0, 0])]
    )
    by_hand = {youla.l1: np.abs(first).sum() / 9, youla.l2: first @ first / 9}
    assert values[0] == pytest.approx(
        by_hand.get(norm, np.abs(first).max()) + 0.1 * np.abs(u[..., 0]).mean()
    )
    stacked = (cp.Constant(s.transpose(2, 0, 1).reshape(36, -1)) for s in (z, u))
    assert custom.stated_norms(cost, *stacked, 4).value == pytest.approx(values.sum())
    step = 1e-7 * rng.standard_normal(slopes.shape)
    moved = cost.per_scenario(z + step[:, :2], u + step[:, 2:])
    np.testing.assert_allclose(moved - values, (slopes * step).sum(axis=(0, 1)), rtol=1e-4)


def test_the_nearest_norms_recover_a_sum_of_norms():
    cost = (youla.l1([2, 0]) + youla.l2([0, 3], 0.5, 1)).sized(2, 1)
    fitted = custom.nearest_norms(cost.per_scenario, np.ones(2), np.ones(1), 100)
    z, u = np.split(np.random.default_rng(0).standard_normal((100, 3, 5)), [2], axis=1)
    np.testing.assert_allclose(fitted.per_scenario(z, u), cost.per_scenario(z, u), rtol=1e-4)
