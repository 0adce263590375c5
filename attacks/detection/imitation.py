"""The trusted controller: a linear law, fitted to what the nominal one does when nobody attacks.

It reads the measurements, the reference and the applied input, but never a command, so an attacker
who holds the command cannot lead it astray.
"""

import numpy as np

from ren.explicit import Array, Explicit
from ren.kernel import Program
from youla.laws.circuit import Circuit
from youla.laws.loop import actuate
from youla.model.problem import Problem

_ORDERS = range(9)
_SLOWEST = 0.9995  # a slower pole would remember a missing reading for minutes


def imitate(problem: Problem, y: Array, r: Array, applied: Array, commands: Array) -> Explicit:
    """Return the stable autoregression that predicts `commands` best when it runs by itself.

    All are (time, channel, scenario), and `applied` is the input before each sample. It must differ
    from the commands, or their effects cannot be told apart.
    """
    given, nu = np.concatenate([y, r, applied], axis=1), commands.shape[1]
    low, high = (
        np.maximum(problem.room[0][:, None], applied + problem.du_limits[0][:, None]),
        np.minimum(problem.room[1][:, None], applied + problem.du_limits[1][:, None]),
    )
    margin = 1e-6 * (high - low)
    free = ((low + margin < commands) & (commands < high - margin)).all(axis=1)
    fits = [(np.inf, np.zeros((nu, 1, given.shape[1] + nu)))]
    for order in _ORDERS:
        taps = _taps(given, commands, free, order)
        circuit = Circuit(given.shape[1], order * nu, nu)
        system = circuit.finish(_recur(circuit, circuit.inputs, taps))
        poles = np.linalg.eigvals(system.A + system.B1 @ system.C1)
        if np.abs(poles).max(initial=0) < _SLOWEST:
            predicted = np.clip(Program(system).run(given)[0], low, high)
            error = np.sqrt(np.mean(((predicted - commands) / (high - low)) ** 2))
            # A further lag must earn its place.
            fits.append(((error + 1e-6) * 1.05**order, taps))
    taps = min(fits, key=lambda fit: fit[0])[1]
    circuit = Circuit(given.shape[1] - nu, nu * taps.shape[1], 3 * nu)
    last = circuit.states(nu)
    wanted = _recur(circuit, np.vstack([circuit.inputs, last]), taps)
    return circuit.finish(actuate(circuit, wanted, last, problem.room, problem.du_limits))


def _taps(given: Array, commands: Array, free: Array, order: int) -> Array:
    """Return (command, lag, [given, command]), fitted where no command is at a limit."""
    both, nu = np.concatenate([given, commands], axis=1), commands.shape[1]
    lags = [slice(order - lag, len(both) - lag) for lag in range(order + 1)]
    usable = np.all([free[lag] for lag in lags], axis=0)
    rows = np.stack([both[lag].transpose(0, 2, 1)[usable] for lag in lags], axis=1)
    wanted = rows[:, 0, -nu:].copy()
    rows[:, 0, -nu:] = 0
    rows = rows.reshape(len(rows), (order + 1) * both.shape[1])
    size = np.linalg.norm(rows, axis=0) + 1e-300
    solution = np.linalg.lstsq(rows / size, wanted, rcond=1e-9)[0]
    return np.where(rows.any(axis=0), solution.T / size, 0).reshape(nu, order + 1, -1)


def _recur(circuit: Circuit, given: Array, taps: Array) -> Array:
    """Add the autoregression in transposed form, with one state a lag for each command."""
    nu = len(taps)
    states = [circuit.states(nu) for _ in range(taps.shape[1] - 1)]
    carried = [*states, 0 * given[:1]]
    wanted = circuit.neurons(taps[:, 0, :-nu] @ given + carried[0])
    for lag, state in enumerate(states, 1):
        circuit.update(state, taps[:, lag] @ np.vstack([given, wanted]) + carried[lag])
    return wanted
