"""Where a law comes to rest on a running plant."""

from dataclasses import replace

import numpy as np

from ren.equilibrium import equilibrium
from ren.explicit import Array, Explicit
from youla.errors import Error, InputError
from youla.laws.circuit import Circuit


def steady_state(law: Explicit, given: Array, du: Array) -> Array:
    """Return the state in which a law ends, with its inputs `given` and the applied `du` held."""
    weights = law.weights.copy()
    previous = weights[law.nv : law.nv + law.ny]
    previous[:] = 0
    previous[:, law.columns["1"]] = du
    circuit = Circuit(1, law.nx, law.nv + law.nx)
    u = circuit.embed(replace(law, weights=weights), circuit.constant(given))
    # `equilibrium` reports neurons, so each state is copied to one.
    circuit.neurons(np.eye(law.nx, u.shape[1]))
    try:
        return equilibrium(circuit.finish(u))[1][law.nv :]
    except Error:
        raise InputError(
            "the law does not settle with this y and u held; reset() to rest, and pass applied to "
            "step while the other controller drives"
        ) from None
