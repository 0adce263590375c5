import control
import numpy as np
import pytest

from youla.errors import PlantError
from youla.model.disturbances import steps
from youla.model.posing import pose
from youla.model.realisation import require_stabilisable
from youla.model.sampling import sample

ANGLES = np.geomspace(1e-3, 3, 12)
Z = np.exp(1j * ANGLES)


def response(plant, z=Z):
    resolvent = z[:, None, None] * np.eye(plant.nx) - plant.A
    return (plant.C2 @ np.linalg.solve(resolvent, plant.B2)).transpose(1, 2, 0)


def held(system, dt, z=Z):
    return control.c2d(control.ss(system), dt)(z, squeeze=False)


@pytest.mark.parametrize(
    ("zeros", "poles"),
    [([], [-1]), ([2], [0, 0, -3]), ([-1, 4], [1, -2 + 5j, -2 - 5j]), ([], [-0.01, -1, -1e3])],
)
def test_a_continuous_transfer_function_is_held_over_each_sample(zeros, poles):
    G = control.tf(np.poly(zeros), np.poly(poles))
    np.testing.assert_allclose(response(sample(G, 0.05, None).plant), held(G, 0.05), rtol=1e-7)


@pytest.mark.parametrize("gain", [1, 1e-16])
def test_a_discrete_transfer_function_is_kept_however_small_its_numerator(gain):
    G = control.tf([gain, 0.5 * gain], [2, -1, 0.3, 0.1], dt=0.1)
    plant = sample(G, None, None).plant
    assert plant.dt == 0.1
    np.testing.assert_allclose(response(plant), G(Z, squeeze=False), rtol=1e-12)


def test_feedthrough_reaches_the_measurement_one_sample_late():
    G = control.tf([2, 1], [1, -0.5], dt=1)
    plant = sample(G, None, None).plant
    assert not plant.D22.any()
    np.testing.assert_allclose(response(plant)[0, 0], G(Z) - 2 + 2 / Z)


def as_matrix(A, B, C, units, dt=0):
    """Every entry over the same denominator, so that each pole comes four times."""
    denominator = np.poly(A)
    numerators = [
        [(np.poly(A - np.outer(B[:, j], C[i])) - denominator) * units[i, j] for j in range(2)]
        for i in range(2)
    ]
    return control.tf(numerators, [[denominator] * 2] * 2, dt=dt)


@pytest.mark.parametrize("dt", [0.1, 1e-3])
@pytest.mark.parametrize("spread", [1, 1e6])
@pytest.mark.parametrize("kind", ["random", "double integrator", "discrete"])
def test_a_transfer_matrix_is_realised_minimally_in_any_units(kind, spread, dt):
    rng = np.random.default_rng(0)
    units = np.outer([spread, 1], [1, spread])
    for n in (2, 3, 4, 5):
        A, B, C = (rng.standard_normal(shape) for shape in ((n, n), (n, 2), (2, n)))
        if kind == "double integrator":
            A = np.triu(A, 1) + np.diag([0, 0, -1, 1, -2][:n])
        own = dt * (kind == "discrete")
        plant = sample(as_matrix(A, B, C, units, own), dt, None).plant
        require_stabilisable(plant)
        assert plant.nx == n
        exact, z = control.ss(A, B, C, 0, dt=own), np.exp(10j * dt * ANGLES[4:])
        wanted = exact(z) if own else held(exact, dt, z)
        np.testing.assert_allclose(response(plant, z), wanted * units[:, :, None], rtol=1e-6)


def test_a_transfer_matrix_may_have_zero_and_constant_entries():
    G = control.tf([[[1], [0]], [[3], [1, 1]]], [[[1, -1.1], [1]], [[1], [1, 0, 0.2]]], dt=1)
    late = np.array([[0, 0], [3, 0]])[:, :, None] * (1 / Z - 1)
    np.testing.assert_allclose(response(sample(G, None, None).plant), G(Z) + late, atol=1e-12)


@pytest.mark.parametrize(
    "G",
    [
        control.tf([1, -1], [1, 1, -2]),
        control.tf([[[1, -1], [1]]], [[[1, 1, -2], [1, 3]]]),
    ],
    ids=["one input", "two inputs"],
)
def test_a_cancelled_unstable_pole_is_refused_and_not_dropped(G):
    with pytest.raises(PlantError, match="undetectable"):
        pose(G, dt=0.01, disturbance=steps(1))


def test_the_observer_model_has_the_plant_s_response_in_units_a_million_apart():
    rng, units = np.random.default_rng(0), np.array([1e-3, 1, 1e3])
    A, B, C = (rng.standard_normal(shape) for shape in ((3, 3), (3, 2), (2, 3)))
    B, C = B * units[::2], C * units[::2, None]
    given = control.ss(units[:, None] * A / units, units[:, None] * B, C / units, 0)
    problem = pose(given, dt=0.02, disturbance=steps(1 / units[::2]))
    for plant in (problem.plant, problem.model):
        np.testing.assert_allclose(response(plant), held(control.ss(A, B, C, 0), 0.02), rtol=1e-8)
