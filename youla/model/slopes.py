"""Values and derivatives of a cvxpy expression, for many scenarios at once.

cvxpy's own `grad` takes milliseconds a scenario, and tuning needs tens of thousands. Here each
affine stretch of the expression becomes one sparse matrix, and the common atoms are written out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse
import scipy.special

from ren.explicit import Array

# Given the derivative by a node's value, add the derivatives by the signals to the list.
Pullback = Callable[[Array, list[Array]], None]
# From the signals to the value and its pullback. Every array has a last axis over scenarios.
Node = Callable[[Sequence[Array]], tuple[Array, Pullback]]
_MOST_ATOMS = 40


def differentiable(expression: Any, signals: Sequence[Any]) -> Node | None:
    """Compile `expression` of the variables `signals`; None if it has an atom that is not known."""
    try:
        node = _compile(expression, list(signals), iter(range(_MOST_ATOMS)))
    except (NotImplementedError, StopIteration):
        return None
    rng = np.random.default_rng(0)
    for signal in signals:
        signal.value = rng.standard_normal(signal.shape)
    with np.errstate(all="ignore"):
        ours = node([signal.value[..., None] for signal in signals])[0][..., 0]
        return node if np.allclose(ours, expression.value, equal_nan=True) else None


def _compile(expression: Any, signals: list[Any], budget: Any) -> Node:
    atoms: list[tuple[Any, Any]] = []

    def affine_part(part: Any) -> Any:
        if part.is_affine():
            return part
        if isinstance(part, cp.atoms.affine.affine_atom.AffAtom):
            return part.copy([affine_part(argument) for argument in part.args])
        next(budget)
        atoms.append((cp.Variable(part.shape), part))
        return atoms[-1][0]

    outer = affine_part(expression)
    inner = [_atom(atom, signals, budget) for _, atom in atoms]
    inputs = [*signals, *(variable for variable, _ in atoms)]
    for variable in inputs:
        variable.value = np.zeros(variable.shape)
    offset, jacobians = np.ravel(outer.value, order="F")[:, None], outer.grad
    matrices = {
        k: scipy.sparse.csr_array(_as_matrix(jacobians[v], v.size, outer.size))
        for k, v in enumerate(inputs)
        if any(v is used for used in outer.variables())
    }
    forward = {k: matrix.T.tocsr() for k, matrix in matrices.items()}

    def node(values: Sequence[Array]) -> tuple[Array, Pullback]:
        found = [each(values) for each in inner]
        known = [*values, *(value for value, _ in found)]
        total = np.repeat(offset, values[0].shape[-1], axis=1)
        for k, matrix in forward.items():
            total += matrix @ _flat(known[k])

        def pullback(slope: Array, sums: list[Array]) -> None:
            for k, matrix in matrices.items():
                part = _shaped(matrix @ _flat(slope), inputs[k].shape)
                if k < len(values):
                    sums[k] += part
                else:
                    found[k - len(values)][1](part, sums)

        return _shaped(total, outer.shape), pullback

    return node


def _atom(atom: Any, signals: list[Any], budget: Any) -> Node:
    rule = next((_RULES[c.__name__] for c in type(atom).__mro__ if c.__name__ in _RULES), None)
    if rule is None or (rule is _sum_squares and not atom.args[1].is_constant()):
        raise NotImplementedError
    elementwise = isinstance(atom, cp.atoms.elementwise.elementwise.Elementwise)
    arguments = [a + np.zeros(atom.shape) for a in atom.args] if elementwise else atom.args[:1]
    children = [_compile(argument, signals, budget) for argument in arguments]
    axis = getattr(atom, "axis", None)
    ndim = arguments[0].ndim
    axes = (
        ()
        if elementwise
        else tuple(range(ndim))
        if axis is None
        else tuple(np.mod(np.ravel(axis), ndim))
    )

    def node(values: Sequence[Array]) -> tuple[Array, Pullback]:
        found = [child(values) for child in children]
        value, partials = rule(
            atom, axes, np.array([x for x, _ in found]) if len(found) > 1 else found[0][0]
        )

        def pullback(slope: Array, sums: list[Array]) -> None:
            each = partials * slope.reshape(value.shape)
            for part, (_, back) in zip(each if len(found) > 1 else [each], found, strict=True):
                back(part, sums)

        return value.reshape(*atom.shape, -1), pullback

    return node


def _as_matrix(jacobian: Any, rows: int, columns: int) -> Any:
    if jacobian is None:
        raise NotImplementedError
    return jacobian if scipy.sparse.issparse(jacobian) else np.reshape(jacobian, (rows, columns))


def _flat(x: Array) -> Array:
    """cvxpy numbers the entries of a matrix down its columns."""
    return x.transpose(*reversed(range(x.ndim - 1)), -1).reshape(-1, x.shape[-1])


def _shaped(x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(*shape[::-1], -1).transpose(*reversed(range(len(shape))), -1)


def _extreme(x: Array, axes: Any, pick: Any) -> tuple[Array, Array]:
    value = pick(x, axis=axes, keepdims=True)
    return value, (x == value) / np.maximum((x == value).sum(axis=axes, keepdims=True), 1)


def _pnorm(x: Array, axes: Any, p: float) -> tuple[Array, Array]:
    if p == np.inf:
        value, share = _extreme(np.abs(x), axes, np.max)
        return value, share * np.sign(x)
    value = (np.abs(x) ** p).sum(axis=axes, keepdims=True) ** (1 / p)
    return value, np.sign(x) * (np.abs(x) / (value + 1e-300)) ** (p - 1)


def _sum_squares(atom: Any, axes: Any, x: Array) -> tuple[Array, Array]:
    divisor = atom.args[1].value
    return (x * x).sum(axis=axes, keepdims=True) / divisor, 2 * x / divisor


def _huber(atom: Any, axes: Any, x: Array) -> tuple[Array, Array]:
    inside = np.clip(x, -atom.M.value, atom.M.value)
    return inside * (2 * x - inside), 2 * inside


def _power(atom: Any, axes: Any, x: Array) -> tuple[Array, Array]:
    p = float(atom.p.value)
    return x**p, p * x ** (p - 1)


# (atom, the axes that it reduces, its argument) -> its value, and the derivative by the argument
_RULES: dict[str, Callable[[Any, Any, Array], tuple[Array, Array]]] = {
    "abs": lambda atom, axes, x: (np.abs(x), np.sign(x)),
    "exp": lambda atom, axes, x: (np.exp(x), np.exp(x)),
    "logistic": lambda atom, axes, x: (np.logaddexp(0, x), scipy.special.expit(x)),
    "maximum": lambda atom, axes, x: _extreme(x, 0, np.max),
    "minimum": lambda atom, axes, x: _extreme(x, 0, np.min),
    "max": lambda atom, axes, x: _extreme(x, axes, np.max),
    "min": lambda atom, axes, x: _extreme(x, axes, np.min),
    "norm1": lambda atom, axes, x: _pnorm(x, axes, 1),
    "norm_inf": lambda atom, axes, x: _pnorm(x, axes, np.inf),
    "Pnorm": lambda atom, axes, x: _pnorm(x, axes, float(atom.p)),
    "log_sum_exp": lambda atom, axes, x: (
        scipy.special.logsumexp(x, axes, keepdims=True),
        scipy.special.softmax(x, axes),
    ),
    "quad_over_lin": _sum_squares,
    "HuberAtom": _huber,
    "Power": _power,
}
