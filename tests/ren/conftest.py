import numpy as np
import pytest
import torch

from ren import Explicit


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def sparse_system():
    """Makes stable systems whose neurons cycle through linear, ReLU, saturation and tanh."""

    def make(nu=2, nx=5, nv=12, ny=3, tanh=True):
        rng = np.random.default_rng(0)
        shape = (nv + nx + ny, nx + nu + 1 + nv)
        weights = np.tril(rng.normal(size=shape) * (rng.random(shape) < 0.6), nx + nu)
        kind = np.arange(nv) % (4 if tanh else 3)
        low = np.array([-np.inf, 0, -0.1, -np.inf])[kind]
        high = np.array([np.inf, np.inf, 0.2, np.inf])[kind]
        return Explicit(0.8 * weights / np.sqrt(shape[1]), nx, low, high, kind == 3)

    return make


@pytest.fixture
def neuron():
    """Makes y = σ(u)."""

    def make(low=-np.inf, high=np.inf, tanh=False):
        return Explicit([[1, 0, 0], [0, 0, 1]], 0, [low], [high], [tanh])

    return make


@pytest.fixture
def first_order():
    """Makes x⁺ = pole·x + u + bias, y = x."""
    return lambda pole, bias=0.0: Explicit([[pole, 1, bias], [1, 0, 0]], 1, [], [], [])
