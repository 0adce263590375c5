from dataclasses import replace

import numpy as np
import pytest

from ren.kernel import Program
from youla.laws.circuit import Circuit
from youla.laws.loop import actuate
from youla.proof.feedforward import feedback_part, gated, governor_settles

FREE = (np.full(1, -np.inf), np.full(1, np.inf))
TIME = 50


def tracking(fallback=0.8, gate=True, seed=0):
    """A law whose governor runs a wild network around the unstable model x⁺ = 1.2 x + u."""
    rng = np.random.default_rng(seed)
    circuit = Circuit(2, 5, 21)
    applied, x = circuit.states(1), circuit.states(1)
    y, r = np.split(circuit.inputs, 2)
    cells = circuit.neurons(3 * rng.standard_normal((4, 2)) @ np.vstack([x, r]), -1, 1)
    wild = 3 * rng.standard_normal((1, 4)) @ cells + fallback * x
    if gate:
        wild = gated(circuit, wild, np.array([0.01]), r, np.ones(1), TIME)
    planned = circuit.neurons(wild - fallback * (x - r) - 0.2 * r)
    circuit.update(x, 1.2 * x + planned)
    wanted = planned + circuit.neurons(x - y, -5, 5)
    return circuit.finish(actuate(circuit, wanted, applied, FREE, FREE))


def planned_state(law, r):
    """Return the governor's state after the references `r`, of shape (time, run)."""
    return Program(law).run(np.stack([0 * r, r], axis=1))[1][1]


@pytest.mark.parametrize("seed", range(5))
def test_any_network_behind_the_gates_is_bounded_and_gives_way_in_time(seed):
    law, r = tracking(seed=seed), np.random.default_rng(seed).uniform(-1, 1, (2_000, 16))
    assert governor_settles(law, 1)
    # |x| ≤ (10.01 + 0.6·|r|) / (1 − 0.4)
    assert np.abs(planned_state(law, r)).max() <= 10.61 / 0.6
    r = np.pad(r, ((0, 100 * TIME + 40), (0, 0)), mode="edge")
    np.testing.assert_allclose(planned_state(law, r), r[-1], atol=1e-9)


def test_a_network_without_gates_or_an_unstable_fallback_is_refused():
    r = np.ones((400, 1))
    for law in (tracking(gate=False), tracking(fallback=0.1)):
        assert not governor_settles(law, 1)
        assert abs(planned_state(law, r)[0] - 1) > 0.1


def test_no_single_wrong_weight_passes_the_check_and_fails_to_settle():
    law, rng = tracking(), np.random.default_rng(0)
    r = np.repeat(rng.uniform(-1, 1, (3, 4)), [20, 20, 6_000], axis=0)
    refused = 0
    for row, column in zip(*np.nonzero(np.tri(*law.weights.shape, law.nx + law.nu)), strict=True):
        weights = law.weights.copy()
        weights[row, column] += rng.choice([-1, 1]) * rng.uniform(0.5, 2)
        changed = replace(law, weights=weights)
        if feedback_part(changed, 1)[0].nx > 1:
            continue  # the governor now reads a measurement, so it is the loop's proof that decides
        if governor_settles(changed, 1):
            assert np.allclose(planned_state(changed, r), planned_state(changed, r[:-1]), atol=1e-6)
        else:
            refused += 1
    assert refused > 50


def test_the_feedback_part_keeps_all_that_a_reading_reaches():
    part, _ = feedback_part(tracking(), 1)
    y = np.linspace(-8, 8, 9)[:, None, None]
    assert (part.nx, part.nu, part.nv) == (1, 1, 2)
    np.testing.assert_allclose(Program(part).run(y)[0], np.clip(-y, -5, 5))
