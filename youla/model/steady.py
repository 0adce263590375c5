"""The states in which a plant can stay, and the one that is best for a reference."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ren.explicit import Array
from youla.model.plant import Plant

# How little the cost counts beside the tracking error, where spare inputs leave a choice.
_SPARE = 1e-3


@dataclass(frozen=True, eq=False)
class Steady:
    """Under a constant d, the steady states are x = `x`·p + `xd`·d, and u, z and y likewise.

    The best one for a reference r has p = `aim`·r: its tracked outputs equal r, or come as near as
    the plant allows, and spare inputs minimise the cost. Any other p is worse by |p − `aim`·r|².
    """

    x: Array
    u: Array
    z: Array
    y: Array
    xd: Array
    ud: Array
    yd: Array
    aim: Array


def steady_states(plant: Plant, size: Array, cost: Array, tracked: Array, weights: Array) -> Steady:
    """Return the steady states of `plant`, whose inputs have the natural `size`.

    `cost` has rows over [x, d, u / size] whose squares are summed, and `weights` says how much an
    error in each of the `tracked` measurements counts.
    """
    n, nd, m = plant.nx, plant.nd, plant.nu
    balance = np.hstack([plant.A - np.eye(n), plant.B2 * size])
    # Each column is a steady [x, d, u / size].
    anywhere = np.insert(np.linalg.lstsq(balance, -plant.B1)[0], [n] * nd, np.eye(nd), axis=0)
    free = np.insert(scipy.linalg.null_space(balance), [n] * nd, 0, axis=0)
    y = np.hstack([plant.C2, plant.D21, np.zeros((plant.ny, m))])
    error = weights[:, None] * y[tracked]

    left, gains, right = np.linalg.svd(error @ free)
    rank = int((gains > 1e-9 * np.linalg.norm(error)).sum())
    moving, spare = free @ right[:rank].T / gains[:rank], free @ right[rank:].T
    # Among equally good steady states, the one with the least input.
    cost = np.vstack([cost, 1e-6 * np.eye(n + nd + m)[n + nd :]])

    def best(states: Array) -> Array:
        return states - spare @ np.linalg.lstsq(cost @ spare, cost @ states)[0]

    reached = left[:, :rank].T
    load = best(anywhere - moving @ reached @ error @ anywhere)
    basis = np.hstack([best(moving), spare / _SPARE])
    z = np.hstack([plant.C1, plant.D11, plant.D12 * size])
    return Steady(
        x=basis[:n],
        u=size[:, None] * basis[n + nd :],
        z=z @ basis,
        y=y @ basis,
        xd=load[:n],
        ud=size[:, None] * load[n + nd :],
        yd=y @ load,
        aim=np.pad(reached * weights, ((0, spare.shape[1]), (0, 0))),
    )
