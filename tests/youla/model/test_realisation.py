import numpy as np
import pytest
import scipy.linalg

from youla.errors import PlantError
from youla.model.realisation import require_stabilisable
from youla.model.sampling import bare_plant, sample

DOUBLE_INTEGRATOR = [[0, 1], [0, 0]]
TWINS = 0.3 * np.eye(2)


def plants(block, moved, dual, dt):
    """A random system beside `block`, which the input moves by `moved`, rotated and rescaled."""
    rng = np.random.default_rng(0)
    for n in range(1, 7):
        A = scipy.linalg.block_diag(rng.standard_normal((n, n)), block)
        B = np.append(rng.standard_normal(n), moved)[:, None]
        C = rng.standard_normal((2, len(A)))
        rotation = np.linalg.qr(rng.standard_normal(A.shape))[0]
        units = 10 ** rng.uniform(-3, 3, len(A))
        T, inverse = units[:, None] * rotation, rotation.T / units
        A, B, C = T @ A @ inverse, T @ B, C @ inverse
        yield sample(bare_plant(*((A.T, C.T, B.T) if dual else (A, B, C)), dt=0), dt, None).plant


@pytest.mark.parametrize("dt", [0.1, 1e-3])
@pytest.mark.parametrize(("dual", "word"), [(False, "unstabilisable"), (True, "undetectable")])
@pytest.mark.parametrize(
    ("block", "moved"),
    [(0.5, 0), (0, 0), (DOUBLE_INTEGRATOR, [0, 0]), (DOUBLE_INTEGRATOR, [1, 0]), (TWINS, [1, 2])],
)
def test_a_hidden_mode_that_does_not_decay_is_refused(block, moved, dual, word, dt):
    for plant in plants(block, moved, dual, dt):
        with pytest.raises(PlantError, match=word):
            require_stabilisable(plant)


@pytest.mark.parametrize("dt", [0.1, 1e-3])
@pytest.mark.parametrize("dual", [False, True])
@pytest.mark.parametrize(
    ("block", "moved"), [(-0.3, 0), (0.5, 1e-3), (DOUBLE_INTEGRATOR, [0, 1]), (-TWINS, [1, 2])]
)
def test_weak_repeated_and_decaying_hidden_modes_are_accepted(block, moved, dual, dt):
    for plant in plants(block, moved, dual, dt):
        require_stabilisable(plant)


def test_sampling_at_half_a_period_hides_an_oscillator():
    oscillator = bare_plant([[0.1, np.pi], [-np.pi, 0.1]], [0, 1], [1, 0], dt=0)
    require_stabilisable(sample(oscillator, 0.9, None).plant)
    with pytest.raises(PlantError, match="at dt = 1"):
        require_stabilisable(sample(oscillator, 1, None).plant)
