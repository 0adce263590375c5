"""The tuned reservoir: linear memory of the innovation, and one layer of neurons that read it.

No neuron feeds a state or another neuron, so this is a contracting REN whatever its weights are.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ren.explicit import Array
from youla.laws.circuit import Circuit
from youla.model.margin import Margin
from youla.model.problem import Problem
from youla.synthesis.bound import Bound, layer, mean_power
from youla.synthesis.draft import ROBUSTNESS, Draft, second_moments, whiten
from youla.synthesis.knobs import K as KN
from youla.synthesis.lqg import Base
from youla.synthesis.response import DENSE, respond
from youla.synthesis.wiring import Innovation, wire

# hidden: the neurons' whitened weights, then their biases. readout: whitened weights on the memory,
# weights on the neurons, then the whitened change to K. scaling and balance: see `Bound`.
Parameters = dict[str, Tensor]


def memory(problem: Problem, neurons: int, circuit: Circuit, innovation: Innovation) -> Array:
    """Wire the memory, and unconnected neurons after it."""
    features = [innovation.residual, innovation.copy, innovation.disturbance]
    past = innovation.command
    for pole in KN.get("poles", [0, 0, 0.5, 0.8]):
        state = circuit.states(len(past))
        circuit.update(state, pole * state + (1 - pole) * past)
        features.append(past := state)
    if KN.get("xe", 0):
        model = problem.model
        state = circuit.states(model.nx)
        A = model.A * min(1, KN["xe"] / model.radius)
        circuit.update(state, A @ state + model.B2 @ innovation.command)
        features.append(state)
    features.append(circuit.neurons(np.zeros((neurons, past.shape[1])), -1, 1))
    return np.vstack(features)


class Network:
    """The map from parameters, in which every direction matters about equally, to a law."""

    def __init__(self, problem: Problem, base: Base, neurons: int, d: Array, noise: Array) -> None:
        model = problem.model
        room = neurons + 8 * model.nu + model.nx
        self.problem, self.neurons = problem, neurons
        self.wired = wired = wire(problem, base, partial(memory, problem, neurons), room)
        self.memory, self.cells = np.split(wired.features, [len(wired.features) - neurons])
        response = respond(problem, base, wired, self.memory, DENSE)
        assert response is not None  # the base is stabilising

        signals = wired.record(problem, self.memory, d, noise)
        copy, xi = np.split(signals[:, model.ny : model.ny + len(base.L)], [model.nx], axis=1)
        command = np.hstack([-base.K, -base.Kd])
        size = np.sqrt(np.diag(command @ second_moments(np.hstack([copy, xi])) @ command.T))
        size = np.maximum(size, 0.3 * problem.scales.u * (size / problem.scales.u).max())
        size = np.minimum(
            np.where(size > 0, size, problem.scales.u), np.diff(problem.room, axis=0)[0]
        )
        self.bound = Bound(problem, response, size, problem.margin)

        plain = Bound(problem, response, problem.scales.u, problem.margin)
        self._scaling = plain.base_scaling() + torch.from_numpy(np.log(size / plain.size))

        # A unit step of a parameter changes the input by its size, or the bound by a few units.
        usual = Bound(problem, response, size, Margin(0.1, 1))
        covariance = (
            second_moments(signals) + KN.get("kappa", 0.1) * mean_power(usual.signals).numpy()
        )
        self.whitening = torch.from_numpy(whiten(covariance))
        self._gap_whitening = torch.from_numpy(whiten(mean_power(usual.gap).numpy()))
        self._power = mean_power(self.bound.signals)
        self._K = torch.from_numpy(wired.K / size[:, None])
        self._size = torch.from_numpy(size[:, None])
        self._command = (
            np.pad(command, ((0, 0), (model.ny, len(self.memory) - model.ny - len(base.L))))
            / size[:, None]
            @ covariance
            @ self.whitening.numpy().T
        )

        one = wired.law.nx + wired.law.nu
        rows = self.cells - one - 1
        blocks = (
            np.meshgrid(rows, [*self.memory, one], indexing="ij"),
            np.meshgrid(wired.outputs, [*wired.features, *wired.gap, one], indexing="ij"),
        )
        self.entries = tuple(np.concatenate([block[k].ravel() for block in blocks]) for k in (0, 1))

    def start(self, rng: Generator, linear: Parameters | None = None) -> Parameters:
        """Return the base controller, or the law of `linear`, with neurons that are not yet read."""
        m, width, count = len(self._size), len(self.whitening), self.neurons
        hidden = rng.standard_normal((count, width + 1)) / np.sqrt(width) * KN.get("h0", 1.0)
        # Half of them start near the command, where the limits make the best law bend.
        along = self._command[np.arange(count // 2) % m] * np.exp(
            rng.uniform(-0.7, 0.7, (count // 2, 1))
        )
        if KN.get("along", 1):
            hidden[: count // 2, :-1] = along + KN.get("an", 0.5) * hidden[: count // 2, :-1]
        hidden[:, -1] *= KN.get("bias", 0.3) * np.sqrt(width)
        readout = np.zeros((m, width + count + len(self._gap_whitening)))
        scaling = self._scaling.numpy().copy()
        if linear is not None:
            readout = np.insert(linear["readout"].numpy(), [width] * count, 0, axis=1)
            scaling = linear["scaling"].numpy().copy()
        values = {
            "hidden": hidden,
            "readout": readout,
            "scaling": scaling,
            "balance": np.zeros((1, count)),
        }
        return {name: torch.from_numpy(value) for name, value in values.items()}

    def unpack(self, parameters: Parameters) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the neurons' weights and biases, θ and K; the last two in units of input size."""
        width = len(self.whitening)
        hidden, bias = parameters["hidden"].split([width, 1], dim=1)
        linear, cells, gap = parameters["readout"].split(
            [width, self.neurons, len(self._gap_whitening)], dim=1
        )
        theta = torch.cat([linear @ self.whitening, cells * KN.get("cs", 1.0)], dim=1)
        return hidden @ self.whitening, bias, theta, self._K + gap @ self._gap_whitening

    def values(self, hidden: Tensor, bias: Tensor, theta: Tensor, K: Tensor) -> Tensor:
        """Return the law's weights at `entries`. The output is shifted so that Q(0) = 0."""
        resting = theta[:, len(self.memory) :] @ bias.clamp(-1, 1)
        output = self._size * torch.cat([theta, -K, -resting], dim=1)
        return torch.cat([torch.cat([hidden, bias], dim=1).ravel(), output.ravel()])

    def gains(
        self, bound: Bound, parameters: Parameters, hidden: Tensor, theta: Tensor, K: Tensor
    ) -> Tensor:
        scaling, balance = parameters["scaling"], parameters["balance"][0]
        return bound.gains(
            layer(bound.signals, hidden, theta, scaling, balance, self._power), K, scaling
        )

    def draft(self, parameters: Parameters, d: Array, noise: Array) -> Draft:
        """Return the law itself, with each neuron shifted to rest at exactly zero."""
        hidden, bias, theta, K = self.unpack(parameters)
        law, rest = self.wired.law, bias.clamp(-1, 1)
        weights, low, high = law.weights.copy(), law.low.copy(), law.high.copy()
        weights[self.entries] = self.values(hidden, bias - rest, theta, K).numpy()
        weights[self.wired.outputs, law.nx + law.nu] = 0
        rows = self.cells - (law.nx + law.nu + 1)
        low[rows] -= rest.numpy()[:, 0]
        high[rows] -= rest.numpy()[:, 0]
        wired = replace(self.wired, law=replace(law, weights=weights, low=low, high=high))
        scaling, balance = parameters["scaling"], parameters["balance"][0]
        added = partial(
            layer, self.bound.signals, hidden, scaling=scaling, balance=balance, power=self._power
        )
        features = wired.record(self.problem, wired.features, d, noise)
        slopes = torch.cat([torch.eye(len(self.memory), dtype=hidden.dtype), hidden / 2])
        metric = second_moments(features) + ROBUSTNESS * (slopes @ self._power @ slopes.T).numpy()
        return Draft(wired, self.bound, added, scaling, metric)
