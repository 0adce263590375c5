import numpy as np
import pytest
from scipy.signal import lfilter

from youla.convex import Link


@pytest.fixture
def links() -> dict[str, Link]:
    """A small echo-REN readout: z and u have two channels, and the bound |u| ≤ 2 is active."""
    rng = np.random.default_rng(0)
    samples, neurons = 120, 5
    d = np.repeat(rng.uniform(-4, 4, (samples // 10, 2)), 10, axis=0)
    w = np.maximum(d @ rng.normal(size=(2, neurons)) + rng.normal(size=neurons), 0)
    features = np.c_[d + 0.1 * rng.normal(size=d.shape), w, np.ones(samples)]
    U = np.einsum("ij,tk->tijk", np.eye(2), features).reshape(samples, 2, -1)

    def plant(signal):
        return lfilter([0, 0.3], [1, -1.2944, 0.64], signal, axis=0)

    return {"z": Link(plant(d), plant(U)), "u": Link(0.1 * d, U)}


@pytest.fixture(params=["structured", "clarabel"])
def solver(request) -> str:
    return request.param
