"""A cart-pole guard as `youla guard build cartpole --seed 7` saved it, in format version 2."""

from pathlib import Path

import numpy as np
import pytest

import attacks
import youla
from youla.model.cartpole import PRESETS

SAVED = Path(__file__).parent / "saved"


def loop(x, attack=None, applied=True, bumpless=False):
    """Run 14 s, with a takeover of the command during `attack`; return the modes."""
    supervisor, nominal = (
        attacks.load(SAVED / "supervisor.json"),
        youla.load(SAVED / "nominal.json"),
    )
    rng, x, u, modes = np.random.default_rng(1), np.array(x, float), None, []
    if bumpless:
        supervisor.reset(x[::2], 0)
        nominal.reset(x[::2], 0)
    for t in range(700):
        y = x[::2] + [2e-4, 5e-4] * rng.standard_normal(2)
        command = nominal.step(y, applied=u if applied else None)
        decision = supervisor.step(y, 10.0 if t in (attack or ()) else command)
        u = decision.u
        x = PRESETS["classic"].advance(x, u + 0.2 * rng.standard_normal())
        modes.append(decision.mode)
        assert abs(x[2]) < 0.5
    return modes


@pytest.mark.parametrize("x", [(0.4, 0, 0, 0), (0, 0.2, 0, 0), (0, 0, 0.05, 0), (0, 0, 0, 0.2)])
def test_a_start_away_from_rest_is_no_attack_and_can_be_defended(x):
    # The PID's jerk back from 0.4 m is no normal operation, and may be handed over for a while.
    assert set(loop(x)[300 if x[0] else 0 :]) == {"nominal"}
    modes = loop(x, attack=range(10, 100))
    assert (modes[11], modes[-1]) == ("corrective", "nominal")


def test_taking_over_a_running_plant_raises_no_alarm():
    assert set(loop((1.5, 0, 0, 0), bumpless=True)) == {"nominal"}


def test_a_nominal_controller_need_not_be_given_the_applied_input():
    modes = loop((0, 0, 0, 0), attack=range(200, 300), applied=False)
    assert set(modes[:200]) == set(modes[600:]) == {"nominal"}
    assert set(modes[200:300]) == {"corrective"}


@pytest.mark.parametrize(("takeover", "bias"), [(10.0, 0.0), (None, 6.0)])
def test_it_hands_over_holds_the_pole_and_hands_back(takeover, bias):
    supervisor, nominal = (
        attacks.load(SAVED / "supervisor.json"),
        youla.load(SAVED / "nominal.json"),
    )
    rng, x, u, modes = np.random.default_rng(0), np.zeros(4), None, []
    for t in range(700):
        attacked = 100 <= t < 300
        y = x[::2] + [2e-4, 5e-4] * rng.standard_normal(2)
        command = nominal.step(y, applied=u)
        decision = supervisor.step(y, takeover if attacked and takeover else command)
        u = decision.u
        x = PRESETS["classic"].advance(x, u + bias * attacked + 0.2 * rng.standard_normal())
        modes.append(decision.mode)
        assert abs(x[2]) < 0.2
    assert set(modes[:100]) == set(modes[500:]) == {"nominal"}
    assert set(modes[105:300]) == {"corrective"}
