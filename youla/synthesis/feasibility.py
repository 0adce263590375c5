"""Bringing a law inside the bound, without regard to its cost."""

import numpy as np
import scipy.optimize
import torch

from ren.explicit import Array
from youla.synthesis.bound import ACCEPTED
from youla.synthesis.network import Network, Parameters, slopes, trainable

_EFFORT = {"maxfun": 80, "maxcor": 30}


def inside(network: Network, parameters: Parameters) -> Parameters | None:
    """Return nearby parameters that meet the bound, or None if none are found.

    Only θ and the multipliers move. The bound is convex in θ, and stability does not depend on it.
    """
    ends = np.cumsum([value.numel() for value in parameters])[:-1]
    start = np.concatenate([value.detach().numpy().ravel() for value in parameters])
    moves = np.concatenate([mask.ravel() for mask in network.open_loop_mask(parameters)])
    met: list[Array] = []

    def unflattened(point: Array) -> Parameters:
        parts = zip(np.split(point, ends), parameters, strict=True)
        return Parameters(*(torch.from_numpy(part).reshape(like.shape) for part, like in parts))

    def soft_peak(point: Array, sharpness: float) -> tuple[float, Array]:
        free = trainable(unflattened(point))
        try:
            gains = network.gains(network.bound, free)
        except torch.linalg.LinAlgError:  # the line search has gone far enough to overflow
            return np.inf, 0 * point
        if gains.max() <= ACCEPTED:
            met.append(point.copy())
        if met or not gains.isfinite().all():
            return 0.0 if met else np.inf, 0 * point  # no slope, so the search ends
        peak = torch.logsumexp(sharpness * gains.log(), 0) / sharpness
        return peak.item(), moves * np.concatenate([g.ravel() for g in slopes(peak, free)[0]])

    # Where one input does not affect another, their best multipliers are infinitely far apart.
    reach = [np.inf, np.inf, 8.0, 8.0]
    room = np.repeat(reach, [value.numel() for value in parameters])
    point, bounds = start, scipy.optimize.Bounds(start - room, start + room)
    for sharpness in (300, 30, 300):
        point = scipy.optimize.minimize(
            soft_peak, point, (sharpness,), "L-BFGS-B", jac=True, bounds=bounds, options=_EFFORT
        ).x
        if met:
            # The search may have gone further than it had to.
            shares = (0, *np.geomspace(1e-3, 1, 13)[:-1])
            between = (unflattened(start + share * (met[0] - start)) for share in shares)
            good = (each for each in between if network.dense_gains(each).max() <= ACCEPTED)
            return next(good, unflattened(met[0]))
    return None
