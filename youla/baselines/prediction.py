"""What the MPC knows at a sample, and the future that it predicts from that.

It knows s = [x; ξ; trim; bias; last u; r]. The first two are LQG's estimate. Where it tracks,
`bias` is the lasting part of the innovation that no disturbance state takes up, and `trim` is the
command that removes its offset. Both stay constant over the horizon, as does r.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.model.problem import Problem
from youla.synthesis.lqg import Base, trim
from youla.synthesis.wiring import washout


@dataclass(frozen=True, eq=False)
class Prediction:
    """Signals as rows over [c; shift; s], with the axes (sample, channel, column).

    The inputs are LQG's plus c times their natural size, and they head for the steady state whose p
    is `shift` more than the best for r. `u_end`, `z_end` and `y_end` are that state.
    """

    z: Array
    u: Array
    y: Array
    moves: Array
    z_end: Array
    u_end: Array
    y_end: Array


def dynamics(problem: Problem, base: Base) -> tuple[Array, Array, Array]:
    """Return A, B and C of e⁺ = A e + B u and y = C e, for e = [x; ξ]."""
    model, S, E = problem.model, base.disturbance.S, base.disturbance.E
    A = np.block([[model.A, model.B1 @ E], [np.zeros((len(S), model.nx)), S]])
    return A, np.pad(model.B2, ((0, len(S)), (0, 0))), np.hstack([model.C2, model.D21 @ E])


def estimator(problem: Problem, base: Base) -> tuple[Array, Array]:
    """Return the next memory, and s, as rows over [memory, last u, y, r].

    The memory starts with a copy of the last u, and ends with one of r.
    """
    model, nr, rate = problem.model, problem.nr, washout(problem)
    A, B, C = dynamics(problem, base)
    _, last, lasting, _, u, y, r = _signals(
        model.nu, len(A), (model.nu + model.ny) * bool(nr), nr, model.nu, model.ny, nr
    )
    before = A @ last + B @ u
    residual = y - C @ before
    estimate, smoothed = before + base.L @ residual, lasting
    if nr:
        size = problem.scales.y
        spare = scipy.linalg.null_space(base.L[model.nx :] * size, rcond=1e-10)
        bias = (size[:, None] * spare) @ (spare.T / size) @ residual
        command = trim(problem, base) @ np.vstack([before[model.nx :], residual])
        smoothed = (1 - rate) * lasting + rate * np.vstack([command, bias])
    return np.vstack([u, estimate, smoothed, r]), np.vstack([estimate, lasting, u, r])


def predict(problem: Problem, base: Base, horizon: int) -> Prediction:
    """Return the next `horizon` samples."""
    model, size, nr, n = problem.model, problem.scales.u, problem.nr, problem.model.nx
    A, B, C = dynamics(problem, base)
    m, on = model.nu, bool(nr)
    spans = horizon * m, shifts(problem), len(A), m * on, model.ny * on, m, nr
    c, shift, e, offset, bias, last, r = _signals(*spans)
    gain, on_z = np.hstack([base.K, base.Kd]), np.hstack([model.C1, model.D11 @ base.disturbance.E])
    if nr:
        steady = problem.steady
        offset = offset + (steady.u + base.K @ steady.x) @ (steady.aim @ r + shift)
    else:
        offset, bias = np.zeros_like(last), np.zeros((model.ny, last.shape[1]))
    push, misread = base.L @ bias, bias - C @ base.L @ bias

    closed = A - B @ gain
    xi = np.linalg.matrix_power(base.disturbance.S, 2**15) @ e[n:]
    x = np.linalg.solve(np.eye(n) - closed[:n, :n], closed[:n, n:] @ xi + (B @ offset + push)[:n])
    end = np.vstack([x, xi])
    u_end = offset - gain @ end

    samples = []
    for departure in np.split(c, horizon):
        u = size[:, None] * departure + offset - gain @ e
        z, e = on_z @ e + model.D12 @ u, A @ e + B @ u + push
        # Each y is the one after its u, since no plan changes the present reading.
        samples.append((z, u, C @ e + misread, u - last))
        last = u
    z, u, y, moves = map(np.array, zip(*samples, strict=True))
    return Prediction(z, u, y, moves, on_z @ end + model.D12 @ u_end, u_end, C @ end + misread)


def shifts(problem: Problem) -> int:
    """Return in how many directions the MPC may move its target."""
    return len(problem.steady.aim) if problem.nr else 0


def _signals(*counts: int) -> list[Array]:
    return np.split(np.eye(sum(counts)), np.cumsum(counts)[:-1])
