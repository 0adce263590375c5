"""Where an explicit form comes to rest."""

import numpy as np
from numpy.typing import NDArray

from ren.errors import Error
from ren.explicit import Array, Explicit
from ren.kernel import Program

_DOUBLINGS = 15
_FIRST_STEPS = 64
_TOLERANCE = 1e-13


def equilibrium(explicit: Explicit) -> tuple[Array, Array]:
    """The neurons' inputs v and outputs w once the system has settled from x = 0 under u = 0."""
    program = Program(explicit)
    x: NDArray = np.zeros((explicit.nx, 1))
    for doubling in range(_DOUBLINGS):
        _, x = program.run(np.zeros((_FIRST_STEPS << doubling, explicit.nu, 1)), x)
        if not np.isfinite(x).all():
            break
        v, signals = _evaluate(explicit, x[:, 0])
        update = explicit.weights[explicit.rows["x"]]
        # Round-off in x⁺ scales with the terms that it sums, which may be far larger than x.
        scale = (np.abs(update) @ np.abs(signals)).max(initial=0.0)
        if np.abs(update @ signals - x[:, 0]).max(initial=0.0) <= _TOLERANCE * scale:
            return v, signals[explicit.columns["w"]]
    raise Error(
        "the system reaches no equilibrium under zero input: it diverges, oscillates or is still "
        f"moving after {_FIRST_STEPS << _DOUBLINGS:,} steps. Use a contracting system, or a lower "
        "rate"
    )


def _evaluate(explicit: Explicit, x: NDArray) -> tuple[Array, Array]:
    """v and the signals [x, u, 1, w] under u = 0, with w = σ(v) to the last bit."""
    signals = np.concatenate([x, np.zeros(explicit.nu), [1.0], np.zeros(explicit.nv)])
    v, w = np.zeros(explicit.nv), signals[explicit.columns["w"]]
    for i, (low, high) in enumerate(zip(explicit.low, explicit.high, strict=True)):
        v[i] = explicit.weights[i] @ signals
        w[i] = np.tanh(v[i]) if explicit.tanh[i] else min(max(v[i], low), high)
    return v, signals
