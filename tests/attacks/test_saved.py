"""A cart-pole guard as `youla guard build cartpole --seed 7` saved it, in format version 2."""

from pathlib import Path

import numpy as np
import pytest

import attacks
import youla
from youla.model.cartpole import PRESETS

SAVED = Path(__file__).parent / "saved"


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
