"""The governor: a network that steers the model to the reference, outside the feedback loop.

It reads the model's distance from its target, so it rests exactly there. A linear law and two
layers of neurons ask for an input, which is limited as the real one is. All that departs from a
stabilising linear law passes the gates of `youla.proof.feedforward`.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit
from youla.laws.loop import actuate, tapped
from youla.model.plant import MARGINAL
from youla.model.problem import Problem
from youla.proof.feedforward import gated
from youla.synthesis.layers import Layer, block, joined, with_values
from youla.synthesis.target import HOLDING, Plan, nearest

# The network may act for this many scenario lengths after any change of the reference.
PATIENCE = 3
# A target further than this many amplitudes is approached as if it lay that far, as in tuning.
_FARTHEST = 2.5
# How much of the way to the point of no return, at the lowest gain, a plan may go. The rest is left
# to the feedback.
_BRINK = 0.77


class Policy(NamedTuple):
    """The tuned matrices. Each begins with its whitened weights on the distance from the target."""

    first: Tensor  # then on the target, and the bias
    second: Tensor  # then on the first layer, on the target, and the bias
    output: Tensor  # then on both layers; in units of each input's size


class Governor:
    """The governors of one problem. `fallback` is a gain K that stabilises the model.

    The outputs of `system` are the model's [z; u; y], then all its states, and then its distance
    from the target. `entries` are the places of its tuned weights.
    """

    def __init__(self, problem: Problem, fallback: Array, size: Array, neurons: int) -> None:
        model, steady, inner = problem.model, problem.steady, nearest(problem)
        n, m, k, amplitude = model.nx, model.nu, inner.ny, amplitudes(problem)
        room = inner.nv + 3 * neurons + 2 * n + 10 * m + 3 * k + 4 * problem.nr + 2
        circuit = Circuit(problem.nr, n + m + problem.nr + 2, room)
        x, before = circuit.states(n), circuit.states(m)
        p = circuit.neurons(circuit.embed(inner, circuit.inputs))

        ahead = (steady.y @ p - model.C2 @ x)[problem.tracked]
        near = circuit.neurons(ahead, -_FARTHEST * amplitude, _FARTHEST * amplitude)
        aimed = circuit.neurons(p - steady.aim @ (ahead - near))
        distance = circuit.neurons(np.vstack([x - steady.x @ aimed, before - steady.u @ aimed]))
        level = circuit.neurons(p / np.linalg.norm(steady.aim * amplitude, np.inf), -1.5, 1.5)
        first = Layer.add(circuit, distance, level, neurons - neurons // 3)
        second = Layer.add(circuit, np.vstack([distance, first.outputs]), level, neurons // 3)
        wanted = circuit.neurons(steady.u @ aimed)
        spare = problem.plan_share * (problem.room[1] - problem.room[0])
        kept = wanted
        if np.isfinite(spare).any():
            kept = steady.u @ aimed + circuit.neurons(wanted - steady.u @ aimed, -spare, spare)
        kept = _recoverable(circuit, problem, x, steady.x @ p, kept, size)
        limited = actuate(circuit, kept, before, problem.room, problem.du_limits)

        safe = steady.u @ p - fallback @ (x - steady.x @ p)
        time = PATIENCE * problem.horizon
        extra = gated(circuit, limited - safe, 1e4 * size, circuit.inputs, amplitude, time)
        u = circuit.neurons(safe + extra)
        circuit.update(before, u)
        circuit.update(x, model.A @ x + model.B2 @ u)

        signals = [model.C1 @ x + model.D12 @ u, u, model.C2 @ x]
        self.system = system = circuit.finish(np.vstack([*signals, distance]))
        self._plan = tapped(
            system, circuit.finish(np.vstack(Plan(u, x, p))).weights[system.rows["y"]]
        )
        self.size, self._layers = size, [first.located(circuit), second.located(circuit)]
        rows = circuit.columns(wanted) - (system.nx + system.nu + 1)
        read = circuit.columns(np.vstack([distance, first.outputs, second.outputs]))
        blocks = [entry for layer in self._layers for entry in layer.entries(system)]
        self.entries = joined([*blocks, block(rows, read)])

    def start(self, rng: Generator, K: Array, whitening: Array) -> Policy:
        """Return the linear law with gain `K` on the distance, and neurons that nothing reads."""
        width, matrices = len(whitening), []
        for layer in self._layers:
            count, read = len(layer.cells), width + len(layer.read) - whitening.shape[1]
            parts = (
                rng.standard_normal((count, read)) / np.sqrt(read),
                0.1 * rng.standard_normal((count, len(layer.context))),
                0.3 * rng.standard_normal((count, 1)),
            )
            matrices.append(np.hstack(parts))
        linear = -K / self.size[:, None] @ np.linalg.pinv(whitening)
        matrices.append(np.pad(linear, ((0, 0), (0, sum(map(len, matrices))))))
        return Policy(*map(torch.from_numpy, matrices))

    def values(self, policy: Policy, whitening: Array) -> Tensor:
        """Return the weights at `entries`."""
        width, shifts = len(whitening), len(self._layers[0].context) + 1
        unwhitened = [
            torch.cat([matrix[:, :width] @ torch.from_numpy(whitening), matrix[:, width:]], dim=1)
            for matrix in policy
        ]
        hidden = [
            layer.values(matrix[:, :-shifts], matrix[:, -shifts:])
            for layer, matrix in zip(self._layers, unwhitened, strict=False)
        ]
        output = torch.from_numpy(self.size[:, None]) * unwhitened[-1]
        return torch.cat([*hidden, output.ravel()])

    def finish(self, values: Array) -> Explicit:
        """Return the governor with these weights, from the reference to its `Plan`."""
        system = with_values(self._plan, self.entries, values)
        for layer in self._layers:
            system = layer.at_rest(system)
        return system


def _recoverable(
    circuit: Circuit, problem: Problem, x: Array, target: Array, u: Array, size: Array
) -> Array:
    """Change `u` where it would take a real unstable mode too near the point of no return."""
    model, room = problem.model, np.array(problem.room)
    poles, modes = np.linalg.eig(model.A.T)
    unstable = (poles.imag == 0) & (poles.real > 1 + MARGINAL)
    if not (unstable.any() and problem.limited.any()):
        return u
    u, share = circuit.neurons(u, *room), _BRINK * (1 - problem.margin.model_error)
    # The range leans towards the target, so that the furthest one still lies inside.
    lean = 1 - share / (1.05 * HOLDING)
    for pole, mode in zip(poles[unstable].real, modes.T[unstable].real, strict=True):
        push = mode @ model.B2
        back = -push[push != 0] * room[:, push != 0] * share / (pole - 1)
        following = (mode @ (pole * x - lean * target) + push @ u)[None]
        allowed = circuit.neurons(following, back.min(axis=0).sum(), back.max(axis=0).sum())
        u = u + np.outer(push * size**2 / np.sum((push * size) ** 2), allowed - following)
    return u


def amplitudes(problem: Problem) -> Array:
    """Return the reference's size, with a small one for each channel that was asked to stay."""
    size, worth = problem.reference_size, np.linalg.norm(problem.steady.aim, axis=0)
    small = 0.03 * (worth * size).max() / np.maximum(worth, 1e-6 * worth.max())
    return np.where(size > 0, size, small)
