"""Letting a stealthy attacker rehearse on the loop that it is about to attack."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from attacks.models import Attack, covert
from attacks.models.attack import (
    SENSOR,
    Stage,
    Tamper,
    full_scale,
    require_known,
)
from attacks.models.stealth import Plan, Played, Stealth, search, silent
from attacks.trial import Trial
from ren.explicit import Array
from youla.errors import InputError

_STREAM = 0x5EA4C  # keeps the search's random numbers apart from the scenarios'


def planned(trial: Trial, attack: Attack) -> Attack:
    """Return the attack with a wave for each stealthy part, found in order."""
    for k, part in enumerate(attack.parts):
        if isinstance(part.effect, Stealth):
            waves = plan(trial, attack, k, [(part.effect.detector, 1.0)]).waves[:, :, 0]
            attack = _with_effect(attack, k, Played(waves))
    return attack


def plan(trial: Trial, attack: Attack, k: int, goals: Sequence[tuple[str, float]]) -> Plan:
    """Search for the waves of part `k`, with any later stealthy parts silent."""
    part, problem, supervisor = attack.parts[k], trial.loop.problem, trial.loop.supervisor
    assert isinstance(part.effect, Stealth)
    if supervisor is None:
        raise InputError("a stealthy attack needs a detector to hide from; give a supervisor")
    require_known("detector", [name for name, _ in goals], supervisor.detectors)
    for later in range(k, len(attack.parts)):
        if isinstance(attack.parts[later].effect, Stealth):
            attack = _with_effect(attack, later, silent)
    trial, everyone = trial.watching(part.start + part.duration), np.arange(trial.scenarios.count)
    course = trial.simulate([(attack, everyone)]).y[part.start :]
    room = np.where(problem.y_limited, full_scale(problem, SENSOR), np.inf)[:, None]

    def rehearse(waves: Array, origin: Array) -> tuple[Array, Array]:
        found = []
        for first in range(0, len(origin), trial.at_once):
            some = slice(first, first + trial.at_once)
            played = _with_effect(attack, k, Played(waves[..., some], by_run=True))
            trace = trial.simulate([(played, origin[some])])
            with np.errstate(all="ignore"):
                astray = abs(trace.y[part.start :] - course[..., origin[some]]) / room
            damage = np.where(trace.safe[-1], np.minimum(astray.max(axis=(0, 1)), 0.99), 1)
            peaks = {name: trace.peak(name, part.start) for name in dict(goals)}
            found.append([damage, *(peaks[name] / level for name, level in goals)])
        damage, *scores = np.hstack(found)
        return damage, np.array(scores)

    rows = part.rows(problem)
    hints = np.zeros((part.duration, len(rows), 0, len(everyone)))
    if part.point == SENSOR and len(rows) == problem.plant.ny:
        # Whoever holds all the sensors can do what a covert attack does.
        forging = _with_effect(attack, k, covert().parts[0].effect)
        trace = trial.simulate([(forging, everyone)])
        change = (trace.attacked[SENSOR] - trace.honest[SENSOR])[part.start :, rows, None]
        hints = np.nan_to_num(change, posinf=0, neginf=0)
    rng = np.random.default_rng([trial.seed, _STREAM, k])
    return search(problem, part, rehearse, hints, part.effect.rounds, rng)


def _with_effect(attack: Attack, k: int, effect: Callable[[Stage], Tamper]) -> Attack:
    parts = attack.parts
    return Attack((*parts[:k], replace(parts[k], effect=effect), *parts[k + 1 :]))
