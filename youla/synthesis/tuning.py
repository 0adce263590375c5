"""Gradient descent through the saturated closed loop, under the bound on its gain."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator

from youla.synthesis.bound import ACCEPTED, TARGET, peaks
from youla.synthesis.curriculum import lessons
from youla.synthesis.knobs import K
from youla.synthesis.network import Network, Parameters
from youla.synthesis.optimiser import Descent


def tune(
    network: Network,
    start: Parameters,
    steps: int,
    rng: Generator,
    progress: Callable[[float], None],
) -> Parameters:
    """Return tuned parameters. Their bound is near `TARGET` or below it, if that was reached."""
    exact, corners = lessons(network, rng)
    parameters = {name: value.clone().requires_grad_() for name, value in start.items()}
    descents = {
        name: Descent(tuple(value.shape), rotate=name in ("hidden", "readout") and K.get("soap", 1))
        for name, value in start.items()
    }
    rates = {
        "hidden": K.get("lh", 0.03),
        "readout": K.get("lr", 0.01),
        "scaling": K.get("ls", 0.02),
        "balance": K.get("lb", 0.03),
    }
    prices = np.zeros(len(network.bound.frequencies))
    rho = K.get("rho", 3.0)
    usual = None
    for step in range(steps):
        done = step / steps
        if step % 25 == 0:
            progress(done)
            watched = _watched(network, parameters, prices)
            bound = network.bound.at(watched)
        hidden, bias, theta, gap = network.unpack(parameters)
        values = network.values(hidden, bias, theta, gap).float()
        loss = exact.loss(values)
        if corners:
            loss = loss + corners[step % len(corners)].loss(values)

        # An augmented Lagrangian, with one price for each frequency.
        gains = network.gains(bound, parameters, hidden, theta, gap)
        excess = np.log(gains.detach().numpy() / TARGET)
        force = np.maximum(0, prices[watched] + rho * excess)
        prices[watched] = np.maximum(0, prices[watched] + K.get("eta", 0.05) * rho * excess)
        if force.any():
            loss = loss + gains.log() @ torch.from_numpy(force)

        gradients = torch.autograd.grad(
            loss, list(parameters.values()), allow_unused=True, materialize_grads=True
        )
        norm = float(sum(np.square(g.numpy()).sum() for g in gradients)) ** 0.5
        if not np.isfinite(norm) or norm == 0:
            continue
        usual = usual or norm
        clipped = min(1, K.get("clip", 3) * usual / norm)
        usual += 0.05 * (clipped * norm - usual)
        pace = min((step + 1) / 15, 1, K.get("hold", 1.3) * (1 - done))
        for (name, value), gradient in zip(parameters.items(), gradients, strict=True):
            value.detach().numpy()[:] -= (
                pace * rates[name] * descents[name].direction(clipped * gradient.numpy())
            )
        if K.get("v") and step % K["v"] == 0:
            print(step, exact._usual, float(gains.detach().max()), prices.sum(), norm)
    return _inside(network, start, {name: value.detach() for name, value in parameters.items()})


def _inside(network: Network, start: Parameters, end: Parameters) -> Parameters:
    """Step back from `end` towards `start` until the bound is met, if it is met at `start`."""
    if dense_gains(network, start).max() > ACCEPTED:
        return end
    for share in (0, *np.geomspace(0.005, 0.7, 12)):
        between = {
            name: torch.lerp(value, start[name], float(share)) for name, value in end.items()
        }
        if dense_gains(network, between).max() <= ACCEPTED:
            return between
    return start


def dense_gains(network: Network, parameters: Parameters) -> np.ndarray:
    with torch.no_grad():
        hidden, _, theta, gap = network.unpack(parameters)
        return network.gains(network.bound, parameters, hidden, theta, gap).numpy()


def _watched(network: Network, parameters: Parameters, prices: np.ndarray) -> np.ndarray:
    """Return a coarse grid, with the places where the bound peaks or has a price."""
    gains = dense_gains(network, parameters)
    watched = prices > 0
    watched[:: len(gains) // 40] = watched[-1] = True
    watched[peaks(gains, 0.9 * min(gains.max(), 1))] = True
    return np.flatnonzero(watched)
