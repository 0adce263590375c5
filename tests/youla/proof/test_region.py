from dataclasses import replace

import numpy as np
import pytest

from youla.proof.region import impulse_sums

SAMPLES = 500


def commands(case, signals):
    """Run from rest under the columns [d, sensor noise]."""
    plant, controller = case.problem.plant, case.controller()
    x, inputs = np.zeros(plant.nx), []
    for d, noise in signals:
        u = controller.step(plant.C2 @ x + noise)
        x = plant.A @ x + plant.B1[:, 0] * d + plant.B2 @ u
        inputs.append(u[0])
    return np.array(inputs)


def worst_use(case, times):
    """Return the largest |u| over the nearer limit, under the signs of the impulse responses."""
    impulses = 1e-6 * np.eye(SAMPLES, 1) * np.eye(2)[:, None]
    signs = np.transpose([np.sign(commands(case, impulse))[::-1] for impulse in impulses])
    bound = np.concatenate([case.certificate.disturbance_bound, case.certificate.noise_bound])
    peak = max(np.abs(commands(case, side * times * bound * signs)).max() for side in (-1, 1))
    return peak / np.abs(case.problem.u_limits).min()


def test_the_bound_of_a_linear_law_is_safe_and_tight(certified):
    assert 0.97 < worst_use(certified("unstable", "linear"), times=1) < 1


def test_the_bound_of_a_neural_law_is_safe_and_not_far_off(certified):
    case = certified("unstable", "neural")
    assert worst_use(case, times=1) < 1
    assert worst_use(case, times=2) >= 1


def biased(law):
    weights = law.weights.copy()
    weights[law.nv - 1, law.columns["1"]] = 1.9
    return replace(law, weights=weights)


def narrowed(law):
    return replace(law, high=np.append(law.high[:-1], 1.0))


CHANGES = {
    "5% more": lambda c: {
        "disturbance_bound": 1.05 * c.disturbance_bound,
        "noise_bound": 1.05 * c.noise_bound,
    },
    "a negative bound": lambda c: {"noise_bound": -c.noise_bound},
    "a NaN bound": lambda c: {"disturbance_bound": np.array([np.nan])},
    "no bound": lambda c: {"noise_bound": None},
    "a bound too many": lambda c: {"noise_bound": np.zeros(2)},
    "a bound outside its scope": lambda c: {"scope": "unsaturated"},
    "a stronger disturbance path": lambda c: {"plant": replace(c.plant, B1=2 * c.plant.B1)},
    "a narrower limit": lambda c: {"law": narrowed(c.law)},
    "a law that is not at rest": lambda c: {"law": biased(c.law)},
}


@pytest.mark.parametrize("law", ["linear", "neural"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_tampered_region_fails(certified, law, change):
    certificate = certified("unstable", law).certificate
    assert replace(certificate, **CHANGES[change](certificate)).verify() is False


@pytest.mark.parametrize("pole", [-0.5, 0.999, 1 - 1e-6])
def test_impulse_sums_bound_a_geometric_series_from_above(pole):
    found = impulse_sums(np.array([[pole]]), np.array([[2.0]]), np.eye(1), -np.eye(1))
    assert 1 - 1e-9 <= found.item() / (1 + 2 / (1 - abs(pole))) <= 1 + 1e-5
