import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from ren import Error, InputError
from ren.kernel import Program


@pytest.mark.parametrize("tanh", [False, True])
def test_at_rest_is_the_same_system_in_deviations(sparse_system, tanh):
    system = sparse_system(tanh=tanh)
    resting, x = Program(system).run(np.zeros((500, 2, 1)))
    assert np.abs(resting[-1]).min() > 1e-3
    u = np.random.default_rng(1).normal(size=(30, 2, 1))
    expected = Program(system).run(u, x)[0] - resting[-1]
    np.testing.assert_allclose(Program(system.at_rest()).run(u)[0], expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clips_rest_at_exactly_zero(sparse_system, dtype):
    shifted = sparse_system(tanh=False).at_rest()
    assert shifted.bv.any(), "some neuron should rest beyond its limit"
    y, x = Program(shifted, dtype=dtype).run(np.zeros((10, 2, 1)))
    assert not y.any()
    assert not x.any()


@pytest.mark.parametrize("pole", [1.0, -1.0, 1.1])
def test_at_rest_refuses_a_system_that_does_not_settle(first_order, pole):
    with pytest.raises(Error, match="no equilibrium"):
        first_order(pole, bias=1.0).at_rest()


def test_at_rest_waits_for_a_slow_system(first_order):
    assert first_order(0.9999, bias=1.0).at_rest().bx == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"low": [0, 0]}, "one entry per neuron"),
        ({"nx": 2}, "cannot hold"),
        ({"weights": [[np.nan, 0, 0], [0, 0, 1]]}, "finite"),
        ({"low": [2], "high": [1]}, "low <= high"),
        ({"weights": [[1, 0, 1], [0, 0, 1]]}, "strictly lower triangular"),
    ],
)
def test_bad_forms(neuron, change, message):
    with pytest.raises(InputError, match=message):
        replace(neuron(), **change)


def test_imports_are_lazy():
    script = (
        "import sys, ren; ren.Explicit, ren.InputError, ren.Certificate;"
        "assert not {'numba', 'torch'} & set(sys.modules);"
        "ren.kernel.Stepper; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
