import numpy as np
import pytest

from youla.laws.circuit import Circuit
from youla.laws.controller import Controller
from youla.model.margin import Margin
from youla.model.plant import Plant
from youla.proof.certificate import Certificate
from youla.proof.lure import open_loop
from youla.proof.search import lyapunov_basis

A = np.array([[0.6, 0.2], [-0.1, 0.5]])
B = np.array([[0.3, 0.1], [0.0, 0.4]])
GAIN = 0.2
# 0.1 + (0.3 − 0.1) and the like are not exact in floating point.
U_REST, Y_REST = np.array([0.7, -0.3]), np.array([1.1, 1e6 / 3])
LOW, HIGH = np.array([0.1, -np.inf]), np.array([0.9, 0.1])


def observer_law(low, high):
    """x̂⁺ = (A x̂ + B u + y) / 2 and u = clip(−GAIN·x̂⁺): small enough to write out in a test."""
    circuit = Circuit(2, 4, 4)
    applied, before = circuit.states(2), circuit.states(2)
    estimate = circuit.neurons((A @ before + B @ applied + circuit.inputs) / 2)
    u = circuit.neurons(-GAIN * estimate, low, high)
    circuit.update(applied, u)
    circuit.update(before, estimate)
    return circuit.finish(u)


@pytest.fixture
def plant():
    return Plant(A, B, B, np.eye(2), np.eye(2), dt=0.5, inputs=["a", "b"], measured=["p", "θ"])


@pytest.fixture
def controller(plant):
    law = observer_law(LOW - U_REST, HIGH - U_REST)
    multipliers = np.array([0.2, 0.2, 1, 1])
    basis = lyapunov_basis(open_loop(plant, law, Margin(0.1, 0), True), multipliers)
    certificate = Certificate(plant, law, 0.1, 0, "global", basis, multipliers)
    assert certificate.verify()
    names = plant.inputs, plant.measured
    return Controller(law, 0.5, U_REST, Y_REST, (LOW, HIGH), *names, certificate)


@pytest.fixture
def by_hand():
    """The same law in plain numpy: the inputs for some readings, and optional applied inputs."""

    def run(readings, applied=None):
        estimate, u, inputs = np.zeros(2), U_REST, []
        for t, y in enumerate(readings):
            u = u if applied is None else applied[t]
            estimate = (A @ estimate + B @ (u - U_REST) + y - Y_REST) / 2
            u = np.clip(U_REST - GAIN * estimate, LOW, HIGH)
            inputs.append(u)
        return np.array(inputs)

    return run


@pytest.fixture
def readings():
    return Y_REST + 5 * np.random.default_rng(0).standard_normal((200, 2))
