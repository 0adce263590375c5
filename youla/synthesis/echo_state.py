"""The published reservoir: a random contracting REN that reads the innovation."""

from functools import partial

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

import ren
from ren.explicit import Array, Explicit
from youla.laws.circuit import Circuit
from youla.laws.loop import tapped
from youla.model.problem import Problem
from youla.model.scenarios import Scenarios
from youla.synthesis.bound import Added, Bound, mean_power
from youla.synthesis.draft import ROBUSTNESS, Draft, second_moments
from youla.synthesis.lqg import Base
from youla.synthesis.reservoirs import RandomReservoir
from youla.synthesis.response import Triangular, respond
from youla.synthesis.wiring import Innovation, wire


def echo_state(
    problem: Problem,
    base: Base,
    spec: RandomReservoir,
    seed: int,
    scenarios: Scenarios,
    governor: Explicit | None,
) -> Draft:
    """Return the law with features [x; w; ỹ] and a zero readout."""
    model = problem.model
    plain = wire(
        problem, base, lambda _, innovation: innovation.residual, governor=governor
    ).without_limits()
    size = np.sqrt(np.diag(second_moments(plain.record(problem.model, plain.features, scenarios))))
    network = ren.ContractingREN(
        model.ny, spec.states, spec.neurons, 1, activation=spec.activation, seed=seed
    )
    certificate = network.double().certificate()
    reservoir = _with_features(certificate.explicit).at_rest()

    def features(circuit: Circuit, innovation: Innovation) -> Array:
        return circuit.neurons(circuit.embed(reservoir, innovation.residual / size[:, None]))

    wired = wire(
        problem, base, features, 2 * (spec.states + spec.neurons) + model.ny, governor=governor
    )
    metric = second_moments(wired.without_limits().record(problem.model, wired.features, scenarios))
    # Without a margin, the grid only has to find a multiplier's order of magnitude.
    response = respond(
        problem, base, plain, plain.features, 96 if any(problem.margin.weight) else 8
    )
    assert response is not None  # the base is stabilising
    bound = Bound(problem, response, problem.scales.u, problem.margin)
    heard = bound.signals.numpy() / size[:, None]
    centre, spread, load = _sector(reservoir, certificate.Lambda, bound.frequencies, heard)
    scaling = torch.zeros(2, model.nu, dtype=torch.float64)
    added = partial(_added, centre, spread, load, torch.tensor(certificate.Lambda))
    power = mean_power(centre) + mean_power(spread) * load.abs().max()
    return Draft(wired, bound, added, scaling, metric + ROBUSTNESS * power.numpy())


def _with_features(system: Explicit) -> Explicit:
    signals = np.eye(system.weights.shape[1])
    outputs = [signals[system.columns[name]] for name in "xwu"]
    return tapped(system, np.vstack(outputs))


def _sector(
    system: Explicit, multipliers: Array, frequencies: Array, heard: Array
) -> tuple[Tensor, Tensor, Tensor]:
    """Summarise the reservoir at each frequency, for inputs `heard`·p.

    Its neurons obey Re wᴴΛ(v − w) ≥ 0. Completing that square puts w in an ellipsoid, so the
    features are centre·p + spread·p' with |p'|² ≤ pᴴ·load·p.
    """
    nx, nv = system.nx, system.nv
    states = np.zeros((len(frequencies), 0, system.nu + nv), dtype=complex)
    if nx:
        states = Triangular(system.A, np.hstack([system.B2, system.B1]), np.eye(nx)).at(frequencies)
    centre = np.empty((len(frequencies), system.ny, heard.shape[2]), dtype=complex)
    spread = np.empty((len(frequencies), system.ny, nv), dtype=complex)
    load = np.empty((len(frequencies), heard.shape[2], heard.shape[2]), dtype=complex)
    for k, x in enumerate(states):
        v_in, v_w = np.hsplit(system.C1 @ x + np.hstack([system.D12, system.D11]), [system.nu])
        f_in, f_w = np.hsplit(system.C2 @ x + np.hstack([system.D22, system.D21]), [system.nu])
        half = 2 * multipliers[:, None] * (np.eye(nv) - v_w)
        root = np.linalg.cholesky(half + half.conj().T)
        pull = scipy.linalg.solve_triangular(
            root, 2 * multipliers[:, None] * v_in @ heard[k], lower=True
        )
        spread[k] = scipy.linalg.solve_triangular(root, f_w.conj().T, lower=True).conj().T
        centre[k], load[k] = f_in @ heard[k] + spread[k] @ pull, pull.conj().T @ pull
    return torch.from_numpy(centre), torch.from_numpy(spread), torch.from_numpy(load)


def _added(
    centre: Tensor, spread: Tensor, load: Tensor, multipliers: Tensor, theta: Tensor
) -> Added:
    """The REN's own multipliers serve, times a factor that weighs its output against its input."""
    readout = theta.to(centre.dtype)
    reach = readout @ spread
    said = (torch.view_as_real(reach).square().sum((1, 2, 3)).max() + 1e-12).sqrt()
    heard = load.diagonal(dim1=1, dim2=2).real.sum(1).max().sqrt()
    factor = said / (heard + 1e-3 / (said + 1e-2))
    return Added(readout @ centre, reach @ reach.mH / factor, factor * load, factor * multipliers)
