"""What tuning minimises: the cost, a charge for output limits, and one for own constraints."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ren.explicit import Array
from youla.model import custom
from youla.model.costs import Cost, Term
from youla.model.problem import Problem
from youla.model.slopes import Node, differentiable
from youla.synthesis.target import INSET

_BACK_OFF = 0.02  # of a constraint's room at rest, so that it also holds in unseen scenarios


class Caution(NamedTuple):
    """How output limits are charged.

    They are moved in by the share `inset` of their room. Each sample past them counts `mean` times,
    and the largest excess as if it lasted for the share `peak` of the scenario.
    """

    inset: float
    mean: float
    peak: float


class Loss:
    """Functions of the loop's outputs [z; u; y] and the reference, as (time, channel, scenario).

    `channels` is how many of those are needed. Unless `exact`, the cost cannot be differentiated
    here and its nearest norms stand in. Such a constraint is left to the convex readout.
    """

    def __init__(self, problem: Problem, caution: Caution) -> None:
        plant, length = problem.plant, problem.horizon
        self._problem, self._caution, self._ends = problem, caution, [plant.nz, plant.nz + plant.nu]
        terms = problem.norms.terms
        # A peak by itself is indifferent to an offset, so a little of the mean goes with it.
        means = [Term("l1", 0.1 * t.z, 0.1 * t.u, 0.1 * t.du) for t in terms if t.kind == "peak"]
        self._norms = Cost((*terms, *means))

        variables = [cp.Variable((length, n)) for n in (plant.nz, plant.nu, plant.ny)]
        signals = problem.as_seen(*variables) | {"theta": cp.Constant(np.zeros(1))}
        self._own = None
        if problem.own_cost is not None:
            self._own = differentiable(custom.stated_cost(problem.own_cost, signals), variables)
        stated = custom.stated_excesses(problem.constraints, signals) if problem.constraints else []
        self._excesses = [node for each in stated if (node := differentiable(each, variables))]
        self.exact = problem.own_cost is None or self._own is not None
        self.channels = self._ends[1] + plant.ny * bool(
            self._own or self._excesses or problem.y_limited.any()
        )

        rest = np.zeros((length, self.channels, 1))
        self._resting = self._run(self._own, rest)[0] if self._own else 0.0
        self._room = [np.maximum(-self._run(node, rest)[0], 0) for node in self._excesses]
        self._sizes = np.array([room.max() for room in self._room])
        self._prices = np.ones(len(self._excesses))

    def cost(self, outputs: Array, r: Array) -> tuple[Array, Array]:
        """Return the size of each scenario's cost, and the cost's derivative by the outputs."""
        outputs, steady = self._errors(outputs, r)
        z, u, y = np.split(outputs, self._ends, axis=1)
        if self._own:
            costs, pullback = self._run(self._own, outputs)
            slopes = self._slopes(pullback, np.ones_like(costs), outputs)
            costs = np.abs(costs - self._resting)
        else:
            costs, slopes = self._norms.with_slopes(z, u, steady)
            slopes = np.concatenate([slopes, 0 * y], axis=1) if y.size else slopes
        if self._problem.y_limited.any():
            inset, mean, peak = self._caution
            beyond = self._problem.beyond(y, inset)
            if r.size:
                # Where the target itself lies in the inset, reaching it costs nothing.
                held = self._problem.steady
                aimed = (held.y @ held.aim).astype(y.dtype) @ r
                free = self._problem.beyond(aimed - self._problem.beyond(aimed, INSET), inset)
                beyond -= np.clip(beyond, np.minimum(free, 0), np.maximum(free, 0))
            shares = mean / len(y) + peak * (np.abs(beyond) == np.abs(beyond).max(axis=0))
            slope = np.sign(beyond) * (shares * self._problem.prices[:, None]).astype(y.dtype)
            slopes[:, self._ends[1] :] += slope
            costs = costs + np.einsum("tcs,tcs->s", slope, beyond)
        return costs, slopes

    def penalty(self, outputs: Array, r: Array) -> Array | float:
        """Return the slope of the charge for own constraints, and raise the broken ones' price."""
        if self._excesses:
            outputs = self._errors(outputs, r)[0]
        total: Array | float = 0.0
        for k, node in enumerate(self._excesses):
            excess, pullback = self._run(node, outputs)
            over = np.nan_to_num(np.maximum(excess + _BACK_OFF * self._room[k], 0))
            length = np.sqrt(np.square(over).reshape(-1, over.shape[-1]).sum(axis=0))
            self._sizes[k] = self._sizes[k] or over.max()
            if length.any():
                slope = self._prices[k] / self._sizes[k] * over / (length + 1e-300)
                total = total + self._slopes(pullback, slope, outputs)
            self._prices[k] = np.clip(
                self._prices[k] * (1.03 if excess.max() > 0 else 0.99), 0.3, 100
            )
        return total

    def settling(self, z: Array, r: Array) -> Array:
        """Return the slope of the late error under a held reference, as a share of its amplitude.

        A squared cost all but ignores a slow tail.
        """
        problem = self._problem
        weights = problem.quadratic_weights[0][:, None]
        size = weights * problem.steady.z @ problem.steady.aim * problem.reference_size
        # Only what follows the reference can be brought to zero under a load.
        weights = weights * (np.abs(size).max(axis=1) > 0.1 * np.abs(size).max())[:, None]
        weights = (weights / (np.linalg.norm(size) or np.inf)).astype(z.dtype)
        error = weights * problem.errors(z, r)[0]
        late = np.linspace(0, 1, len(z), dtype=z.dtype)[:, None, None] ** 2 * (3 / len(z))
        return late * weights * error / (np.abs(error) + 1e-4)

    def _errors(self, outputs: Array, r: Array) -> tuple[Array, Array | None]:
        z, steady = self._problem.errors(outputs[:, : self._ends[0]], r)
        if steady is not None:
            outputs = np.concatenate([z, outputs[:, self._ends[0] :]], axis=1)
        return outputs, steady

    def _run(self, node: Node, outputs: Array) -> tuple[Array, Any]:
        return node(np.split(outputs, self._ends, axis=1))

    def _slopes(self, pullback: Any, slope: Array, outputs: Array) -> Array:
        slopes = np.zeros_like(outputs)
        pullback(slope, np.split(slopes, self._ends, axis=1))
        return slopes
