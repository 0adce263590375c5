"""Offset-free constrained MPC: LQG's observer, and a QP on DAQP at each sample.

The work around the solver is compiled, as that of the designed law is, so that step times compare
methods and not languages.
"""

from collections.abc import Callable
from functools import cache

import daqp  # type: ignore[import-not-found]
import numpy as np
from numba import njit, typeof
from numpy.typing import ArrayLike, NDArray

from ren.explicit import Array
from youla.baselines.condensing import Programme, condense, dynamics
from youla.errors import InputError
from youla.model.arguments import per_channel
from youla.model.problem import Problem
from youla.simulation.simulator import Feedback
from youla.synthesis.lqg import Base

# A plan this many times its natural size beyond a limit belongs to a lost run.
_LOST = 1e5


class Mpc:
    """The law. `condensing` states what it minimises.

    Where the QP cannot be solved, which takes a run that is already lost, the input that would be
    best without limits is clipped.
    """

    def __init__(
        self, problem: Problem, base: Base, effort: float, blend: float, horizon: int
    ) -> None:
        self.problem, self.horizon = problem, horizon
        self.programme = qp = condense(problem, base, effort, blend, horizon)
        A, B, C = dynamics(problem, base)
        correction = np.eye(len(A)) - base.L @ C
        estimate = np.hstack([correction @ A, correction @ B, base.L])
        # From [last estimate, last u, y] to [estimate, u without limits, shift of the QP's bounds].
        self.linear = (np.vstack([np.eye(len(A)), qp.free, -qp.Phi]) @ estimate).T.copy()

    def start_batch(self, count: int) -> Feedback:
        """Return the feedback for `count` scenarios, each with its own warm workspace."""
        plant = self.problem.plant
        running = _Running(self, count, np.zeros(plant.nu), np.zeros(plant.ny), self.problem.room)

        def feedback(y: Array) -> Array:
            running.y[:] = y.T
            for k in running.waiting[: running.estimate(*running.arguments)].tolist():
                running.planner(k)()
            return running.u.T.copy()

        return feedback


class MpcController:
    """One running MPC, in the user's units. It starts at rest."""

    def __init__(self, law: Mpc) -> None:
        self.law, self.u_rest, self.y_rest = law, law.problem.u_rest, law.problem.y_rest
        self.reset()

    def reset(self) -> None:
        """Go to rest, with a cold solver."""
        running = _Running(self.law, 1, self.u_rest, self.y_rest, self.law.problem.u_limits)
        self._y, self._u, self._ny = running.y[0], running.u[0], len(self.y_rest)
        self._estimate, self._arguments = running.estimate, running.arguments
        self._plan = running.planner(0)

    def step(self, y: ArrayLike, reference: None = None, applied: ArrayLike | None = None) -> Array:
        """Take this sample's measurement and return this sample's input, of shape (nu,).

        `applied` is the previous command that reached the actuator, if something else drove the
        plant. A reading that is not finite is skipped, and the last input held.
        """
        if reference is not None:
            raise InputError("this MPC tracks no reference; leave reference out")
        try:
            # numpy would spread a single number over all the readings.
            if self._ny > 1 and len(y) != self._ny:  # type: ignore[arg-type]
                raise ValueError
            self._y[...] = y
        except (TypeError, ValueError):
            raise InputError(f"y must be real, of shape ({self._ny},); found {y!r}") from None
        if applied is not None:
            self._u[...] = per_channel(applied, len(self._u), "applied")
        if self._estimate(*self._arguments):
            self._plan()
        return self._u.copy()


class _Running:
    """The memory of `count` MPCs: write `y`, estimate, plan for those `waiting`, and read `u`."""

    def __init__(
        self, law: Mpc, count: int, u_rest: Array, y_rest: Array, limits: tuple[Array, Array]
    ) -> None:
        qp = law.programme
        ns = qp.free.shape[1]
        known = ns + len(u_rest)
        # Rows: the resting value and the limits of [estimate, u, y].
        frame = np.zeros((3, len(law.linear)))
        frame[0, ns:], frame[1:, ns:known] = np.append(u_rest, y_rest), limits
        given, found = np.tile(frame[0], (count, 1)), np.empty((count, law.linear.shape[1]))
        # Per scenario: the QP's lower and upper bounds. The last entry has them for s = 0.
        bounds = np.tile([qp.low, qp.high], (count + 1, 1, 1))
        self.u, self.y = given[:, ns:known], given[:, known:]
        self.waiting = np.empty(count, dtype=np.intp)
        always = bool(qp.f.any())
        self.arguments = (law.linear, frame, given, found, bounds, self.waiting, ns, always)
        # The arguments never change type, so numba's dispatch on types is done once, here.
        self.estimate = _estimate.compile(tuple(map(typeof, self.arguments)))
        self.planner = cache(lambda k: _planner(qp, frame, given[k], found[k], *bounds[k]))


def _planner(
    qp: Programme, frame: Array, given: Array, found: Array, lower: Array, upper: Array
) -> Callable[[], None]:
    """Return a function that solves one scenario's QP and writes its input.

    It keeps its workspace, so each solve starts from the last one's active set and factors.
    """
    if not len(upper):
        return lambda: None
    model = daqp.Model()
    model.setup(np.eye(len(qp.f)), qp.f.copy(), qp.A.copy(), qp.high.copy(), qp.low.copy())
    update, solve, first, ns = model.update, model.solve, qp.first, qp.free.shape[1]
    command = _command.compile(tuple(map(typeof, (first, qp.f, frame, given, found, ns))))

    def plan() -> None:
        update(bupper=upper, blower=lower)
        v, _, status, _ = solve()
        if status < 0:
            update(sense=np.zeros(len(upper), dtype=np.intc))
            v, _, status, _ = solve()
        if status > 0:
            command(first, v, frame, given, found, ns)

    return plan


@njit(cache=True)
def _command(first: Array, v: Array, frame: Array, given: Array, found: Array, ns: int) -> None:
    for i in range(len(first)):
        u = frame[0, ns + i] + found[ns + i]
        for j in range(len(v)):
            u += first[i, j] * v[j]
        given[ns + i] = min(max(u, frame[1, ns + i]), frame[2, ns + i])


@njit(cache=True)
def _estimate(
    linear: Array,
    frame: Array,
    given: Array,
    found: Array,
    bounds: Array,
    waiting: NDArray[np.intp],
    ns: int,
    always: bool,
) -> int:
    """Update each estimate and clip the free input; list and count the QPs that need solving."""
    rows, count = bounds.shape[2], 0
    known = linear.shape[1] - rows
    for k in range(len(given)):
        new = found[k]
        new[:] = 0.0
        for j in range(len(linear)):
            deviation = given[k, j] - frame[0, j]
            for i in range(len(new)):
                new[i] += linear[j, i] * deviation
        # A reading that is not finite is skipped: the estimate stays, and the input is held.
        if not np.isfinite(new[0]):
            continue
        for i in range(ns):
            given[k, i] = new[i]
        for i in range(ns, known):
            given[k, i] = min(max(frame[0, i] + new[i], frame[1, i]), frame[2, i])
        excess = 0.0
        for i in range(rows):
            lower, upper = bounds[-1, 0, i] + new[known + i], bounds[-1, 1, i] + new[known + i]
            bounds[k, 0, i], bounds[k, 1, i] = lower, upper
            excess = max(excess, lower, -upper)
        if (always or excess > 0) and excess < _LOST:
            waiting[count] = k
            count += 1
    return count
