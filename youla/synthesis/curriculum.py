"""The scenarios that a law is tuned on, and its loss over them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ren.explicit import Array
from ren.kernel import Program
from ren.rollout import rollout
from youla.laws.loop import EXACT, close_loop, columns_in_loop, tapped, unlimited
from youla.model.costs import Cost, Term
from youla.model.margin import Corner
from youla.model.problem import Problem
from youla.synthesis.knobs import K
from youla.synthesis.network import Network

# Each family: how many scenarios of a batch, their amplitude, whether the first level is held
# throughout, and the family's share of the loss. Training on the asked-for signals alone teaches a
# law to rely on their size and on their next step.
Family = tuple[int, float, bool, float]
_EXACT_MODEL: list[Family] = [
    (20, 1.0, False, 1.0), (4, 1.5, False, K.get("big", 0.1)), (4, 0.1, False, K.get("small", 0.1)), (4, 0.6, True, K.get("held", 0.05)),
]  # fmt: skip
_CORNER: list[Family] = [(16, 1.0, False, K.get("corner", 0.2))]
_BATCHES = 40


class Lesson:
    """Batches of scenarios on one actuator."""

    def __init__(
        self, network: Network, corner: Corner, families: list[Family], rng: Generator
    ) -> None:
        problem, law = network.problem, network.wired.law
        model = problem.model
        self._cost, self._nz = _settling(problem), model.nz
        counts = [family[0] for family in families]
        amplitude, held, share = (np.repeat([f[k] for f in families], counts) for k in (1, 2, 3))
        self._family = np.repeat(np.arange(len(families)), counts)
        self._share = share / np.repeat(counts, counts)
        self._batches = []
        for _ in range(_BATCHES if corner == EXACT else _BATCHES // 3):
            d, noise = problem.scenarios(rng, sum(counts))
            if problem.disturbance.holds:
                d[:, :, held] = d[:1, :, held]
            self._batches.append(
                torch.from_numpy(np.concatenate([d * amplitude, noise], axis=1, dtype=np.float32))
            )

        confine = None
        if problem.can_run_away:
            confine = _far(network, corner, self._batches[0].numpy())
        loop = close_loop(model, law, corner, confine=confine)
        loop = tapped(loop, loop.weights[loop.rows["y"]][: model.nz + model.nu])
        rows, columns = network.entries
        entries = (rows + model.ny, columns_in_loop(loop, model, law, columns))
        self._program = Program(loop, entries, np.float32)
        self._usual: Array | None = None
        self._turn = 0
        self._knee = K.get("knee", 5.0) if not model.stable else 1e3

    def loss(self, values: Tensor) -> Tensor:
        """Return the next batch's cost, with each family measured against its recent level."""
        self._turn += 1
        outputs, _ = rollout(self._program, values, self._batches[self._turn % len(self._batches)])
        costs = self._cost.per_scenario(outputs[:, : self._nz], outputs[:, self._nz :], torch)
        plain = np.nan_to_num(costs.detach().numpy().astype(float), nan=1e30, posinf=1e30) + 1e-30
        if self._usual is None:
            self._usual = np.array(
                [
                    np.quantile(plain[self._family == k], 0.7, method="lower")
                    for k in range(self._family[-1] + 1)
                ]
            )
        knee = self._knee * self._usual[self._family]
        # Past the knee a cost counts by its logarithm, so that one lost run does not drown the rest.
        weights = self._share / self._usual[self._family] / np.maximum(1, plain / knee)
        level = np.bincount(self._family, np.minimum(plain, knee)) / np.bincount(self._family)
        self._usual += 0.05 * (level - self._usual)
        return costs @ torch.from_numpy(weights.astype(np.float32))


def lessons(network: Network, rng: Generator) -> tuple[Lesson, list[Lesson]]:
    """Return the lesson on the exact model, and one for each corner of the margin."""
    corners = network.problem.margin.corners if K.get("corner", 0.2) else []
    return Lesson(network, EXACT, _EXACT_MODEL, rng), [
        Lesson(network, c, _CORNER, rng) for c in corners
    ]


def _settling(problem: Problem) -> Cost:
    """Add a little of the mean to each peak, which by itself is indifferent to an offset."""
    terms = problem.norms.terms
    means = [Term("l1", 0.1 * t.z, 0.1 * t.u, 0.1 * t.du) for t in terms if t.kind == "peak"]
    return Cost((*terms, *means))


def _far(network: Network, corner: Corner, inputs: Array) -> Array:
    """Return a size of each state that no run reaches unless it is lost."""
    model, law = network.problem.model, network.wired.law
    loop = close_loop(model, unlimited(law), corner)
    states, _ = Program(tapped(loop, np.eye(model.nx, loop.weights.shape[1]))).run(inputs)
    size = np.abs(states).max(axis=(0, 2))
    return K.get("far", 30) * np.maximum(size, 0.1 * size.max())
