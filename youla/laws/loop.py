"""A linear plant and a law, closed into one explicit form.

A law maps y to u, both as deviations from rest. Its first `nu` states hold the previous input,
and its last `nu` neurons are the input limits, whose values are its output.
"""

from dataclasses import replace

import numpy as np

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit
from youla.model.margin import Corner
from youla.model.plant import Plant

EXACT = Corner()


def close_loop(
    plant: Plant,
    law: Explicit,
    corner: Corner = EXACT,
    *,
    weight: tuple[float, float] | None = None,
    confine: Array | None = None,
) -> Explicit:
    """Return the loop from [d, sensor noise] to [z, u, y], where y is without the noise.

    The loop's states start with the plant's, and its neurons with the `ny` readings; then come
    the law's. With `weight`, a further input p adds (weight[0] + weight[1]·z⁻¹)·p to the plant's
    input. With `confine`, the plant's state stays within ± that, so a lost run stays finite.
    """
    n, m = plant.nx, plant.nu
    circuit = Circuit(
        plant.nd + plant.ny + m * (weight is not None),
        law.nx + n + m * (corner.delay + 1),
        law.nv + plant.ny + n,
    )
    d, noise, p = np.split(circuit.inputs, [plant.nd, plant.nd + plant.ny])
    x = circuit.states(n)
    y = plant.C2 @ x + plant.D21 @ d
    u = circuit.embed(law, circuit.neurons(y + noise))
    acting = corner.gain * circuit.delayed(u, corner.delay)
    if weight is not None:
        acting = acting + weight[0] * p
        if weight[1]:
            acting = acting + weight[1] * circuit.delayed(p)
    following = plant.A @ x + plant.B1 @ d + plant.B2 @ acting
    circuit.update(
        x, following if confine is None else circuit.neurons(following, -confine, confine)
    )
    z = plant.C1 @ x + plant.D11 @ d + plant.D12 @ acting
    return circuit.finish(np.vstack([z, u, y]))


def columns_in_loop(loop: Explicit, plant: Plant, law: Explicit, columns: Array) -> Array:
    """Return where the law's states and neurons at `columns` lie among the loop's columns."""
    first_neuron = loop.nx + loop.nu + 1 + plant.ny
    shifts = (plant.nx, loop.nx + loop.nu - (law.nx + law.nu), first_neuron - (law.nx + law.nu + 1))
    return columns + np.select(
        [columns < law.nx, columns == law.nx + law.nu], shifts[:2], shifts[2]
    )


def tapped(system: Explicit, outputs: Array) -> Explicit:
    """Return `system` with other outputs, each a row over its columns."""
    return replace(system, weights=np.vstack([system.weights[: system.nv + system.nx], outputs]))


def unlimited(law: Explicit) -> Explicit:
    """Return the law without its input limits."""
    free = np.arange(law.nv) >= law.nv - law.ny
    return replace(law, low=np.where(free, -np.inf, law.low), high=np.where(free, np.inf, law.high))
