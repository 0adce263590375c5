"""The proved margin, against a simulation that shares only `Controller.step` with the proof."""

import itertools

import numpy as np
import pytest

CONVERGED = 1e-3


@pytest.fixture(params=["stable", "unstable"])
def case(request, certified):
    return certified(request.param, "neural")


def remaining(case, actuator, samples=600):
    """Return what is left of the distance between two runs, as a share of the largest.

    `actuator`(u, x) takes both runs' commands and states, one run a row. The runs saturate where
    the scope is global, and are checked not to where it is not.
    """
    plant, free = case.problem.plant, case.certificate.scope == "global"
    rng, controllers = np.random.default_rng(0), [case.controller(), case.controller()]
    d = np.repeat(rng.uniform(-1, 1, (samples // 20, plant.nd)), 20, axis=0) * (2 if free else 0.1)
    x = rng.standard_normal((2, plant.nx)) * (10 if free else 0.05)
    distances, saturated = [], False
    for t in range(samples):
        u = np.array([c.step(y) for c, y in zip(controllers, x @ plant.C2.T, strict=True)])
        saturated |= np.isin(u, case.problem.u_limits).any()
        x = x @ plant.A.T + plant.B1 @ d[t] + actuator(u, x) @ plant.B2.T
        distances.append(np.linalg.norm(x[0] - x[1]))
        if distances[-1] > 1e6 or (saturated and not free):
            return np.inf
    assert saturated == free
    return max(distances[-50:]) / max(distances)


def late(gains, delays):
    past = [0.0] * 10

    def actuator(u, x):
        past.append(u)
        return gains * np.transpose([(past[-1 - k] + 0 * u)[:, i] for i, k in enumerate(delays)])

    return actuator


def perturbed(delta, size):
    """u + size·(1.1 − z⁻¹)·Δ(u), which is the default margin for size 1."""
    before = 0.0

    def actuator(u, x):
        nonlocal before
        p = size * delta(u, x)
        acting, before = u + 1.1 * p - before, p
        return acting

    return actuator


def all_pass(pole, sign):
    state = 0.0

    def delta(u, x):
        nonlocal state
        p = state - pole * u
        state = u + pole * p
        return sign * p

    return delta


def adversary(case):
    """Gains of ±1, chosen at each sample to push the two runs' states apart."""
    plant = case.problem.plant
    return lambda u, x: u * np.sign((x[0] - x[1]) @ plant.A.T @ plant.B2 * (u[0] - u[1]))


def worst_all_pass(case, size):
    """Search on short runs. The worst error leaves a barely damped loop, so judge on a long one."""

    def left(pole, sign, samples=600):
        return remaining(case, perturbed(all_pass(pole, sign), size), samples)

    coarse = itertools.product(np.linspace(-0.9, 0.9, 7), (-1, 1))
    pole, sign = max(coarse, key=lambda choice: left(*choice))
    pole = max(pole + np.linspace(-0.09, 0.09, 13), key=lambda near: left(near, sign))
    return left(pole, sign, samples=20_000)


def test_every_corner_of_gain_and_delay_converges_input_by_input(case):
    corners = itertools.product((0.9, 1.1), (0, 1))
    for choice in itertools.product(corners, repeat=case.problem.plant.nu):
        gains, delays = zip(*choice, strict=True)
        assert remaining(case, late(np.array(gains), delays)) < CONVERGED, choice


def test_a_corner_far_outside_does_not_converge(case):
    assert remaining(case, late(4, [3] * case.problem.plant.nu)) > 0.1


def test_the_worst_all_pass_error_converges(case):
    assert worst_all_pass(case, size=1) < CONVERGED


def test_an_all_pass_error_far_outside_does_not_converge(case):
    assert worst_all_pass(case, size=4) > 0.1


def test_nonlinear_and_time_varying_errors_converge(case):
    rng = np.random.default_rng(1)
    deltas = {
        "adversary": adversary(case),
        "rectifier": lambda u, x: np.abs(u),
        "ripple": lambda u, x: np.sin(20 * u) / 20,
        "random signs": lambda u, x: u * rng.choice([-1, 1], u.shape[1]),
    }
    for name, delta in deltas.items():
        assert remaining(case, perturbed(delta, size=1)) < CONVERGED, name


def test_an_adversary_far_outside_does_not_converge(case):
    assert remaining(case, perturbed(adversary(case), size=4)) > 0.1
