"""A small ReLU network with its own gradients and Adam. At this size numpy outruns torch."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit

_MOMENTUM, _MEMORY = 0.9, 0.995


class Network:
    """Hidden ReLU layers, and a linear readout of the last of them and of the inputs.

    Signals are float32, of shape (sample, channel). `memory` is all that training changes, apart
    from the count of steps: the weights, and Adam's two moments.
    """

    def __init__(self, rng: Generator, inputs: int, hidden: tuple[int, ...], outputs: int) -> None:
        layers = [*pairwise((inputs, *hidden, outputs))]
        shapes = [*layers, *((size,) for _, size in layers), (inputs, outputs)]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.memory = np.zeros((3, ends[-1]), np.float32)
        self._gradient = np.zeros(ends[-1], np.float32)

        def views(flat: Array) -> tuple[list[Array], list[Array], Array]:
            parts = [p.reshape(s) for p, s in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
            return parts[: len(layers)], parts[len(layers) : -1], parts[-1]

        self.weights, self.biases, self.bypass = views(self.memory[0])
        self._slopes = views(self._gradient)
        # The readout starts at zero.
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)
            bias[:] = rng.normal(0, 0.3, bias.shape)

    def forward(self, inputs: Array) -> list[Array]:
        """Return the inputs, each hidden layer's values, and last the outputs."""
        signals = [inputs]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            values = signals[-1] @ weights
            values += bias
            if len(signals) < len(self.weights):
                np.maximum(values, 0, out=values)
            signals.append(values)
        signals[-1] += inputs @ self.bypass
        return signals

    def descend(self, signals: list[Array], slope: Array, rate: float, step: int) -> None:
        """Take Adam's `step`-th step, given the loss's `slope` by the first rows of the outputs."""
        (on_weights, on_biases, on_bypass), rows = self._slopes, len(slope)
        ones = np.ones(rows, np.float32)
        np.matmul(signals[0][:rows].T, slope, out=on_bypass)
        for k in reversed(range(len(self.weights))):
            below = signals[k][:rows]
            np.matmul(below.T, slope, out=on_weights[k])
            np.matmul(ones, slope, out=on_biases[k])
            if k:
                slope = np.dot(slope, self.weights[k].T)
                slope *= below > 0
        weights, mean, square = self.memory
        # The floors keep the moments of a dead neuron out of the slow subnormal range.
        mean += (1 - _MOMENTUM) * (self._gradient + 1e-20 - mean)
        square += (1 - _MEMORY) * (self._gradient**2 + 1e-16 - square)
        unbiased = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
        weights -= rate * unbiased * mean / np.sqrt(square)

    def explicit(self, scale: Array, readout: Array, offset: Array) -> Explicit:
        """Return x ↦ `readout` · network(x / `scale`) + `offset`, in explicit form."""
        circuit = Circuit(len(scale), 0, sum(len(bias) for bias in self.biases[:-1]))
        signal = inputs = circuit.inputs / scale[:, None]
        for k, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            signal = weights.T @ signal + circuit.constant(bias)
            if k < len(self.weights) - 1:
                signal = circuit.neurons(signal, low=0.0)
        outputs = signal + self.bypass.T @ inputs
        return circuit.finish(readout @ outputs + circuit.constant(offset))
