import numpy as np
import pytest

from youla.model.margin import Margin

DELAY = np.exp(-1j * np.linspace(0, np.pi, 2001))


@pytest.mark.parametrize("error", [0, 0.1, 0.9])
@pytest.mark.parametrize("delay", [0, 1, 2, 20])
def test_the_weight_covers_every_gain_and_delay_and_is_tight_at_rest(error, delay):
    first, second = Margin(error, delay).weight
    gains, delays = np.linspace(1 - error, 1 + error, 9), np.arange(delay + 1)
    worst = np.abs(gains[:, None, None] * DELAY ** delays[:, None] - 1).max(axis=(0, 1))
    assert (worst <= np.abs(first + second * DELAY) + 1e-12).all()
    assert first + second == pytest.approx(error)
    assert abs(second) <= first  # minimum phase, so that Δ is causal


def test_the_default_weight_and_corners():
    assert Margin(0.1, 1).weight == pytest.approx((1.1, -1))
    corners = {(corner.gain, corner.delay) for corner in Margin(0.1, 1).corners}
    assert corners == {(0.9, 0), (1.1, 0), (0.9, 1), (1.1, 1)}
