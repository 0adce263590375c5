from dataclasses import replace

import numpy as np
import pytest

import youla
from attacks import models
from attacks.loop import Loop
from youla.model.scenarios import Scenarios
from youla.simulation.simulator import simulate

WHEN = {"start": 30, "duration": 60}


@pytest.fixture(scope="module")
def loop(problem, guard):
    return Loop(problem, guard.nominal, guard.supervisor)


def test_an_actuator_attack_is_a_disturbance_beyond_the_limits(loop, problem):
    """The compiled simulator, which knows nothing of attacks, must give the same run."""
    trace = replace(loop, supervisor=None).run(models.bias("actuator", 3, **WHEN), 3)
    d = trace.disturbance + 3 * trace.attack.active(len(trace.y))[:, None, None]
    scenarios = Scenarios.of(d, trace.honest["sensor"] - trace.y, trace.reference)
    run = simulate(problem.plant, loop.nominal.law, scenarios)
    np.testing.assert_allclose(trace.y, run.y, atol=1e-8)
    assert abs(trace.honest["actuator"]).max() == 1 < 2 <= trace.attacked["actuator"].max()
    assert not trace.safe[-1].any()
    assert (trace.damage == 1).all()


def test_the_loop_is_what_a_user_would_step_by_hand(loop, guard):
    trace = loop.run(models.takeover("command", 1, **WHEN) + models.noise("sensor", 1e-3, **WHEN))
    guard.supervisor.reset()
    guard.nominal.reset()
    sent, u = [], None
    for y, r, taken in zip(
        trace.attacked["sensor"][..., 0],
        trace.reference[..., 0],
        trace.attack.active(999),
        strict=False,
    ):
        command = guard.nominal.step(y, r, applied=u)
        sent.append(u := guard.supervisor.step(y, 1 if taken else command, r).u)
    np.testing.assert_allclose(sent, trace.honest["actuator"][..., 0], atol=1e-6)


def test_the_guard_survives_a_takeover_that_the_bare_loop_does_not(loop):
    attack = models.takeover("command", 1, **WHEN)
    guarded, bare = (each.run(attack, 8) for each in (loop, replace(loop, supervisor=None)))
    assert guarded.safe.all()
    assert not bare.safe[-1].any()
    assert (guarded.mode[35:90] == 1).all()


def test_a_batch_gives_what_each_attack_gives_alone(loop):
    attacks = [models.noise("actuator", 0.3, **WHEN), models.denial("sensor", 0.5, **WHEN)]
    for attack, together in zip(attacks, loop.run_each(attacks, 3, seed=4), strict=True):
        alone = loop.run(attack, 3, seed=4)
        assert together.attack is attack
        np.testing.assert_allclose(together.y, alone.y, atol=1e-9)
        assert np.array_equal(together.alarm, alone.alarm)


def test_a_perfect_alarm_and_no_alarm(loop):
    attack = models.on_off(models.bias("actuator", 0.5, **WHEN), 10, 10)
    perfect = replace(loop, perfect=True).run(attack)
    assert np.array_equal(perfect.alarm[:, 0], attack.active(len(perfect.y)))
    watched = replace(loop, detector=None).run(attack)
    assert watched.peak("fused") > 1
    assert not watched.mode.any()


def test_another_corrective_controller_drives(loop):
    class Steady:
        def __init__(self, count):
            self.u = np.full((1, count), 0.25)

        def step(self, y, reference, applied):
            return self.u

    trace = replace(loop, corrective=Steady, perfect=True).run(models.bias("command", 0, **WHEN))
    assert trace.honest["actuator"][30:90].mean() == pytest.approx(0.25, abs=0.02)


def test_a_controller_of_ones_own_follows_the_applied_input(loop, guard):
    class Own:
        def __init__(self):
            self.inner = guard.nominal

        def reset(self):
            self.inner.reset()

        def step(self, y, reference, applied):
            return self.inner.step(y, reference, applied)

    attack = models.takeover("command", 1, **WHEN)
    own, compiled = (each.run(attack, 2) for each in (replace(loop, nominal=Own()), loop))
    np.testing.assert_allclose(own.honest["command"], compiled.honest["command"], atol=1e-8)


@pytest.mark.parametrize("point", ["command", "sensor"])
@pytest.mark.parametrize("guarded", [False, True])
def test_missing_samples_never_reach_the_plant(loop, point, guarded):
    loop = loop if guarded else replace(loop, supervisor=None)
    trace = loop.run(models.denial(point, 0.5, "missing", **WHEN), 4)
    assert np.isnan(trace.attacked[point]).any()
    assert abs(trace.attacked["actuator"]).max() <= 1


@pytest.mark.parametrize(
    ("point", "channel"), [("command", None), ("actuator", None), ("sensor", 0)]
)
def test_a_stealthy_attacker_stays_unseen_and_beats_every_quiet_bias(loop, point, channel):
    where = {"channel": channel, **WHEN}
    calm = loop.run(models.Attack(), 2, length=90)

    def astray(trace):
        return np.where(trace.alarm.any(axis=0), 0, abs(trace.y - calm.y)[:, 0].max(axis=0))

    trace = loop.run(models.stealthy(point, rounds=12, **where), 2, length=90)
    assert not trace.alarm.any()
    assert (trace.peak("fused") > 0.8).all()
    sizes = np.outer([-1, 1], np.geomspace(1e-3, 1, 40)).flat
    biased = loop.run_each([models.bias(point, size, **where) for size in sizes], 2, length=90)
    assert (astray(trace) > np.max([astray(each) for each in biased], axis=0)).all()


def test_stealth_pays_with_a_blind_detector_or_a_higher_threshold(loop):
    goals = [("distance", 1), ("chi2", 1), ("chi2", 1.9)]
    attack = models.stealthy("actuator", rounds=6, **WHEN)
    blind, strict, lax = loop.stealthiest(attack, goals, 1).damage[:, 0]
    assert 0 < strict < lax <= blind == 1


def test_two_stealthy_parts_share_one_threshold(loop):
    attack = sum(models.stealthy(point, rounds=2, **WHEN) for point in ("command", "actuator"))
    trace = loop.run(attack + models.noise("sensor", 1e-4, **WHEN), length=90)
    assert not trace.alarm.any()
    assert (trace.attacked["command"] != trace.honest["command"]).any()


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"attack": "bias"}, "give attacks such as"),
        ({}, {"runs": 0}, "runs must be a whole number"),
        ({}, {"runs": 10**9}, "Ask for fewer runs"),
        ({}, {"length": 30}, "past the attack's start"),
        ({}, {"attack": models.stealthy("command", "luck")}, "no detector 'luck'"),
        ({"nominal": 3}, {}, "nominal needs the methods"),
    ],
)
def test_refusals(loop, change, arguments, message):
    with pytest.raises(youla.Error, match=message):
        replace(loop, **change).run(**{"attack": models.bias("command", 1, **WHEN), **arguments})
