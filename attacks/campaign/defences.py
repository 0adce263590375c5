"""The loops that a campaign compares: no guard, and the guard with each corrective controller."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from attacks.fallback import under_attack
from attacks.loop import Loop
from attacks.supervisor import Supervisor
from youla.baselines import Objective, tune_lqg, tune_mpc
from youla.baselines.lqg import LQG, OBSERVER, as_baseline, tuned_observers
from youla.baselines.mpc import Mpc, MpcBatch
from youla.baselines.mpc_tuning import MPC
from youla.errors import InputError
from youla.model.problem import Problem
from youla.synthesis.candidates import Progress

UNGUARDED, SARSA, GUARD, PERFECT = "no guard", "SARSA policy", "guard", "perfect alarm"


def defences(loop: Loop, fallbacks: dict[str, Any] | None = None) -> dict[str, Loop]:
    """Return the loop without its guard, with each other corrective controller, and as it is.

    One of the others is the critic's own policy. The last is the loop with a perfect alarm.
    """
    others = {name: replace(loop, corrective=law) for name, law in (fallbacks or {}).items()}
    if taken := set(others) & {UNGUARDED, SARSA, GUARD, PERFECT}:
        raise InputError(f"the name {taken.pop()!r} is taken by a built-in defence; choose another")
    if loop.supervisor and loop.supervisor.fallback:
        own = loop.supervisor
        bare = Supervisor(replace(own.parts, fallback=None), own.dt, own.y_rest, own.seed)
        others[SARSA] = replace(loop, supervisor=bare, corrective=None)
    return {
        UNGUARDED: replace(loop, supervisor=None),
        **others,
        GUARD: loop,
        PERFECT: replace(loop, perfect=True),
    }


def tune_fallbacks(
    problem: Problem, seed: int = 0, progress: Progress | None = None, mpc: bool = True
) -> dict[str, Any]:
    """Tune LQG, LQG with a disturbance observer and MPC for what the guard's own is designed for.

    One that cannot hold the plant is left out.
    """
    progress = progress or (lambda stage, done: None)
    with threadpool_limits(1, user_api="blas"):
        progress(f"tuning {LQG}", 0.0)
        objective = Objective(under_attack(problem), np.random.default_rng(seed))
        lqg = tune_lqg(objective)
        progress(f"tuning {OBSERVER}", 0.3)
        observers = tuned_observers(objective)
        tuned = [lqg, as_baseline(OBSERVER, objective, observers)]
        if mpc:
            progress(f"tuning {MPC}", 0.6)
            tuned.append(tune_mpc(objective, observers))
    return {
        found.name: partial(MpcBatch, found.law) if isinstance(found.law, Mpc) else found.law
        for found in tuned
        if found.law is not None
    }
