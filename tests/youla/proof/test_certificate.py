import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from youla.laws.circuit import Circuit
from youla.model.margin import Margin
from youla.model.plant import Plant
from youla.proof.certificate import Certificate
from youla.proof.lure import open_loop
from youla.proof.search import certify, lyapunov_basis

PLANTS = ["stable", "unstable"]


def loop_of(certificate):
    margin = Margin(certificate.model_error, certificate.delay_error)
    return open_loop(certificate.plant, certificate.law, margin, certificate.scope == "global")


def with_rows(law, rows, factor):
    weights = law.weights.copy()
    weights[rows] *= factor
    return replace(law, weights=weights)


def with_nan(array):
    changed = array.copy()
    changed.flat[-1] = np.nan
    return changed


@pytest.mark.parametrize(("plant", "scope"), [("stable", "global"), ("unstable", "regional")])
@pytest.mark.parametrize("law", ["linear", "neural"])
def test_the_documented_inequality_holds(certified, plant, scope, law):
    certificate = certified(plant, law).certificate
    assert certificate.scope == scope
    assert certificate.verify()
    loop = loop_of(certificate)
    M = np.block([[loop.A, loop.B], [loop.C, loop.D]])
    root = np.diag(np.concatenate([np.zeros(len(loop.A)), np.sqrt(certificate.multipliers)]))
    root[: len(loop.A), : len(loop.A)] = certificate.basis
    assert np.linalg.norm(root @ M @ np.linalg.inv(root), 2) < 1


TAMPERING = {
    "a larger model error": lambda c: {"model_error": 0.6},
    "a longer delay": lambda c: {"delay_error": 3},
    "a negative model error": lambda c: {"model_error": -0.1},
    "a NaN model error": lambda c: {"model_error": np.nan},
    "half a sample of delay": lambda c: {"delay_error": 0.5},
    "an unknown scope": lambda c: {"scope": "everywhere"},
    "the other scope": lambda c: {"scope": "regional" if c.scope == "global" else "global"},
    "a stronger actuator": lambda c: {"plant": replace(c.plant, B2=3 * c.plant.B2)},
    "a faster plant": lambda c: {"plant": replace(c.plant, A=1.5 * c.plant.A)},
    "a reversed sensor": lambda c: {"plant": replace(c.plant, C2=-c.plant.C2)},
    "a continuous plant": lambda c: {"plant": replace(c.plant, dt=0)},
    "feedthrough": lambda c: {"plant": replace(c.plant, D22=c.plant.D22 + 1)},
    "a plant of another size": lambda c: {"plant": Plant(0.5, 1, [[1, 1, 1]], 1, 1, dt=1)},
    "a stronger law": lambda c: {"law": with_rows(c.law, c.law.nv - 1, 3)},
    "another basis": lambda c: {"basis": np.eye(len(c.basis))},
    "a singular basis": lambda c: {"basis": np.ones_like(c.basis)},
    "a zero basis": lambda c: {"basis": 0 * c.basis},
    "a huge basis": lambda c: {"basis": 1e300 * np.sign(c.basis)},
    "a complex basis": lambda c: {"basis": c.basis + 0j},
    "a smaller basis": lambda c: {"basis": c.basis[1:, 1:]},
    "NaN in the basis": lambda c: {"basis": with_nan(c.basis)},
    "no basis": lambda c: {"basis": None},
    "larger multipliers": lambda c: {"multipliers": 100 * c.multipliers},
    "negative multipliers": lambda c: {"multipliers": -c.multipliers},
    "zero multipliers": lambda c: {"multipliers": 0 * c.multipliers},
    "a multiplier less": lambda c: {"multipliers": c.multipliers[1:]},
    "a NaN multiplier": lambda c: {"multipliers": with_nan(c.multipliers)},
    "a large disturbance bound": lambda c: {"disturbance_bound": np.full(c.plant.nd, 10.0)},
    "a large noise bound": lambda c: {"noise_bound": np.full(c.plant.ny, 10.0)},
}


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("change", TAMPERING)
def test_a_tampered_certificate_fails(certified, plant, change):
    certificate = certified(plant, "neural").certificate
    assert replace(certificate, **TAMPERING[change](certificate)).verify() is False


