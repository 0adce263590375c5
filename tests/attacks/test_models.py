"""Each attack does to the signal what it says, and nothing outside its window and channels."""

from dataclasses import replace

import numpy as np
import pytest

import youla
from attacks import models
from attacks.loop import Loop
from attacks.models.spelling import attack_of, settings_of

WHEN = {"start": 30, "duration": 40}
DURING = slice(30, 70)


@pytest.fixture(scope="module")
def bare(problem, guard):
    return Loop(problem, guard.nominal)


def signals(loop, attack, runs=2, **options):
    trace = loop.run(attack, runs, length=90, **options)
    point = attack.parts[0].point
    return trace.honest[point], trace.attacked[point]


@pytest.mark.parametrize("point", models.POINTS)
@pytest.mark.parametrize(
    ("attack", "wave"),
    [
        (lambda p: models.impulse(p, 0.2, start=30), np.where(np.arange(40) < 5, 0.2, 0)),
        (lambda p: models.bias(p, -0.2, **WHEN), np.full(40, -0.2)),
        (lambda p: models.ramp(p, 0.2, **WHEN), np.linspace(0.005, 0.2, 40)),
        (lambda p: models.sine(p, 0.2, period=4, **WHEN), np.tile([0.2, 0, -0.2, 0], 10)),
        (
            lambda p: models.on_off(models.bias(p, 0.2, **WHEN), 1, 3),
            np.tile([0.2, 0, 0, 0], 10),
        ),
    ],
)
def test_added_waves(bare, point, attack, wave):
    honest, attacked = signals(bare, attack(point))
    expected = np.pad(wave, (30, 20))[:, None, None] + np.zeros_like(honest)
    np.testing.assert_allclose(attacked - honest, expected, atol=1e-12)


def test_noise_is_white_and_seeded(bare):
    attack = models.noise("actuator", 0.3, **WHEN)
    first, again, other = (np.subtract(*signals(bare, attack, 100, seed=s)) for s in (1, 1, 2))
    assert first[DURING].std() == pytest.approx(0.3, rel=0.05)
    assert abs((first[1:] * first[:-1]).sum()) < 0.06 * (first**2).sum()
    assert np.array_equal(first, again)
    assert abs((first * other).sum()) < 0.06 * (first**2).sum()


def test_scaling_one_channel(bare, problem):
    attack = models.scaling("sensor", -2, channel=problem.plant.measured[1], **WHEN)
    honest, attacked = signals(bare, attack)
    honest[DURING, 1] *= -2
    assert np.array_equal(attacked, honest)


def test_delay(bare):
    honest, attacked = signals(bare, models.delay("command", 3, **WHEN))
    assert np.array_equal(attacked[DURING], honest[27:67])
    assert np.array_equal(attacked[70:], honest[70:])


def test_replay_loops_its_recording(bare):
    honest, attacked = signals(bare, models.replay("sensor", 20, **WHEN))
    assert np.array_equal(attacked[DURING], np.concatenate([honest[10:30]] * 2))


def test_denial_holds_the_last_sample_that_arrived(bare):
    honest, attacked = signals(bare, models.denial("sensor", 0.25, **WHEN), 50)
    lost = attacked != honest
    assert lost[DURING].mean() == pytest.approx(0.25, abs=0.03)
    assert np.array_equal(attacked[1:][lost[1:]], attacked[:-1][lost[1:]])


def test_a_pausing_denial_holds_a_fresh_sample_each_time(bare):
    honest, attacked = signals(bare, models.on_off(models.denial("sensor", **WHEN), 5, 5))
    assert (attacked[40:45] == honest[39]).all()


@pytest.mark.parametrize(("fill", "value"), [("rest", 0), ("missing", np.nan)])
def test_denial_fills(bare, fill, value):
    _, attacked = signals(bare, models.denial("command", fill=fill, **WHEN))
    np.testing.assert_array_equal(attacked[DURING], value)


def test_takeover_is_mirrored_on_request(bare):
    _, attacked = signals(bare, models.takeover("command", 0.5, **WHEN), mirrored=True)
    assert (attacked[DURING, 0] == [0.5, -0.5]).all()


def test_takeover_by_a_law(bare):
    attack = models.takeover("command", 0.5, lambda age, command: -np.sign(command), **WHEN)
    honest, attacked = signals(bare, attack)
    assert np.array_equal(attacked[DURING], -0.5 * np.sign(honest[DURING]))
    with pytest.raises(youla.Error, match="must return a number"):
        signals(bare, models.takeover("command", 1, lambda age, command: "up", **WHEN))


def test_a_sum_acts_in_order(bare):
    doubled, shifted = models.scaling("command", 2, **WHEN), models.bias("command", 0.1, **WHEN)
    honest, attacked = signals(bare, sum([shifted, doubled]))
    np.testing.assert_allclose(attacked[DURING], 2 * (honest[DURING] + 0.1))
    late = doubled + models.impulse("actuator", 1, start=80)
    assert (late.start, late.end, late.point) == (30, 85, "command + actuator")


def test_a_covert_attack_hides_a_push_on_the_plant(bare, guard):
    loop, push = replace(bare, supervisor=guard.supervisor), models.bias("actuator", 0.5, **WHEN)
    seen, hidden = (loop.run(a, 8, length=70) for a in (push, push + models.covert(**WHEN)))
    assert seen.alarm.any(axis=0).all()
    assert not hidden.alarm.any()
    assert (hidden.y[-1, 0] - hidden.attacked["sensor"][-1, 0] > 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: models.takeover("sensor", 1), "acts at the command; found point = 'sensor'"),
        (lambda: models.replay("actuator", 5), "acts at the command or the sensor"),
        (lambda: models.covert("command"), "acts at the sensor"),
        (lambda: models.covert(channel=0), "forges all readings"),
        (lambda: models.bias("motor", 1), "found point = 'motor'"),
        (lambda: models.bias("command", np.nan), "must be finite"),
        (lambda: models.bias("command", 1, begin=3), "no setting 'begin'"),
        (lambda: models.bias("command", 1, duration=0), "duration must be a whole number"),
        (lambda: models.noise("command", -1), ">= 0"),
        (lambda: models.sine("command", 1, period=2), "above 2"),
        (lambda: models.delay("command", 1.5), "whole number"),
        (lambda: models.denial("command", 2), "a probability"),
        (lambda: models.denial("actuator", fill="missing"), "fill must be one of"),
        (lambda: models.replay("sensor", 50, start=20), "must record them first"),
        (lambda: models.on_off(models.on_off(models.covert(), 1, 1), 2, 2), "does not pause yet"),
        (lambda: settings_of("bais", {}), "no attack 'bais'; choose from impulse"),
        (lambda: settings_of("bias,period=3", {}), "no bias setting 'period'"),
        (lambda: settings_of("bias,6", {}), "write settings as in"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(youla.Error, match=message):
        make()


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (models.bias("sensor", 1, channel="tilt"), "the sensor has no channel 'tilt'"),
        (models.bias("command", 1, channel=1), "the command has no channel 1"),
        (models.bias("sensor", [1, 2, 3]), r"one per channel, shape \(2,\)"),
        (models.stealthy("command"), "needs a detector to hide from"),
    ],
)
def test_refusals_that_depend_on_the_loop(bare, attack, message):
    with pytest.raises(youla.Error, match=message):
        bare.run(attack)


def test_spelling():
    given = {"point": "sensor", "size": 9, "start": None, "detector": "chi2"}
    attack = attack_of(*settings_of("sine, size=0.5, period=8, channel=1, on=4", given))
    assert str(attack) == "sine (1, 4 on, 4 off) of 0.5 at the sensor"
