import numpy as np
import pytest

from youla.errors import InputError
from youla.model.disturbances import as_disturbance, impulses, noise, ramps, sines, steps


def draw(disturbance, channels=1, unseen=False):
    return disturbance.draw(np.random.default_rng(0), (400, channels, 500), unseen)


def test_steps_are_even_within_each_channel_s_amplitude_and_held():
    signal = draw(steps([1, 100], hold=20), channels=2)
    np.testing.assert_allclose(signal.std(axis=(0, 2)), np.array([1, 100]) / 3**0.5, rtol=0.02)
    assert (np.abs(signal).max(axis=(0, 2)) <= [1, 100]).all()
    assert abs(np.corrcoef(signal[:, 0].ravel(), signal[:, 1].ravel())[0, 1]) < 0.03
    changes = np.flatnonzero(np.diff(signal, axis=0).any(axis=(1, 2))) + 1
    np.testing.assert_array_equal(changes, np.arange(20, 400, 20))


def test_random_holds_cover_their_range_evenly():
    runs = draw(steps(1, hold=(5, 9)))[:, 0].T
    holds = np.concatenate([np.diff(np.flatnonzero(np.diff(run))) for run in runs])
    np.testing.assert_allclose(np.bincount(holds) / len(holds), [0] * 5 + [0.2] * 5, atol=0.01)


def test_impulses_have_their_width_and_spacing():
    signal = draw(impulses(3, every=25, width=2))
    np.testing.assert_array_equal(signal.any(axis=(1, 2)), np.arange(400) % 25 < 2)
    assert 2.99 < np.abs(signal).max() <= 3


def test_sines_have_their_period_and_size():
    signal = draw(sines(2, period=40))
    assert (np.abs(np.fft.rfft(signal, axis=0)).argmax(axis=0) == 10).all()
    assert 1.95 < np.abs(signal).max() <= 2


@pytest.mark.parametrize(("correlation", "pole"), [(0, 0), (5, np.exp(-0.2))])
def test_noise_has_its_deviation_from_the_start_and_its_memory(correlation, pole):
    signal = draw(noise(0.5, correlation))
    assert signal.std() == pytest.approx(0.5, rel=0.02)
    assert signal[0].std() == pytest.approx(0.5, rel=0.1)
    assert (signal[1:] * signal[:-1]).mean() / signal.var() == pytest.approx(pole, abs=0.01)


def test_a_sum_adds_variances_and_sizes():
    both = steps(3, hold=2) + noise(1)
    assert draw(both).var() == pytest.approx(4, rel=0.02)
    assert both.size(1) == pytest.approx([6])


def test_a_recording_keeps_its_last_quarter_unseen():
    recording = as_disturbance(np.arange(4000.0))
    seen, unseen = draw(recording), draw(recording, unseen=True)
    assert seen.max() < 3000 <= unseen.min()
    assert (np.diff(seen, axis=0) == 1).all()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: steps(-1), "amplitude must be a number >= 0"),
        (lambda: steps(1, hold=2.5), "hold must be a whole number"),
        (lambda: steps(1, hold=(9, 5)), "shortest, longest"),
        (lambda: impulses(1, every=5, width=6), "width must be a whole number from 1 to 5"),
        (lambda: sines(1, period=1), "period must be a number of samples from 2"),
        (lambda: noise(np.nan), "std must be finite"),
    ],
)
def test_a_bad_generator_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize("every", [7, (5, 9), 300])
def test_ramps_are_straight_between_their_corners(every):
    signal = ramps([2, 0.5], every).draw(np.random.default_rng(0), (100, 2, 50))
    assert not signal[0].any()
    assert (np.abs(signal).max(axis=(0, 2)) <= [2, 0.5]).all()
    assert np.diff(signal, axis=0).all()
    for one in signal[:, 0].T:
        corners = 1 + np.flatnonzero(np.abs(np.diff(one, 2)) > 1e-12)
        gaps = np.diff(corners, prepend=0)
        assert ((np.min(every) <= gaps) & (gaps <= np.max(every))).all()
        assert len(corners) >= 98 // np.max(every)