def test_no_certificate_makes_a_limited_unstable_plant_global(certified):
    case = certified("unstable", "linear")
    loop = open_loop(case.problem.plant, case.certificate.law, Margin(0, 0), saturating=True)
    for multiplier in np.geomspace(1e-4, 1e4, 5):
        assert lyapunov_basis(loop, np.array([1, multiplier])) is None


def test_a_law_beyond_the_margin_gets_no_certificate(certified):
    case = certified("stable", "linear")
    wider = replace(case.problem, margin=Margin(0.5, 4))
    assert certify(wider, case.certificate.law, case.certificate.multipliers) is None


def small_law(output):
    circuit = Circuit(1, 1, 4)
    applied, u = circuit.states(1), output(circuit, circuit.inputs)
    circuit.update(applied, u)
    return circuit.finish(u)


def small_certificate(output, scope="unsaturated"):
    """Solve the inequality for x⁺ = x / 2 + u and the law u = `output`(circuit, y)."""
    law, plant = small_law(output), Plant(0.5, 1, 1, 1, 1, dt=1)
    loop = open_loop(plant, law, Margin(0.1, 0), scope == "global")
    multipliers = np.ones(len(loop.C))
    basis = lyapunov_basis(loop, multipliers)
    assert basis is not None
    return Certificate(plant, law, 0.1, 0, scope, basis, multipliers)


def cancelling(circuit, y):
    """u = −y / 5 + 2y in exact arithmetic, which is unstable; the 2y is lost to round-off."""
    large = circuit.neurons(1e18 * y)
    return circuit.neurons(circuit.neurons(circuit.neurons(large + 2 * y) - large) - y / 5)


def test_a_plain_small_law_verifies():
    assert small_certificate(lambda circuit, y: circuit.neurons(-y / 5, -1, 1)).verify()


@pytest.mark.parametrize("scope", ["unsaturated", "global"])
@pytest.mark.parametrize(
    "output",
    [
        lambda circuit, y: circuit.neurons(-y / 5, tanh=True),
        lambda circuit, y: circuit.neurons(-y / 5, -1, 1) / 2,
        lambda circuit, y: circuit.neurons(-y / 5, -1, 1) - y / 10,
    ],
    ids=["tanh", "scaled", "bypassed"],
)
def test_the_last_neurons_must_be_the_limits(output, scope):
    assert small_certificate(output, scope).verify() is False


def test_round_off_in_closing_the_loop_proves_nothing():
    honest = small_certificate(lambda circuit, y: circuit.neurons(-y / 5))
    forged = replace(honest, law=small_law(cancelling))
    np.testing.assert_array_equal(loop_of(forged).A, loop_of(honest).A)
    assert honest.verify()
    assert not forged.verify()


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("law", ["linear", "neural"])
def test_the_tuned_bound_is_the_gain_of_the_certified_loop(certified, plant, law):
    case = certified(plant, law)
    loop, root = loop_of(case.certificate), np.sqrt(case.certificate.multipliers)
    z = np.exp(1j * case.draft.bound.frequencies)[:, None, None]
    M = loop.C @ np.linalg.solve(z * np.eye(len(loop.A)) - loop.A, loop.B) + loop.D
    gains = np.linalg.norm(root[:, None] * M / root, 2, axis=(1, 2))
    bound = case.draft.gains(torch.from_numpy(case.draft.wired.theta))
    np.testing.assert_allclose(bound, gains, rtol=1e-6)


def test_verify_needs_only_numpy(certified):
    script = (
        "import pickle, sys\n"
        "assert pickle.load(sys.stdin.buffer).verify()\n"
        "print(*{'scipy', 'torch', 'cvxpy', 'numba', 'control'} & set(sys.modules))"
    )
    given = pickle.dumps(certified("unstable", "linear").certificate)
    run = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)
    assert (run.returncode, run.stdout.strip()) == (0, b""), run.stderr
